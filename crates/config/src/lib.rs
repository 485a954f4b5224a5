//! The native config dialect: bytes to layered, checked settings. No I/O.

mod config;
mod control_plane;
mod diagnostic;
mod digests;
mod document;
mod documents;
mod download;
mod excerpt;
mod field;
mod findings;
mod foreign;
mod layers;
mod lower;
mod pin;
mod registries;
mod rollout;
mod schema;
mod secrets;
mod section;
mod shape;
mod source;
mod source_file;
mod text;
mod values;
mod yaml;

pub use config::Config;
pub use diagnostic::{Diagnostic, Diagnostics, Place};
pub use document::shape;
pub use documents::Documents;
pub use pin::{Pin, Pinned};
pub use schema::schema;
pub use shape::{Key, Shape};
pub use source_file::Input;
pub use text::{LARGEST_CONFIG, decode_text};
