//! Unpacks a download into the cache. Members go to files that nodeup names, so no member's path can lead elsewhere.

use std::io::{self, BufReader, Read, Write};

use nodeup_types::{Mode, Sha256Digest};
use tar::EntryType;

use crate::asset::{Member, Unpacked};
use crate::cache::check_size;
use crate::compression::decompress;
use crate::flusher::Flusher;
use crate::{Cache, Fault};

const MAX_MEMBERS: usize = 100_000;
/// tar reads a long name or an extended header into memory whole.
const MAX_HEADER_SIZE: u64 = 1 << 20;
/// The longest link target that Linux accepts.
const MAX_LINK_LENGTH: usize = 4095;
const BUFFER: usize = 128 << 10;

pub(crate) fn untar(cache: &Cache, bytes: &mut dyn Read) -> Result<Unpacked, Fault> {
    let bytes = decompress(BufReader::with_capacity(BUFFER, bytes)).map_err(bad_archive)?;
    let allowance = std::cell::Cell::new(MAX_HEADER_SIZE);
    let mut archive = tar::Archive::new(LimitedReader { inner: bytes, allowance: &allowance });
    let (mut unpacked, mut flusher) = (Unpacked::default(), Flusher::default());
    let mut total: u64 = 0;
    for (count, entry) in archive.entries().map_err(bad_archive)?.enumerate() {
        let mut entry = entry.map_err(bad_archive)?;
        total = total.saturating_add(entry.size());
        if count == MAX_MEMBERS {
            return Err(Fault::TooLarge("100,000 members".into()));
        }
        check_size(total)?;
        allowance.set(entry.size() + MAX_HEADER_SIZE);
        let name = member_name(&entry.path_bytes())?;
        let refuse = |what: &str| Err(Fault::Archive(format!("its member {name} is {what}")));
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode().ok().map(Mode::from_bits));
        let is_global = kind == EntryType::XGlobalHeader;
        let extensions = if is_global { None } else { entry.pax_extensions().map_err(bad_archive)? };
        if extensions.into_iter().flatten().flatten().any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
            return refuse("sparse in the pax format; pack it without --sparse, or with --format=gnu");
        }
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let member = match kind {
            // Old archives mark a directory only by a trailing slash.
            _ if kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/")) => Member::Directory,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = ScratchWriter { file: cache.scratch_file()?, flusher: &mut flusher, failed: false };
                let digest = Sha256Digest::of_copy(&mut entry, &mut file);
                let digest =
                    digest.map_err(|cause| if file.failed { cache.fault(cause) } else { bad_archive(cause) })?;
                if file.file.as_file().metadata().is_ok_and(|written| written.len() < entry.size()) {
                    return Err(Fault::Archive(format!("it ends in the middle of {name}")));
                }
                unpacked.files.push((digest, file.file.into_temp_path()));
                allowance.set(MAX_HEADER_SIZE);
                Member::File(digest)
            }
            EntryType::Link => match unpacked.member(&member_name(&target)?) {
                Some(member) => member,
                None => return refuse("a hard link to no earlier file"),
            },
            EntryType::Symlink if target.len() > MAX_LINK_LENGTH => return refuse("a link that is too long"),
            EntryType::Symlink => Member::Link(text(&target)?.to_owned()),
            // A comment, or the name of the volume.
            _ if is_global || kind.as_byte() == b'V' => continue,
            _ => return refuse("a device or a pipe, and no file; pack it again without that"),
        };
        unpacked.add(name, member, mode);
    }
    flusher.finish().map(|()| unpacked).map_err(|cause| cache.fault(cause))
}

fn text(name: &[u8]) -> Result<&str, Fault> {
    let shown = || name[..name.len().min(100)].escape_ascii();
    str::from_utf8(name).map_err(|_| Fault::Archive(format!("the name {} is not UTF-8; rename that member", shown())))
}

fn member_name(raw: &[u8]) -> Result<String, Fault> {
    let name = text(raw)?;
    if name.starts_with('/') || name.split('/').any(|part| part == "..") || name.contains(char::is_control) {
        return Err(Fault::Archive(format!("the member {name:?} would lead outside its destination")));
    }
    Ok(name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"))
}

fn bad_archive(cause: io::Error) -> Fault {
    Fault::Archive(cause.to_string().chars().take(100).flat_map(char::escape_default).collect())
}

/// Fails once more has been read than was allowed.
struct LimitedReader<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a member has over 1 MiB of headers"))?);
        Ok(length)
    }
}

/// Remembers a failed write, to tell a full disk from a broken archive.
struct ScratchWriter<'a> {
    file: tempfile::NamedTempFile,
    flusher: &'a mut Flusher,
    failed: bool,
}

impl Write for ScratchWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes).inspect_err(|_| self.failed = true);
        written.inspect(|&length| self.flusher.wrote(self.file.as_file(), length))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
