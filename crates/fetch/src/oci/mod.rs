//! Reads from a registry of container images: a file of an artifact, as `oras push` makes it, or a whole image.

mod image;
mod login;

use std::collections::BTreeMap;

use nodeup_plan::api_host;
use nodeup_types::{OciLocation, Sha256Digest};
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::http::{Client, Conditions, Get, Route, header, is_loopback, status_fault};
use crate::{Fault, read_body};

const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
/// As containerd's.
const LARGEST_MANIFEST: usize = 4 << 20;
const TITLE: &str = "org.opencontainers.image.title";
const WHOLE: Conditions<'static> = Conditions { offset: 0, end: None, if_none_match: None };

/// The `Authorization` header that each repository has last asked for.
#[derive(Default)]
pub(crate) struct Registries(Mutex<BTreeMap<String, String>>);

struct Manifest {
    bytes: Vec<u8>,
    json: Value,
    media_type: String,
}

impl Registries {
    /// A file that is named by its digest needs no manifest.
    pub(crate) async fn file(
        &self,
        client: &Client,
        location: &str,
        conditions: Conditions<'_>,
    ) -> Result<Response, Fault> {
        let location = OciLocation::parse(location)?;
        let digest = match location.file.and_then(parse_digest) {
            Some(digest) => digest,
            None => layer(&self.manifest(client, &location, location.reference).await?.json, location.file)?,
        };
        self.get(client, &location, &format!("blobs/sha256:{digest}"), conditions).await
    }

    async fn manifest(&self, client: &Client, location: &OciLocation<'_>, reference: &str) -> Result<Manifest, Fault> {
        let response = self.get(client, location, &format!("manifests/{reference}"), WHOLE).await?;
        if !response.status().is_success() {
            return Err(status_fault(response).await);
        }
        let media_type = header(&response, "content-type").unwrap_or_default().to_owned();
        let bytes = read_body(response, LARGEST_MANIFEST).await?.ok_or_else(|| Fault::TooLarge("4 MiB".into()))?;
        let actual = Sha256Digest::of(&bytes);
        if let Some(expected) = parse_digest(reference).filter(|expected| *expected != actual) {
            return Err(Fault::Mismatch { expected, actual });
        }
        let json = serde_json::from_slice(&bytes).map_err(|_| Fault::Unusable("the server is no registry".into()))?;
        Ok(Manifest { bytes, json, media_type })
    }

    /// A login goes out only in answer to a challenge from the registry itself.
    async fn get(
        &self,
        client: &Client,
        location: &OciLocation<'_>,
        path: &str,
        conditions: Conditions<'_>,
    ) -> Result<Response, Fault> {
        let host = api_host(location.host);
        let is_local = Url::parse(&format!("http://{host}")).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
        let repository = format!("{}://{host}/v2/{}", if is_local { "http" } else { "https" }, location.repository);
        let request = |authorization: Option<String>| {
            let mut get = Get::new(client.for_route(Route::Ordinary)?, &format!("{repository}/{path}"), conditions)?;
            get.headers.extend(authorization.map(|value| ("authorization".into(), value)));
            Ok::<_, Fault>(get.header("accept", MANIFESTS))
        };
        let first = request(self.0.lock().await.get(&repository).cloned())?;
        let response = first.send().await?;
        let is_challenge =
            response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == first.url.origin();
        let Some(challenge) = header(&response, WWW_AUTHENTICATE).filter(|_| is_challenge) else { return Ok(response) };
        let Some(authorization) = login::answer(client, location, challenge, is_local).await? else {
            return Ok(response);
        };
        self.0.lock().await.insert(repository.clone(), authorization.clone());
        request(Some(authorization))?.send().await
    }
}

fn parse_digest(text: &str) -> Option<Sha256Digest> {
    text.strip_prefix("sha256:")?.parse().ok()
}

fn digest_of(descriptor: &Value) -> Result<Sha256Digest, Fault> {
    let digest = descriptor["digest"].as_str().and_then(parse_digest);
    digest.ok_or_else(|| Fault::Unusable("its manifest gives a part no SHA-256".into()))
}

/// The layer with this title, or else the only one.
fn layer(manifest: &Value, file: Option<&str>) -> Result<Sha256Digest, Fault> {
    let Some(layers) = manifest["layers"].as_array() else {
        return Err(Fault::Unusable("it is an index of several platforms; push one tag for each, and write %p".into()));
    };
    let is_meant = |layer: &&Value| file.is_none_or(|file| layer["annotations"][TITLE] == file);
    if let [only] = Vec::from_iter(layers.iter().filter(is_meant))[..] {
        return digest_of(only);
    }
    let titles = Vec::from_iter(layers.iter().filter_map(|layer| layer["annotations"][TITLE].as_str()).take(20));
    Err(Fault::Unusable(format!("it has {} files, with the names {titles:?}; end its URL with #NAME", layers.len())))
}
