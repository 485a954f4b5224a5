//! Pulls an image for one architecture, and packs it as `ctr images export` would.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use futures_util::future::try_join_all;
use nodeup_plan::{Architecture, Checksum, Download, Packing};
use nodeup_types::{OciLocation, Sha256Digest, items};
use serde_json::{Value, json};

use super::{Manifest, digest_of};
use crate::bundle::{append_bytes, append_file};
use crate::{Cache, Error, Fault, Fetcher, retry};

impl Fetcher {
    /// Puts the image's archive in the cache, and gives its hash. `name` is a full one, with its registry.
    pub async fn image(&self, cache: &Cache, name: &str, architecture: Architecture) -> Result<Sha256Digest, Error> {
        let (url, client) = (format!("oci://{name}"), &self.opener.client);
        let fail = |fault: Fault| Error::one(&url, fault);
        let location = OciLocation::parse(&url).map_err(|invalid| fail(invalid.into()))?;
        let get = async |reference: &str| {
            let attempt = async || self.opener.registries.manifest(client, &location, reference).await.map_err(fail);
            retry(client.options.time_limit, attempt).await
        };
        let lacking = || fail(Fault::Unusable(format!("it has no image for linux/{architecture}")));

        // An index is kept, so that the image has the digest that pods may name it by.
        let mut manifests = vec![get(location.reference).await?];
        if manifests[0].json["manifests"].is_array() {
            let entry = items(&manifests[0].json["manifests"]).find(|entry| is_for(&entry["platform"], architecture));
            let digest = digest_of(entry.ok_or_else(lacking)?).map_err(fail)?;
            manifests.push(get(&format!("sha256:{digest}")).await?);
        }
        let image = &manifests[manifests.len() - 1].json;
        let blob = async |descriptor: &Value| {
            let digest = digest_of(descriptor).map_err(fail)?;
            let (urls, checksum) = (vec![format!("{url}#sha256:{digest}")], Checksum::Pinned(digest));
            self.download(cache, &Download { version: None, urls, checksum, packing: Packing::Plain }, None).await?;
            Ok::<_, Error>(digest)
        };
        let config = blob(&image["config"]).await?;
        let platform = std::fs::read(cache.blob(config)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if !is_for(&platform.unwrap_or_default(), architecture) {
            return Err(lacking());
        }
        let blobs = try_join_all(items(&image["layers"]).map(blob)).await?.into_iter().chain([config]).collect();
        // The kubelet drops the tag from a name that has a digest too, and ctr does not.
        let untagged = format!("{}/{}@{}", location.host, location.repository, location.reference);
        let names = [name].into_iter().chain(name.contains('@').then_some(untagged.as_str())).collect();
        let file = cache.scratch_file().map_err(fail)?;
        let packed = pack(cache, &names, &manifests, &blobs, BufWriter::new(file.as_file())).and_then(|()| {
            let digest = Sha256Digest::of_copy(file.reopen()?, io::sink())?;
            std::fs::rename(file.path(), cache.blob(digest)).map(|()| digest)
        });
        packed.map_err(|cause| fail(cache.fault(cause)))
    }
}

fn is_for(platform: &Value, architecture: Architecture) -> bool {
    platform["os"] == "linux" && platform["architecture"] == architecture.to_string()
}

fn pack(
    cache: &Cache,
    names: &BTreeSet<&str>,
    manifests: &[Manifest],
    blobs: &BTreeSet<Sha256Digest>,
    out: impl Write,
) -> io::Result<()> {
    let (mut archive, top) = (tar::Builder::new(out), &manifests[0]);
    let descriptor = |name: &&str| {
        json!({
            "mediaType": top.json["mediaType"].as_str().unwrap_or(&top.media_type),
            "digest": format!("sha256:{}", Sha256Digest::of(&top.bytes)),
            "size": top.bytes.len(),
            "annotations": {"io.containerd.image.name": name},
        })
    };
    append_bytes(&mut archive, "oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    append_bytes(
        &mut archive,
        "index.json",
        json!({"schemaVersion": 2, "manifests": Value::from_iter(names.iter().map(descriptor))}).to_string().as_bytes(),
    )?;
    for manifest in manifests {
        append_bytes(&mut archive, &format!("blobs/sha256/{}", Sha256Digest::of(&manifest.bytes)), &manifest.bytes)?;
    }
    for digest in blobs {
        append_file(&mut archive, &format!("blobs/sha256/{digest}"), 0o644, &cache.blob(*digest))?;
    }
    archive.into_inner()?.flush()
}
