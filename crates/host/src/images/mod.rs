//! Lists and pulls images through the CRI.

mod ctr;

use nodeup_types::{NodePath, Secret};

pub use self::ctr::Ctr;
use crate::Error;
use crate::cri::client::{CallError, call};
use crate::cri::messages::{AuthConfig, Image, List, One, PullImageRequest};
use crate::program::{LONG_TIMEOUT, SHORT_TIMEOUT};

/// Parts of containerd's message for a pull that would fail again. Its gRPC status is `Unknown` for most of them.
const PERMANENT_FAILURES: [&str; 8] = [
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
    /// Its names in containerd: the tag or the ID that was asked for, or else its digests.
    pub references: Vec<String>,
    pub is_pinned: bool,
}

/// Returns None if the runtime does not have the image.
pub async fn status(socket: &NodePath, name: &str) -> Result<Option<ImageStatus>, Error> {
    let request = One { item: Some(name.to_owned()) };
    let response: One<Image> = call(socket, "ImageService/ImageStatus", &request, SHORT_TIMEOUT)
        .await
        .map_err(|cause| Error::Failed(format!("containerd does not say whether it has {name}: {cause}")))?;
    let Some(image) = response.item.filter(|image| !image.id.is_empty()) else { return Ok(None) };
    let is_requested = |tag: &String| tag.ends_with(name) || tag.ends_with(&format!("{name}:latest"));
    let tags: Vec<String> = image.repo_tags.into_iter().chain([image.id.clone()]).filter(is_requested).collect();
    let references = if tags.is_empty() { image.repo_digests } else { tags };
    Ok(Some(ImageStatus { id: image.id, references, is_pinned: image.pinned }))
}

/// Returns the ID of each image that the runtime has, with one name that it can be pulled by.
pub async fn list(socket: &NodePath) -> Vec<(String, String)> {
    let response: List<Image> = call(socket, "ImageService/ListImages", &(), SHORT_TIMEOUT).await.unwrap_or_default();
    let named = |image: Image| Some((image.id, image.repo_tags.into_iter().chain(image.repo_digests).next()?));
    response.items.into_iter().filter_map(named).collect()
}

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub username: String,
    pub password: Secret,
    /// The only host that gets this login. If it is None, any host that asks for a login gets it.
    pub host: Option<String>,
}

/// Pulls as the kubelet does, so that containerd's mirrors, logins and snapshotter all apply.
pub async fn pull(socket: &NodePath, name: &str, login: Option<&Login>) -> Result<(), Error> {
    let auth = login.map(|login| AuthConfig {
        username: login.username.clone(),
        password: login.password.expose().to_vec(),
        server_address: login.host.as_ref().map(|host| format!("https://{host}")).unwrap_or_default(),
    });
    let request = PullImageRequest { image: name.into(), auth };
    call(socket, "ImageService/PullImage", &request, LONG_TIMEOUT).await.map_err(|cause| match &cause {
        CallError::Status(message) if PERMANENT_FAILURES.iter().any(|part| message.contains(part)) => {
            Error::Failed(format!("cannot pull {name}: {cause}; check its name, and the registry's mirrors and login"))
        }
        _ => Error::Transient(format!("cannot pull {name}: {cause}")),
    })
}
