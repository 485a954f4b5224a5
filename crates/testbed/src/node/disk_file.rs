//! A file for a node's disk or for an image, which both start as a tar archive.

use std::io::{self, Write};

use tar::{Builder, EntryType, Header};

use crate::content::Content;

/// A file that is on a node's disk before its first boot.
#[derive(Clone, Debug)]
pub struct DiskFile {
    pub path: String,
    pub content: Content,
    pub mode: u32,
}

impl DiskFile {
    pub fn new(path: &str, content: impl Into<Content>, mode: u32) -> Self {
        Self { path: path.into(), content: content.into(), mode }
    }

    pub(crate) fn append_to(&self, archive: &mut Builder<impl Write>) -> io::Result<()> {
        let mut header = header(EntryType::Regular, self.mode, self.content.size()?);
        archive.append_data(&mut header, self.path.trim_start_matches('/'), self.content.read_from(0)?)
    }
}

pub(super) fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
