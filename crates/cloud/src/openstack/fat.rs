//! Finds a file in FAT16, which is what Nova's `vfat` drives of 64 MiB are.

use std::fs::File;

use super::drive::{MAX_SIZE, number, read};

const ENTRY: usize = 32;
const DELETED: u8 = 0xe5;
const PART_OF_LONG_NAME: u8 = 0x0f;
const DIRECTORY: u8 = 0x10;
const DATA_CLUSTERS: std::ops::Range<u64> = 2..0xfff0;

pub(super) fn file(drive: &File, path: &str) -> Option<Vec<u8>> {
    let boot = read(drive, 0, 512).filter(|boot| boot[54..].starts_with(b"FAT16"))?;
    let sector = number(&boot, 11, 2)?;
    let cluster_size = Some(sector * number(&boot, 13, 1)?).filter(|size| *size >= 512)?;
    let (table_start, table_size) = (sector * number(&boot, 14, 2)?, sector * number(&boot, 22, 2)?);
    let (root_start, root_size) = (table_start + table_size * number(&boot, 16, 1)?, number(&boot, 17, 2)? * 32);
    let table = read(drive, table_start, table_size)?;

    let content = |entry: &[u8; ENTRY]| {
        let (mut bytes, mut cluster) = (Vec::new(), number(entry, 26, 2)?);
        // The limit also ends a chain that loops.
        while DATA_CLUSTERS.contains(&cluster) && (bytes.len() as u64) < MAX_SIZE {
            bytes.extend(read(drive, root_start + root_size + (cluster - 2) * cluster_size, cluster_size)?);
            cluster = number(&table, cluster as usize * 2, 2)?;
        }
        if entry[11] & DIRECTORY == 0 {
            bytes.truncate(number(entry, 28, 4)? as usize);
        }
        Some(bytes)
    };
    let root = read(drive, root_start, root_size)?;
    path.split('/').skip(1).try_fold(root, |directory, name| content(find(&directory, name)?))
}

fn find<'a>(directory: &'a [u8], name: &str) -> Option<&'a [u8; ENTRY]> {
    // A long name comes in parts before its entry, its end first.
    let mut long_name = Vec::new();
    let entries = directory.as_chunks::<ENTRY>().0.iter().take_while(|entry| entry[0] != 0);
    for entry in entries.filter(|entry| entry[0] != DELETED) {
        if entry[11] == PART_OF_LONG_NAME {
            let part = [&entry[1..11], &entry[14..26], &entry[28..]].concat();
            let units = part.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            long_name.splice(..0, units.take_while(|unit| *unit != 0));
            continue;
        }
        // Of the names that are looked for, only those with no extension fit a short entry.
        let found = match std::mem::take(&mut long_name) {
            units if units.is_empty() => String::from_utf8_lossy(entry[..11].trim_ascii_end()).into_owned(),
            units => String::from_utf16_lossy(&units),
        };
        if found.eq_ignore_ascii_case(name) {
            return Some(entry);
        }
    }
    None
}
