//! Keeps secrets out of everything that is printed.
//!
//! [`Redactor`] hides the values that are known to be secret. The patterns find those that nobody has marked:
//!
//! - [`find_credentials`] finds what is very likely one. Diffs use it, since a false alarm there hides a change.
//! - [`find_possible_credentials`] finds more. Logs and excerpts use it, since a false alarm there costs little.

mod commands;
mod formats;
mod named;
mod names;
mod patterns;
mod possible;
mod redactor;
mod url;
mod words;

pub use commands::find_password_arguments;
pub use formats::{holds_credential, holds_private_key, is_secret_argument, is_secret_variable};
pub use names::{ends_like_a_secret, names_a_secret};
pub use patterns::{find_credentials, find_possible_credentials, is_secret_after, mask_credentials};
pub use redactor::{MASK, Redactor};
pub use url::redact_url;
