//! Files as people and tools save them: gzip, UTF-16, a byte-order mark, Windows line ends.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use nodeup_types::Invalid;

pub const LARGEST_CONFIG: usize = 8 << 20;
pub(crate) const MARK: char = '\u{feff}';

pub(crate) fn too_large() -> Invalid {
    Invalid::new("the config is over the limit of 8 MiB", "keep large files out of it, and fetch them with a hook")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Little,
    Utf16Big,
    Gzip,
}

impl Encoding {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Self::Utf16Little,
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Self::Utf16Big,
            _ => Self::Utf8,
        }
    }

    /// None for gzip, whose bytes could not be kept.
    pub(crate) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Utf16Little => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Big => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Gzip => None,
        }
    }
}

/// The text with its own line ends and marks.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Invalid> {
    let mut inflated = Vec::new();
    let bytes = if Encoding::of(bytes) == Encoding::Gzip && bytes.len() <= LARGEST_CONFIG {
        let read = MultiGzDecoder::new(bytes).take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut inflated);
        read.map_err(|error| Invalid::new(format!("the gzip data is damaged: {error}"), "compress it again"))?;
        &inflated
    } else {
        bytes
    };
    if bytes.len() > LARGEST_CONFIG {
        return Err(too_large());
    }
    let text = match Encoding::of(bytes) {
        Encoding::Utf16Little => utf16(bytes, u16::from_le_bytes),
        Encoding::Utf16Big => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| line_count(&bytes[..error.valid_up_to()])),
    };
    let text = text
        .and_then(|text| text.find('\0').map_or(Ok(()), |at| Err(line_count(&text.as_bytes()[..at]))).map(|()| text));
    text.map_err(|line| Invalid::new(format!("line {line} is not UTF-8 or UTF-16 text"), "save the file as UTF-8"))
}

/// With Unix line ends and no byte-order marks. Files that were joined with `cat` have a mark at the start of each.
pub(crate) fn normalize(text: &str) -> String {
    text.trim_start_matches(MARK).replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

fn line_count(bytes: &[u8]) -> usize {
    bytes.split(|&byte| byte == b'\n').count()
}

/// The text, or else the number of the line where it breaks.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::new();
    for letter in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(letter.map_err(|_| line_count(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(line_count(text.as_bytes())) }
}
