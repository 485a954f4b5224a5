//! Fetches, all at once, the downloads whose files are not already in place.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use nodeup_fetch::{Asset, Downloader};
use nodeup_host::Found;
use nodeup_host::images::Login;
use nodeup_plan::{Checksum, Download, File, Packing, Plan, Upkeep, api_host};
use nodeup_render::Component;
use nodeup_types::{NodePath, OciLocation, Scheme, Sha256Digest};

use super::unpack::unpack;
use crate::registries::ImageConfig;
use crate::{Context, Error, Purpose};

/// Notes in `context.resolved` what each download holds, as far as the state and the cache know that.
pub(crate) fn recall(context: &mut Context<'_>) -> Result<(), Error> {
    let plan = context.plan;
    for (name, download) in &plan.downloads {
        let asset = known(context, download);
        context.resolved.assets.extend(asset.map(|asset| (name.clone(), asset)));
    }
    for (path, file) in &plan.files {
        if let Some(asset) = file.content.download().and_then(|name| context.resolved.assets.get(name)) {
            context.resolved.unpacked.insert(path.clone(), unpack(path, file, asset)?);
        }
    }
    Ok(())
}

/// A download from a registry gets the login that containerd has for it.
pub(super) fn use_registry_logins(context: &mut Context<'_>) {
    let urls = context.plan.downloads.values().chain(&context.plan.agent).flat_map(|download| &download.urls);
    let of_registries = urls.filter(|url| Scheme::of(url) == Ok(Scheme::Oci));
    let hosts = BTreeSet::from_iter(of_registries.filter_map(|url| Some(OciLocation::parse(url).ok()?.host)));
    for host in hosts {
        if let Some(Login { username, password, .. }) = ImageConfig::read(context).login(api_host(host)) {
            let login = (username, password);
            context.fetcher =
                context.fetcher.with_options(|it| _ = it.registry_logins.insert(api_host(host).into(), login));
        }
    }
}

fn known(context: &Context<'_>, download: &Download) -> Option<Asset> {
    // The same bytes may be wanted both as they are and unpacked.
    let fits = |asset: &&Asset| download.packing == Packing::Plain || !asset.members.is_empty();
    context.state.downloads.get(&download.identity()).filter(fits).cloned().or_else(|| match download.checksum {
        Checksum::Pinned(sha256) => {
            let installed = context.state.downloads.values().filter(fits).find(|asset| asset.sha256 == sha256).cloned();
            installed.or_else(|| context.engine.cache.index(sha256, download.packing))
        }
        Checksum::Published { .. } | Checksum::Legacy { .. } | Checksum::Unpinned => {
            context.engine.cache.recall(download)
        }
    })
}

/// The names of the downloads to fetch: for files, and for the images that are to be imported now or, beneath
/// `--root`, at the first boot. A rollback depends on no server for an image.
pub(super) fn missing(context: &Context<'_>) -> BTreeSet<String> {
    let (plan, mut names) = (context.plan, missing_for_files(context));
    for (key, image) in plan.images.iter().filter(|_| context.intent.purpose != Purpose::Rollback) {
        let Some((name, download)) = image.download().and_then(|name| plan.downloads.get_key_value(name)) else {
            continue;
        };
        let is_cached =
            context.resolved.assets.get(name).is_some_and(|it| context.engine.cache.blob(it.sha256).exists());
        let is_imported =
            context.state.effects.images.get(key).is_some_and(|record| record.content == download.identity());
        if !is_cached && !is_imported {
            names.insert(name.clone());
        }
    }
    names
}

pub(super) fn missing_for_files(context: &Context<'_>) -> BTreeSet<String> {
    let is_missing = |(path, file): &(&NodePath, &File)| {
        let files = context.resolved.unpacked.get(*path).map(|unpacked| &unpacked.files);
        !files.is_some_and(|files| files.iter().all(|(path, digest, _)| is_at_hand(context, file, path, *digest)))
    };
    let files = context.plan.files.iter().filter(is_missing);
    files.filter_map(|(_, file)| file.content.download()).map(str::to_owned).collect()
}

