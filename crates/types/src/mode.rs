use std::str::FromStr;

use derive_more::Display;

use crate::Invalid;

/// Permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{_0:04o}")]
pub struct Mode(u32);

impl Mode {
    pub const PUBLIC: Self = Self(0o644);
    pub const PRIVATE: Self = Self(0o600);
    pub const PRIVATE_DIRECTORY: Self = Self(0o700);
    pub const EXECUTABLE: Self = Self(0o755);

    /// Takes the permission bits of an `st_mode`.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits & 0o7777)
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// Whether it keeps others from reading.
    pub fn hides_from_others(self) -> bool {
        self.0 & 0o004 == 0
    }

    /// Whether it is 0600 or tighter, as a secret needs.
    pub fn is_private(self) -> bool {
        self.0 & !Self::PRIVATE.0 == 0
    }
}

impl FromStr for Mode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        match u32::from_str_radix(digits, 8) {
            Ok(bits) if bits <= 0o7777 && digits.len() >= 3 && !digits.starts_with('+') => Ok(Self(bits)),
            _ => Err(Invalid::new(format!("`{text}` is not a file mode"), "write octal digits, such as \"0644\"")),
        }
    }
}

crate::serde_as_text!(Mode);
