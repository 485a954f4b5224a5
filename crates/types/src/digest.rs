use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use hex::FromHex;
use sha2::{Digest, Sha256};

use crate::Invalid;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}", hex::encode(_0))]
pub struct Sha256Digest([u8; 32]);

impl Sha256Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Copies `reader` to `writer` in bounded memory, and gives the digest of what passed.
    pub fn of_copy(mut reader: impl std::io::Read, mut writer: impl std::io::Write) -> std::io::Result<Self> {
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 128 * 1024];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(hasher.into()),
                Ok(length) => {
                    hasher.update(&buffer[..length]);
                    writer.write_all(&buffer[..length])?;
                }
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl From<Sha256> for Sha256Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl FromStr for Sha256Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        FromHex::from_hex(digits).map(Self).map_err(|_| {
            let cause = match digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
                true => format!("a SHA-256 hash has 64 digits, but this has {}", digits.len()),
                false => "a SHA-256 hash has only the digits 0-9 and a-f".into(),
            };
            Invalid::new(cause, "write the 64 hexadecimal digits that `sha256sum` prints")
        })
    }
}

impl fmt::Debug for Sha256Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{self}")
    }
}

crate::serde_as_text!(Sha256Digest);

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn reads_every_spelling_of_a_hash() {
        for text in [ABC.to_owned(), ABC.to_uppercase(), format!("sha256:{ABC}")] {
            assert_eq!(text.parse(), Ok(Sha256Digest::of("abc")));
        }
        assert_eq!(Sha256Digest::of("abc").to_string(), ABC);
    }

    #[test]
    fn refuses_what_is_no_hash() {
        for text in ["", &ABC[1..], &ABC.replace('b', "é"), &ABC.replacen('b', "+", 1)] {
            assert!(text.parse::<Sha256Digest>().is_err(), "{text}");
        }
    }
}
