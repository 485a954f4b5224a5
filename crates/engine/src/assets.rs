//! Fetches, all at once, the downloads whose files are not already in place.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use nodeup_fetch::{Asset, Downloader};
use nodeup_plan::{Checksum, Content, Download, File, Packing, Plan, Upkeep};
use nodeup_types::{Invalid, NodePath, Sha256Digest};

use crate::context::Context;
use crate::state::State;
use crate::survey::is_in_place;
use crate::{Error, originals, tree};

/// What a download holds, if that is known without the network.
pub(crate) fn known(context: &Context<'_>, state: &State, name: &str) -> Option<Asset> {
    let download = context.plan.downloads.get(name)?;
    // The same bytes may be wanted both as they are and unpacked.
    let fits = |asset: &&Asset| download.packing == Packing::Plain || !asset.members.is_empty();
    state.downloads.get(&download.identity()).filter(fits).cloned().or_else(|| match download.checksum {
        Checksum::Pinned(sha256) => {
            let installed = state.downloads.values().filter(fits).find(|asset| asset.sha256 == sha256).cloned();
            installed.or_else(|| context.cache.index(sha256, download.packing))
        }
        Checksum::Published { .. } | Checksum::Legacy { .. } | Checksum::Unpinned => context.cache.recall(download),
    })
}

/// The paths that a file of the plan stands for, each with the hash of its content.
pub(crate) fn expand(path: &NodePath, file: &File, asset: &Asset) -> Result<Vec<(NodePath, Sha256Digest)>, Error> {
    let lacks = |name: &str, what: &str| {
        Error::Failed(format!(
            "the download of {name} has no {what}; check that its URL is the publisher's archive, or a copy"
        ))
    };
    match &file.content {
        Content::Download { name, member: Some(member) } => {
            Ok(vec![(path.clone(), *asset.members.get(member).ok_or_else(|| lacks(name, member))?)])
        }
        Content::EveryMember { name, within } => {
            let directory = path.parent().unwrap_or(path.clone());
            let start = path.name().trim_end_matches('*');
            let fits = |member: &str| member.starts_with(start) && !member.contains('/') && !member.is_empty();
            let inside =
                asset.members.iter().filter_map(|(member, digest)| Some((member.strip_prefix(within)?, digest)));
            let files: Vec<_> = inside
                .filter(|(member, _)| fits(member))
                .map(|(member, digest)| (directory.join(member), *digest))
                .collect();
            let wanted = if within.is_empty() { "file at its top".into() } else { format!("{within}{start}*") };
            if files.is_empty() { Err(lacks(name, &wanted)) } else { Ok(files) }
        }
        Content::Tree { name } if asset.members.is_empty() => {
            Err(Error::Failed(format!("the archive for {name} has no file")))
        }
        Content::Tree { name } => {
            tree::check(name, asset)?;
            let directory = path.parent().unwrap_or(path.clone());
            Ok(asset.members.iter().map(|(member, digest)| (directory.join(member), *digest)).collect())
        }
        _ => Ok(vec![(path.clone(), asset.sha256)]),
    }
}

/// Downloads go by their hash, so a new version with the old hash would leave the old one running.
pub(crate) fn check_kept_hashes(plan: &Plan, state: &State) -> Result<(), Invalid> {
    let Some(previous) = &state.generation else { return Ok(()) };
    for (name, download) in &plan.downloads {
        let old = previous.downloads.get(name).filter(|old| old.checksum == download.checksum);
        if let Some((old, new)) = old.and_then(|old| old.version.as_ref()).zip(download.version.as_ref())
            && old != new
        {
            let cause = format!("{name} goes from {old} to {new} and keeps its sha256, so it would stay at {old}");
            return Err(Invalid::new(cause, "remove the hash and run `nodeup pin`, or give --force if it is right"));
        }
    }
    Ok(())
}

pub(crate) fn needed(context: &Context<'_>, state: &State) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    for (path, file) in &context.plan.files {
        let Some(name) = file.content.download() else { continue };
        let files = known(context, state, name).map(|asset| expand(path, file, &asset)).transpose()?;
        let is_current = |(path, digest): &(NodePath, Sha256Digest)| {
            is_in_place(context, state, path, file, *digest)
                || context.has_verified(*digest)
                || originals::find(context.root, *digest).is_some()
                // Whoever overwrites one seeded file spoils its blob, and the others can do without that.
                || (file.upkeep == Upkeep::Seed && context.cache.has_intact(*digest))
        };
        if !files.is_some_and(|files| files.iter().all(is_current)) {
            names.insert(name.to_owned());
        }
    }
    Ok(names)
}

/// What each of them holds, by its identity. They go on while the caller's thread is busy.
pub(crate) async fn fetch(
    context: &Context<'_>,
    state: &State,
    names: &BTreeSet<String>,
) -> Result<BTreeMap<String, Asset>, Error> {
    context.cache.sweep();
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let downloader = Downloader::start(&context.fetcher)
        .map_err(|error| Error::Failed(format!("cannot start a thread for the downloads: {error}")))?;
    let fetches =
        context.plan.downloads.iter().filter(|(name, _)| names.contains(*name)).map(async |(name, download)| {
            tracing::info!("getting {name}");
            let known = known(context, state, name).map(|asset| asset.sha256);
            let fetching = downloader.download(context.cache, download, known);
            let asset = context.report.step(&format!("download {name}"), fetching).await;
            Ok::<_, Error>((download.identity(), asset.map_err(|cause| failure(name, download, cause))?))
        });
    Ok(try_join_all(fetches).await?.into_iter().collect())
}

/// Makes sure that the cache has it, intact.
pub(crate) async fn fetch_one(context: &Context<'_>, state: &State, name: &str) -> Result<Asset, Error> {
    let download = context.plan.downloads.get(name);
    let download = download.ok_or_else(|| Error::Failed(format!("the plan has no download {name}")))?;
    let known = known(context, state, name).map(|asset| asset.sha256);
    context.fetcher.download(context.cache, download, known).await.map_err(|cause| failure(name, download, cause))
}

fn failure(name: &str, download: &Download, cause: nodeup_fetch::Error) -> Error {
    let is_pinned = matches!(download.checksum, Checksum::Pinned(_) | Checksum::Legacy { .. });
    Error::Download { what: name.to_owned(), is_pinned, cause }
}
