//! Decodes files as people and tools save them: gzip, UTF-16, a byte-order mark, Windows line ends.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;
use nodeup_types::Invalid;

pub const LARGEST_CONFIG: usize = 8 << 20;
pub(crate) const BYTE_ORDER_MARK: char = '\u{feff}';
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub(crate) fn too_large() -> Invalid {
    Invalid::new("the config is over the limit of 8 MiB", "keep large files out of it, and fetch them with a hook")
}

/// The text with its own line ends and byte-order marks, so that it can be edited and saved again.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Invalid> {
    let mut inflated = Vec::new();
    let bytes = if bytes.starts_with(GZIP_MAGIC) && bytes.len() <= LARGEST_CONFIG {
        let read = MultiGzDecoder::new(bytes).take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut inflated);
        read.map_err(|error| Invalid::new(format!("the gzip data is damaged: {error}"), "compress it again"))?;
        &inflated
    } else {
        bytes
    };
    if bytes.len() > LARGEST_CONFIG {
        return Err(too_large());
    }
    let (text, is_malformed) = encoding_of(bytes).decode_without_bom_handling(bytes);
    let line_of = |letter: char| text.find(letter).map(|at| text[..at].split('\n').count());
    let cause = if let Some(line) = line_of('\0') {
        format!("line {line} has a NUL, as a binary file or UTF-16 without a byte-order mark has")
    } else if is_malformed && let Some(line) = line_of(char::REPLACEMENT_CHARACTER) {
        format!("line {line} is not UTF-8 or UTF-16 text")
    } else {
        return Ok(text.into_owned());
    };
    Err(Invalid::new(cause, "save the file as UTF-8"))
}

/// Encodes an edited text as its original was encoded.
pub(crate) fn encode_like(original: &[u8], text: &str) -> Result<Vec<u8>, Invalid> {
    // encoding_rs only decodes UTF-16.
    let utf16 = |unit: fn(u16) -> [u8; 2]| Ok(text.encode_utf16().flat_map(unit).collect());
    match encoding_of(original) {
        _ if original.starts_with(GZIP_MAGIC) => Err(Invalid::new("it is compressed", "unpack it first")),
        encoding if encoding == UTF_16LE => utf16(u16::to_le_bytes),
        encoding if encoding == UTF_16BE => utf16(u16::to_be_bytes),
        _ => Ok(text.into()),
    }
}

/// The text with Unix line ends and no byte-order marks. Files that were joined with `cat` each start with one.
pub(crate) fn normalize(text: &str) -> String {
    text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding)
}

/// The text of a file as a parser takes it.
pub fn decode_text(bytes: &[u8]) -> Result<String, Invalid> {
    decode(bytes).map(|text| normalize(&text))
}
