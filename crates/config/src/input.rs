//! A file of a config, before it is read.

#[derive(Clone)]
pub struct Input {
    /// The name that errors give for it.
    pub name: String,
    pub bytes: Vec<u8>,
}
