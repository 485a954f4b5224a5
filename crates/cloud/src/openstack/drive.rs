//! Raw access to a config drive. It is never mounted, so reading it changes nothing, even in a dry run.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// The largest file or directory that is read.
pub(super) const MAX_SIZE: u64 = 4 << 20;

pub(super) fn read(drive: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (length <= MAX_SIZE).then_some(length as usize)?];
    drive.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// Reads a little-endian number of `width` bytes.
pub(super) fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
