//! kubeadm's bootstrap token.

use crate::{Invalid, Secret};

/// A token of the form `abcdef.0123456789abcdef`.
#[derive(Clone, Debug)]
pub struct BootstrapToken(Secret);

impl BootstrapToken {
    pub(crate) const LENGTH: usize = 23;

    /// Space around the token, as files and commands add, is dropped.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        let token = bytes.trim_ascii();
        let fits = |(index, byte): (usize, &u8)| match index {
            6 => *byte == b'.',
            _ => byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        };
        if token.len() == Self::LENGTH && token.iter().enumerate().all(fits) {
            return Ok(Self(Secret::new(token)));
        }
        Err(Invalid::new(
            "a bootstrap token is 6 lower-case letters or digits, a dot, and 16 more",
            "copy it from `kubeadm token create`",
        ))
    }

    pub fn expose(&self) -> &str {
        str::from_utf8(self.0.expose()).unwrap_or_default()
    }
}
