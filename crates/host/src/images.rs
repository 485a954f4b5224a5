//! containerd's images: through the CRI where it can, and otherwise through `ctr`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use nodeup_types::{NodePath, Secret};
use serde_json::Value;

use crate::cri::client::call;
use crate::cri::messages::{
    AuthConfig, Image, ImageSpec, ImageStatusRequest, ImageStatusResponse, ListImagesResponse, PullImageRequest,
};
use crate::program::{BRIEF, LENGTHY, Program};
use crate::{Error, cannot};

const GZIP: [u8; 2] = [0x1f, 0x8b];
const LARGEST_INDEX: u64 = 8 << 20;
const PIN: &str = "io.cri-containerd.pinned";

/// What containerd says of a pull that would fail the same way again.
const LASTING: [&str; 8] = [
    "not found",
    "401 Unauthorized",
    "403 Forbidden",
    "pull access denied",
    "no match for platform",
    "failed to parse image reference",
    "x509:",
    "HTTP response to HTTPS client",
];

pub struct ImageStatus {
    /// The digest of its config, which containerd keeps as one more name for it.
    pub id: String,
    /// What containerd calls it: the tag or the ID that was asked for, or else its digests.
    pub references: Vec<String>,
    pub is_pinned: bool,
}

/// None if the runtime does not have it.
pub async fn status(socket: &NodePath, name: &str) -> Result<Option<ImageStatus>, Error> {
    let request = ImageStatusRequest { image: ImageSpec { image: name.into() } };
    let response: ImageStatusResponse = call(socket, "ImageService/ImageStatus", &request, BRIEF)
        .await
        .map_err(|cause| Error::Failed(format!("containerd does not say whether it has {name}: {cause}")))?;
    let Some(image) = response.image.filter(|image| !image.id.is_empty()) else { return Ok(None) };
    let is_requested = |tag: &String| tag.ends_with(name) || tag.ends_with(&format!("{name}:latest"));
    let tags: Vec<String> = image.repo_tags.into_iter().chain([image.id.clone()]).filter(is_requested).collect();
    let references = if tags.is_empty() { image.repo_digests } else { tags };
    Ok(Some(ImageStatus { id: image.id, references, is_pinned: image.pinned }))
}

/// Each image that the runtime has, by its ID and by one name that it can be pulled by.
pub async fn list(socket: &NodePath) -> Vec<(String, String)> {
    let response: ListImagesResponse = call(socket, "ImageService/ListImages", &(), BRIEF).await.unwrap_or_default();
    let named = |image: Image| Some((image.id, image.repo_tags.into_iter().chain(image.repo_digests).next()?));
    response.images.into_iter().filter_map(named).collect()
}

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub username: String,
    pub password: Secret,
    /// The only host that gets it. Without one, any host that asks does.
    pub host: Option<String>,
}

/// As the kubelet pulls, so containerd's mirrors, logins and snapshotter all apply.
pub async fn pull(socket: &NodePath, name: &str, login: Option<&Login>) -> Result<(), Error> {
    let auth = login.map(|login| AuthConfig {
        username: login.username.clone(),
        password: login.password.expose().to_vec(),
        server_address: login.host.as_ref().map(|host| format!("https://{host}")).unwrap_or_default(),
    });
    let request = PullImageRequest { image: ImageSpec { image: name.into() }, auth };
    call(socket, "ImageService/PullImage", &request, LENGTHY).await.map_err(|cause| {
        let cause = cause.to_string();
        if LASTING.iter().any(|words| cause.contains(words)) {
            Error::Failed(format!("cannot pull {name}: {cause}; check its name, and the registry's mirrors and login"))
        } else {
            Error::Passing(format!("cannot pull {name}: {cause}"))
        }
    })
}

pub struct Ctr {
    pub program: NodePath,
    pub socket: NodePath,
}

impl Ctr {
    /// Gives the names of the archive's images. `name` is for errors.
    pub async fn import(&self, name: &str, archive: &Path) -> Result<BTreeSet<String>, Error> {
        let file = File::open(archive).map_err(cannot("read", name))?;
        let (reader, writer) = io::pipe().map_err(cannot("import", name))?;
        let feeding = tokio::task::spawn_blocking(move || feed(file, writer));
        let ran = self.images(&["import", "-"]).input(reader).run(LENGTHY).await?;
        let failure = |cause: &dyn std::fmt::Display| {
            let remedy = "it has to be what `docker save` or `ctr images export` writes for this architecture";
            Error::Failed(format!("cannot import {name}; {remedy}: {cause}"))
        };
        ran.success().map_err(|cause| failure(&cause))?;
        feeding.await.map_err(|cause| failure(&cause))?.map_err(|cause| failure(&cause))
    }

    /// The kubelet's garbage collection spares a pinned image.
    pub async fn pin(&self, reference: &str, is_pinned: bool) -> Result<(), Error> {
        let label = format!("{PIN}={}", if is_pinned { "pinned" } else { "" });
        let ran = self.images(&["label", reference, &label]).run(BRIEF).await?;
        // The CRI gives every image an ID, but containerd 1.7 keeps no record under it for one that took over a name.
        if reference.starts_with("sha256:") && ran.stderr.contains("not found") {
            return Ok(());
        }
        ran.success().map(drop).map_err(|cause| Error::Failed(format!("cannot label the image {reference}: {cause}")))
    }

    fn images(&self, words: &[&str]) -> Program {
        let first = ["--address", self.socket.as_str(), "--namespace", "k8s.io", "images"];
        Program::new(self.program.as_str(), first.iter().chain(words))
    }
}

/// Passes on all that is read from it, for as long as that is wanted: `ctr` need not read an archive's padding.
struct Tee<R>(R, Option<PipeWriter>);

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.take_if(|pipe| pipe.write_all(&buffer[..count]).is_err());
        Ok(count)
    }
}

/// Unpacks the gzip, which not every `ctr` can, and notes the names on the way.
fn feed(file: File, pipe: PipeWriter) -> io::Result<BTreeSet<String>> {
    let mut file = BufReader::new(file);
    let plain: Box<dyn Read> =
        if file.fill_buf()?.starts_with(&GZIP) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 16, Tee(plain, Some(pipe))));
    let (mut by_docker, mut by_oci) = (BTreeSet::new(), BTreeSet::new());
    for member in archive.entries()? {
        let member = member?;
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let json = || serde_json::from_reader::<_, Value>(member.take(LARGEST_INDEX)).unwrap_or_default();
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
