//! Documents and values as Go's programs read and print them.

mod decode;
mod duration;
mod quantity;

pub(crate) use decode::{AS_WRITTEN, Decode, Ignored, field_named, fields, go_struct, to_json, unknown_field};
pub(crate) use duration::Duration;
pub(crate) use quantity::Quantity;
