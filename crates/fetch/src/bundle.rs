//! One file with all that a config downloads, for a node that can reach no server.
//!
//! It is a tar archive that is not compressed, so that a member can be read where it lies. `bundle.json` says what is in
//! it, and each `files/SHA256` is a download or an image's archive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use nodeup_plan::{Architecture, Checksum, Download, Image, Packing, Plan};
use nodeup_types::{Invalid, Sha256Digest};
use serde::{Deserialize, Serialize};
use tar::{Builder, EntryType, Header};

use crate::Cache;

const FORMAT: u64 = 1;
const INDEX: &str = "bundle.json";
const LARGEST_INDEX: u64 = 8 << 20;
const AGENT: &str = "nodeup";

#[derive(Clone, Serialize, Deserialize)]
struct Index {
    format: u64,
    architecture: Architecture,
    /// By [`Download::identity_on_any_mirror`].
    downloads: BTreeMap<String, Sha256Digest>,
    /// Each image's archive, by the image's full name.
    images: BTreeMap<String, Sha256Digest>,
}

#[derive(Clone)]
pub struct Bundle(Arc<Contents>);

struct Contents {
    path: String,
    index: Index,
    /// The offset and the length of each member.
    members: BTreeMap<String, (u64, u64)>,
}

fn member_name(digest: Sha256Digest) -> String {
    format!("files/{digest}")
}

impl Bundle {
    /// Reads only its index. A member is checked against its hash when it is used.
    pub fn open(path: &Path) -> Result<Self, Invalid> {
        let path = std::path::absolute(path).unwrap_or(path.to_owned()).display().to_string();
        let refuse = |cause: &dyn std::fmt::Display, remedy| {
            Invalid::new(format!("cannot use the bundle {path}: {cause}"), remedy)
        };
        let file = File::open(&path).map_err(|error| refuse(&error, "check the path after --bundle"))?;
        let (mut members, mut index) = (BTreeMap::new(), serde_json::Value::Null);
        let scan = || {
            for entry in tar::Archive::new(file).entries_with_seek()? {
                let entry = entry?;
                let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                members.insert(name.clone(), (entry.raw_file_position(), entry.size()));
                if name == INDEX {
                    index = serde_json::from_reader(io::BufReader::new(entry.take(LARGEST_INDEX)))?;
                }
            }
            io::Result::Ok(())
        };
        // The index comes last, so a file that has it is whole.
        let is_whole = { scan }().is_ok();
        if index["format"].as_u64() > Some(FORMAT) {
            return Err(refuse(&format!("it has format {}", index["format"]), "run the nodeup that is in it"));
        }
        let index = serde_json::from_value(index).ok().filter(|_| is_whole).ok_or_else(|| {
            refuse(&"it is cut short, compressed or no bundle", "give it as `nodeup bundle` wrote it")
        })?;
        Ok(Self(Arc::new(Contents { path, index, members })))
    }

    pub fn check_architecture(&self, architecture: Architecture) -> Result<(), Invalid> {
        let Contents { path, index, .. } = &*self.0;
        if architecture != index.architecture {
            let cause = format!("the bundle {path} is for {}, and this machine is {architecture}", index.architecture);
            return Err(Invalid::new(cause, format!("make one with --arch {architecture}")));
        }
        Ok(())
    }

    /// Has a plan import and pin the bundle's images, since none could be pulled again.
    pub fn add_images(&self, plan: &mut Plan, architecture: Architecture) -> Result<(), Invalid> {
        self.check_architecture(architecture)?;
        for (name, digest) in &self.0.index.images {
            let (urls, download) = (Vec::from_iter(self.location(*digest)), format!("image {name}"));
            let archive =
                Download { version: None, urls, checksum: Checksum::Pinned(*digest), packing: Packing::Plain };
            plan.downloads.insert(download.clone(), archive);
            plan.images.insert(name.clone(), Image::Import { download });
            plan.pinned_images.insert(name.clone());
        }
        Ok(())
    }

    /// None if the bundle lacks it.
    pub fn digest_of(&self, download: &Download) -> Option<Sha256Digest> {
        match download.checksum {
            Checksum::Pinned(digest) => self.location(digest).map(|_| digest),
            _ => self.0.index.downloads.get(&download.identity_on_any_mirror()).copied(),
        }
    }

    /// What stands in a list of URLs for the member with this content, if there is one.
    pub(crate) fn location(&self, digest: Sha256Digest) -> Option<String> {
        let name = member_name(digest);
        self.0.members.contains_key(&name).then(|| format!("{}/{name}", self.0.path))
    }

    /// The file at the start of the member at this location, and the member's length. None for any other location.
    pub(crate) fn open_member(&self, location: &str) -> Option<io::Result<(File, u64)>> {
        let &(offset, length) = self.0.members.get(location.strip_prefix(&self.0.path)?.strip_prefix('/')?)?;
        Some(File::open(&self.0.path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| (file, length))))
    }
}

/// Lists what is in a cache, and then writes it as a bundle. The same contents give the same bytes.
pub struct BundleWriter(Index);

impl BundleWriter {
    pub fn new(architecture: Architecture) -> Self {
        Self(Index { format: FORMAT, architecture, downloads: BTreeMap::new(), images: BTreeMap::new() })
    }

    pub fn add_download(&mut self, download: &Download, digest: Sha256Digest) {
        self.0.downloads.insert(download.identity_on_any_mirror(), digest);
    }

    pub fn add_image(&mut self, name: &str, archive: Sha256Digest) {
        self.0.images.insert(name.into(), archive);
    }

    pub fn write(&self, cache: &Cache, agent: &Path, out: &File) -> io::Result<()> {
        let mut archive = Builder::new(BufWriter::new(out));
        append_file(&mut archive, AGENT, 0o755, agent)?;
        for digest in BTreeSet::from_iter(self.0.downloads.values().chain(self.0.images.values())) {
            append_file(&mut archive, &member_name(*digest), 0o600, &cache.blob(*digest))?;
        }
        append_bytes(&mut archive, INDEX, &serde_json::to_vec_pretty(&self.0)?)?;
        archive.into_inner()?.flush()?;
        out.sync_all()
    }
}

pub(crate) fn append_file(archive: &mut Builder<impl Write>, name: &str, mode: u32, path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    archive.append_data(&mut header(mode, file.metadata()?.len()), name, file)
}

pub(crate) fn append_bytes(archive: &mut Builder<impl Write>, name: &str, bytes: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(0o644, bytes.len() as u64), name, bytes)
}

fn header(mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