/// Whether a file needs no write, or has an intact copy to be written from.
fn is_at_hand(context: &Context<'_>, file: &File, path: &NodePath, digest: Sha256Digest) -> bool {
    let is_seed = file.upkeep == Upkeep::Seed;
    let is_in_place = match context.root.inspect(path) {
        Ok(Some(Found::File { digest: has, .. })) if has == digest => true,
        // A seeded file that someone else has replaced stays.
        Ok(Some(found)) => is_seed && !context.state.has_seeded(path, &found),
        _ => false,
    };
    is_in_place
        || context.has_verified(digest)
        || context.original(digest).is_some()
        // Whoever overwrites one seeded file spoils its copy in the cache, and the others can do without that.
        || (is_seed && context.engine.cache.has_intact(digest))
}

/// Whether containerd may run something of this download when it starts. Any entry of `files` may be a runtime.
pub(super) fn may_be_containerds(plan: &Plan, name: &str) -> bool {
    let others = [Component::Kubelet, Component::Cni, Component::Crictl, Component::Kubeadm];
    others.iter().all(|it| it.name() != name)
        && plan.images.values().all(|image| image.download().is_none_or(|it| it != name))
}

/// The downloads of one run. They go on while the caller's thread is busy.
pub(super) struct Downloads<'a> {
    context: &'a Context<'a>,
    /// None if nothing is missing.
    downloader: Option<Downloader>,
}

impl<'a> Downloads<'a> {
    pub(super) fn start(context: &'a Context<'a>, missing: &BTreeSet<String>) -> Result<Self, Error> {
        context.engine.cache.sweep();
        let downloader = (!missing.is_empty()).then(|| Downloader::start(&context.fetcher)).transpose();
        let downloader =
            downloader.map_err(|error| Error::Failed(format!("cannot start a thread for the downloads: {error}")))?;
        Ok(Self { context, downloader })
    }

    /// Gives what each of these missing downloads holds, by its identity.
    pub(super) async fn fetch(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, Asset>, Error> {
        let Self { context, downloader: Some(downloader) } = self else { return Ok(BTreeMap::new()) };
        let wanted = context.plan.downloads.iter().filter(|(name, _)| names.contains(*name));
        let fetches = wanted.map(async |(name, download)| {
            tracing::info!("getting {name}");
            let fetching = downloader.download(&context.engine.cache, download, known_digest(context, name));
            let asset = context.report.step(&format!("download {name}"), fetching).await;
            Ok::<_, Error>((download.identity(), asset.map_err(|cause| failure(name, download, &cause))?))
        });
        let fetched: BTreeMap<String, Asset> = try_join_all(fetches).await?.into_iter().collect();
        context.engine.verified_blobs.borrow_mut().extend(fetched.values().flat_map(Asset::blobs));
        Ok(fetched)
    }
}

/// Makes sure that the cache has one download, intact.
pub(crate) async fn fetch_one(context: &Context<'_>, name: &str) -> Result<Asset, Error> {
    let download = context.plan.downloads.get(name);
    let download = download.ok_or_else(|| Error::Failed(format!("the plan has no download {name}")))?;
    let fetching = context.fetcher.download(&context.engine.cache, download, known_digest(context, name));
    fetching.await.map_err(|cause| failure(name, download, &cause))
}

fn known_digest(context: &Context<'_>, name: &str) -> Option<Sha256Digest> {
    context.resolved.assets.get(name).map(|asset| asset.sha256)
}

fn failure(name: &str, download: &Download, cause: &nodeup_fetch::Error) -> Error {
    Error::download(name, matches!(download.checksum, Checksum::Pinned(_) | Checksum::Legacy { .. }), cause)
}
