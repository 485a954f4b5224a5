//! Imports and pins images with `ctr`, because the CRI has no call for either.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use nodeup_types::NodePath;
use serde_json::Value;

use crate::program::{LONG_TIMEOUT, Program, SHORT_TIMEOUT};
use crate::{Error, cannot};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_INDEX_SIZE: u64 = 8 << 20;
const PINNED_LABEL: &str = "io.cri-containerd.pinned";

pub struct Ctr {
    pub program: NodePath,
    pub socket: NodePath,
}

impl Ctr {
    /// Imports an archive, and returns the names of its images. `name` is what errors call the archive.
    pub async fn import(
        &self,
        name: &str,
        archive: &Path,
        snapshotter: Option<&str>,
    ) -> Result<BTreeSet<String>, Error> {
        let file = File::open(archive).map_err(cannot("read", name))?;
        let (reader, writer) = io::pipe().map_err(cannot("import", name))?;
        let feeding = tokio::task::spawn_blocking(move || feed(file, writer));
        // containerd's transfer service unpacks only for the snapshotters in its own list.
        let unpacking = snapshotter.map(|name| ["--local", "--snapshotter", name]);
        let arguments = Vec::from_iter(["import"].into_iter().chain(unpacking.into_iter().flatten()).chain(["-"]));
        let ran = self.images(&arguments).input(reader).run(LONG_TIMEOUT).await?;
        let failure = |cause: &dyn std::fmt::Display| {
            let remedy = "it has to be what `docker save` or `ctr images export` writes for this architecture";
            Error::Failed(format!("cannot import {name}; {remedy}: {cause}"))
        };
        ran.success().map_err(|cause| failure(&cause))?;
        feeding.await.map_err(|cause| failure(&cause))?.map_err(|cause| failure(&cause))
    }

    /// Pins or unpins an image. The kubelet's garbage collection leaves a pinned image alone.
    pub async fn pin(&self, reference: &str, is_pinned: bool) -> Result<(), Error> {
        let label = format!("{PINNED_LABEL}={}", if is_pinned { "pinned" } else { "" });
        let ran = self.images(&["label", reference, &label]).run(SHORT_TIMEOUT).await?;
        // The CRI gives every image an ID, but containerd 1.7 keeps no record under it for one that took over a name.
        if reference.starts_with("sha256:") && ran.stderr.contains("not found") {
            return Ok(());
        }
        ran.success().map(drop).map_err(|cause| Error::Failed(format!("cannot label the image {reference}: {cause}")))
    }

    fn images(&self, arguments: &[&str]) -> Program {
        let first = ["--address", self.socket.as_str(), "--namespace", "k8s.io", "images"];
        Program::new(self.program.as_str(), first.iter().chain(arguments))
    }
}

/// Copies everything that is read into a pipe, until the pipe is closed: `ctr` need not read an archive's padding.
struct Tee<R>(R, Option<PipeWriter>);

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.take_if(|pipe| pipe.write_all(&buffer[..count]).is_err());
        Ok(count)
    }
}

/// Writes an archive to the pipe and returns the names of its images. It undoes gzip, because not every `ctr` can.
fn feed(file: File, pipe: PipeWriter) -> io::Result<BTreeSet<String>> {
    let mut file = BufReader::new(file);
    let plain: Box<dyn Read> =
        if file.fill_buf()?.starts_with(&GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 16, Tee(plain, Some(pipe))));
    let (mut by_docker, mut by_oci) = (BTreeSet::new(), BTreeSet::new());
    for member in archive.entries()? {
        let member = member?;
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let json = || serde_json::from_reader::<_, Value>(member.take(MAX_INDEX_SIZE)).unwrap_or_default();
        match path.trim_start_matches("./") {
            "manifest.json" => {
                let tags = items(&json()).into_iter().flat_map(|image| items(&image["RepoTags"]));
                by_docker.extend(tags.filter_map(|tag| Some(tag.as_str()?.to_owned())));
            }
            "index.json" => by_oci.extend(items(&json()["manifests"]).iter().filter_map(oci_name)),
            _ => {}
        }
    }
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(if by_oci.is_empty() { by_docker } else { by_oci })
}

/// OCI's own annotation may be a bare tag, which names no image.
fn oci_name(manifest: &Value) -> Option<String> {
    let annotation = |key: &str| manifest["annotations"][key].as_str();
    let standard = annotation("org.opencontainers.image.ref.name").filter(|name| name.contains(['/', ':', '@']));
    annotation("io.containerd.image.name").or(standard).map(str::to_owned)
}
