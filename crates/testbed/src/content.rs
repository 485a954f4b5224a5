//! What a published or pre-placed file holds.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Bytes, or a file on the host. Strings and byte slices convert to the first, paths to the second.
#[derive(Clone, Debug)]
pub enum Content {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

impl Content {
    pub(super) fn size(&self) -> io::Result<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
            Self::File(path) => Ok(path.metadata()?.len()),
        }
    }

    pub(super) fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        fn seek(mut reader: impl Read + Seek + 'static, offset: u64) -> io::Result<Box<dyn Read>> {
            reader.seek(SeekFrom::Start(offset))?;
            Ok(Box::new(reader))
        }
        match self {
            Self::Bytes(bytes) => seek(Cursor::new(bytes.clone()), offset),
            Self::File(path) => seek(File::open(path)?, offset),
        }
    }
}

impl From<&[u8]> for Content {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&Path> for Content {
    fn from(path: &Path) -> Self {
        Self::File(path.to_owned())
    }
}

impl From<PathBuf> for Content {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}
