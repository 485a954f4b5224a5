//! Finds a file in ISO 9660, by the Joliet names that every config drive has.

use std::fs::File;

use super::drive::{number, read};

const SECTOR: u64 = 2048;
const DESCRIPTORS: std::ops::Range<u64> = 16..32;
const JOLIET: &[u8] = b"\x02CD001";
const ROOT_RECORD: usize = 156;

pub(super) fn file(drive: &File, path: &str) -> Option<Vec<u8>> {
    let mut descriptors = DESCRIPTORS.map_while(|sector| read(drive, sector * SECTOR, SECTOR));
    let root = content(drive, descriptors.find(|descriptor| descriptor.starts_with(JOLIET))?.get(ROOT_RECORD..)?)?;
    path.split('/').skip(1).try_fold(root, |directory, name| content(drive, find(&directory, name)?))
}

fn content(drive: &File, record: &[u8]) -> Option<Vec<u8>> {
    read(drive, number(record, 2, 4)? * SECTOR, number(record, 10, 4)?)
}

fn find<'a>(directory: &'a [u8], name: &str) -> Option<&'a [u8]> {
    // No record crosses into the next sector, and zeros fill the rest of each.
    let mut records = directory.chunks(SECTOR as usize).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let length = usize::from(*rest.first()?);
            rest.split_off(..length).filter(|record| !record.is_empty())
        })
    });
    records.find(|record| name_of(record).is_some_and(|found| found.trim_end_matches(";1") == name))
}

fn name_of(record: &[u8]) -> Option<String> {
    let (pairs, _) = record.get(33..33 + usize::from(*record.get(32)?))?.as_chunks();
    String::from_utf16(&pairs.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>()).ok()
}
