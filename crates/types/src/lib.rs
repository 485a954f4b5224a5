//! Values that are checked once, when they are built: paths, digests, versions, unit names and secrets. No I/O.

mod account;
mod boolean;
mod date;
mod digest;
mod duration;
mod json;
mod mode;
mod oci;
mod path;
mod problem;
mod redact;
mod scheme;
mod secret;
mod text;
mod token;
mod unit_name;
mod version;

pub use account::{Access, Account};
pub use boolean::{go_boolean, systemd_boolean, yaml_boolean};
pub use date::Date;
pub use digest::Sha256Digest;
pub use duration::GoDuration;
pub use json::items;
pub use mode::Mode;
pub use oci::OciLocation;
pub use path::NodePath;
pub use problem::{Invalid, Located, Origin, Position, Problem, Problems, Severity};
pub use redact::{
    MASK, Redactor, ends_like_a_secret, find_credentials, find_password_arguments, find_possible_credentials,
    holds_credential, holds_private_key, is_secret_after, is_secret_argument, is_secret_variable, mask_credentials,
    names_a_secret, redact_url,
};
pub use scheme::Scheme;
pub use secret::{Blob, PLACEHOLDER, Secret};
pub use text::has_only;
pub use token::BootstrapToken;
pub use unit_name::{UNIT_DIRECTORY, UnitName};
pub use version::Version;
