//! Values that are checked once, when they are built: paths, digests, versions, unit names and secrets. No I/O.

mod account;
mod boolean;
mod credential;
mod digest;
mod duration;
mod mode;
mod path;
mod problem;
mod scheme;
mod secret;
mod text;
mod token;
mod unit_name;
mod version;

pub use account::{Access, Account};
pub use boolean::go_boolean;
pub use credential::{find_credentials, holds_credential, holds_private_key, is_secret_after, mask_credentials};
pub use digest::Sha256Digest;
pub use duration::GoDuration;
pub use mode::Mode;
pub use path::NodePath;
pub use problem::{Invalid, Located, Origin, Position, Problem, Problems, Severity};
pub use scheme::Scheme;
pub use secret::{Blob, Secret, is_secret_argument, is_secret_variable, names_a_secret, redact_url};
pub use token::BootstrapToken;
pub use unit_name::{UNIT_DIRECTORY, UnitName};
pub use version::Version;
