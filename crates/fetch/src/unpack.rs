//! Where a transfer's bytes go. An archive's members go to files that we name, so no member can lead elsewhere.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};

use nodeup_plan::Packing;
use nodeup_types::{Mode, Sha256Digest};
use tar::EntryType;
use tempfile::TempPath;

use crate::compression::decompress;
use crate::flusher::Flusher;
use crate::transfer::Destination;
use crate::{Cache, Fault};

const MOST_MEMBERS: usize = 100_000;
pub(crate) const LARGEST_UNPACKED: u64 = 16 << 30;
/// tar reads a long name or an extended header into memory whole.
const LARGEST_HEADERS: u64 = 1 << 20;
/// What Linux takes.
const LONGEST_LINK: usize = 4095;
const BUFFER: usize = 128 << 10;

pub(crate) struct InMemory {
    pub(crate) limit: usize,
}

impl Destination for InMemory {
    type Output = Vec<u8>;

    fn consume(self, bytes: &mut dyn Read) -> Result<Vec<u8>, Fault> {
        let mut content = Vec::new();
        bytes.take(self.limit as u64 + 1).read_to_end(&mut content).map_err(broken)?;
        if content.len() > self.limit { Err(Fault::TooLarge(format!("{} MiB", self.limit >> 20))) } else { Ok(content) }
    }
}

pub(crate) struct Discard;

impl Destination for Discard {
    type Output = ();

    fn consume(self, _: &mut dyn Read) -> Result<(), Fault> {
        Ok(())
    }
}

pub(crate) struct InCache {
    pub(crate) cache: Cache,
    pub(crate) packing: Packing,
}

/// An archive's files, which are not verified yet, and are deleted if dropped.
#[derive(Default)]
pub(crate) struct Unpacked {
    pub(crate) files: Vec<(Sha256Digest, TempPath)>,
    pub(crate) members: BTreeMap<String, Sha256Digest>,
    pub(crate) modes: BTreeMap<String, Mode>,
    pub(crate) links: BTreeMap<String, String>,
    pub(crate) directories: BTreeMap<String, Mode>,
}

impl Destination for InCache {
    type Output = Unpacked;

    fn keeps_spool(&self) -> bool {
        self.packing == Packing::Plain
    }

    fn consume(self, bytes: &mut dyn Read) -> Result<Unpacked, Fault> {
        let bytes = BufReader::with_capacity(BUFFER, bytes);
        match self.packing {
            // The transfer's spool is the file.
            Packing::Plain => Ok(Unpacked::default()),
            Packing::Tar => self.untar(decompress(bytes).map_err(broken)?),
        }
    }
}

impl InCache {
    fn untar(&self, bytes: impl Read) -> Result<Unpacked, Fault> {
        let allowance = std::cell::Cell::new(LARGEST_HEADERS);
        let mut archive = tar::Archive::new(Metered { inner: bytes, allowance: &allowance });
        let (mut unpacked, mut flusher) = (Unpacked::default(), Flusher::default());
        let mut total: u64 = 0;
        for (count, entry) in archive.entries().map_err(broken)?.enumerate() {
            let mut entry = entry.map_err(broken)?;
            total = total.saturating_add(entry.size());
            if count == MOST_MEMBERS {
                return Err(Fault::TooLarge("100,000 members".into()));
            } else if total > LARGEST_UNPACKED {
                return Err(too_large());
            }
            allowance.set(entry.size() + LARGEST_HEADERS);
            let name = member_name(&entry.path_bytes())?;
            let refuse = |what: &str| Err(Fault::Archive(format!("its member {name} is {what}")));
            let (kind, mode) = (entry.header().entry_type(), entry.header().mode().ok().map(Mode::from_bits));
            let is_global = kind == EntryType::XGlobalHeader;
            let extensions = if is_global { None } else { entry.pax_extensions().map_err(broken)? };
            if extensions.into_iter().flatten().flatten().any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
                return refuse("sparse in the pax format; pack it without --sparse, or with --format=gnu");
            }
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            let member = match kind {
                // Old archives tell a directory by its name alone.
                _ if kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/")) => Member::Directory,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let mut file = Blamed { file: self.cache.scratch_file()?, flusher: &mut flusher, failed: false };
                    let digest = Sha256Digest::of_copy(&mut entry, &mut file);
                    let digest =
                        digest.map_err(|cause| if file.failed { self.cache.fault(cause) } else { broken(cause) })?;
                    if file.file.as_file().metadata().is_ok_and(|written| written.len() < entry.size()) {
                        return Err(Fault::Archive(format!("it ends in the middle of {name}")));
                    }
                    unpacked.files.push((digest, file.file.into_temp_path()));
                    allowance.set(LARGEST_HEADERS);
                    Member::File(digest)
                }
                EntryType::Link => match unpacked.member(&member_name(&target)?) {
                    Some(member) => member,
                    None => return refuse("a hard link to no earlier file"),
                },
                EntryType::Symlink if target.len() > LONGEST_LINK => return refuse("a link that is too long"),
                EntryType::Symlink => Member::Link(text(&target)?.to_owned()),
                // A comment, or the name of the volume.
                _ if is_global || kind.as_byte() == b'V' => continue,
                _ => return refuse("a device or a pipe, and no file; pack it again without that"),
            };
            unpacked.add(name, member, mode);
        }
        flusher.finish().map(|()| unpacked).map_err(|cause| self.cache.fault(cause))
    }
}

enum Member {
    File(Sha256Digest),
    Link(String),
    Directory,
}

impl Unpacked {
    fn member(&self, name: &str) -> Option<Member> {
        self.members.get(name).copied().map(Member::File).or_else(|| self.links.get(name).cloned().map(Member::Link))
    }

    /// The last member of a name counts.
    fn add(&mut self, name: String, member: Member, mode: Option<Mode>) {
        _ = (self.members.remove(&name), self.links.remove(&name), self.directories.remove(&name));
        match member {
            Member::File(digest) => {
                self.modes.extend(mode.map(|mode| (name.clone(), mode)));
                self.members.insert(name, digest);
            }
            Member::Link(target) => _ = self.links.insert(name, target),
            Member::Directory if name.is_empty() => {}
            Member::Directory => _ = self.directories.insert(name, mode.unwrap_or(Mode::EXECUTABLE)),
        }
    }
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

fn broken(cause: io::Error) -> Fault {
    Fault::Archive(cause.to_string().chars().take(100).flat_map(char::escape_default).collect())
}

pub(crate) fn too_large() -> Fault {
    Fault::TooLarge("16 GiB unpacked".into())
}

/// Fails once more has been read than was allowed.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a member has over 1 MiB of headers"))?);
        Ok(length)
    }
}

/// Remembers a failed write, to tell a full disk from a broken archive.
struct Blamed<'a> {
    file: tempfile::NamedTempFile,
    flusher: &'a mut Flusher,
    failed: bool,
}

impl Write for Blamed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes).inspect_err(|_| self.failed = true);
        written.inspect(|&length| self.flusher.wrote(self.file.as_file(), length))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
