//! Copies that are kept by their hash: of each file that nodeup has replaced, and of whatever the current and the
//! previous generation got from a download or a source. So a rollback needs no cache, source or network.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use nodeup_fetch::Asset;
use nodeup_host::{Found, Root};
use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::state::{Original, State, original_path};
use crate::{Context, Error};

/// Keeps what is at a path, and gives what it takes to put that back.
pub(super) fn keep(context: &Context<'_>, at: &NodePath, found: &Found) -> Result<Option<Original>, Error> {
    let root = context.root;
    Ok(match found {
        Found::Link(target) => Some(Original::Link(target.clone())),
        Found::File { digest, mode, owner, .. } => {
            if context.original(*digest).is_none() {
                copy(root, &root.locate(at)?, *digest, false)?;
            }
            let attributes = root.attributes(at)?;
            Some(Original::File { sha256: *digest, mode: *mode, user: owner.user, group: owner.group, attributes })
        }
        Found::Directory | Found::Special => None,
    })
}

pub(super) fn keep_sourced(context: &Context<'_>) -> Result<(), Error> {
    for bytes in context.resolved.sourced.values() {
        context.root.write(&original_path(Sha256Digest::of(bytes)), bytes, Mode::PRIVATE)?;
    }
    Ok(())
}

/// Leaves in the cache only what the current and the previous generation need. It comes once the node works, so that
/// no pod waits for it. `old_downloads` are those of the verified generation that the run began with.
pub(crate) fn tidy_cache(context: &Context<'_>, old_downloads: Option<&BTreeMap<String, Asset>>) {
    if !context.plan.is_preparation
        && let Err(error) = keep_downloads(context)
    {
        context.report.warn(format!("going back to this generation may need the network: {error}"));
    }
    if old_downloads != Some(&context.state.downloads) {
        context.engine.verified_blobs.take();
        let previous = context.state.history.previous.iter().flat_map(|previous| &previous.downloads);
        context.engine.cache.retain(previous.chain(&context.state.downloads));
    }
}

/// An installed program shares its bytes with the cache, and whoever overwrites the one spoils the other.
fn keep_downloads(context: &Context<'_>) -> Result<(), Error> {
    let (root, cache) = (context.root, &context.engine.cache);
    let mut kept = BTreeSet::from_iter(root.list(&State::originals()));
    for (installed, digest) in context.resolved.downloaded_files() {
        if !kept.insert(original_path(digest)) {
            continue;
        } else if context.has_verified(digest) || cache.has_intact(digest) {
            copy(root, &cache.blob(digest), digest, true)?;
        } else if root.digest(installed) == Some(digest) {
            copy(root, &root.locate(installed)?, digest, false)?;
        }
    }
    Ok(())
}

/// A file that is installed nowhere `may_share` its bytes with the copy.
fn copy(root: &Root, source: &Path, digest: Sha256Digest, may_share: bool) -> Result<(), Error> {
    let staged = root.stage(&original_path(digest))?;
    if !(may_share && staged.share(source, Mode::PRIVATE, None)?) {
        staged.fill_from(source, digest, Mode::PRIVATE, None)?;
    }
    staged.commit()?;
    root.record_hash(&original_path(digest), digest);
    Ok(())
}

pub(super) fn remove_unneeded(root: &Root, state: &mut State) -> Result<(), Error> {
    state.copies.difference(&state.needed_copies()).try_for_each(|digest| root.remove(&original_path(*digest)))?;
    state.keep_only_needed_copies();
    Ok(())
}
