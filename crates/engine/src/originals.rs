//! Copies that are kept by their hash: of each file that nodeup has replaced, and of whatever the current and the
//! earlier generation got from a download or a source. So going back needs no cache, source or network.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nodeup_host::{Found, Root};
use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::context::Context;
use crate::state::{Original, Record, State};
use crate::{Error, assets};

pub(crate) fn path(digest: Sha256Digest) -> NodePath {
    State::originals().join(digest.to_string())
}

/// Where the copy is, if it is intact.
pub(crate) fn find(root: &Root, digest: Sha256Digest) -> Option<PathBuf> {
    root.locate(&path(digest)).ok().filter(|_| root.digest(&path(digest)) == Some(digest))
}

/// Keeps what is at a path, and gives what it takes to put that back.
pub(crate) fn keep(root: &Root, at: &NodePath, found: &Found) -> Result<Option<Original>, Error> {
    Ok(match found {
        Found::Link(target) => Some(Original::Link(target.clone())),
        Found::File { digest, mode, owner, .. } => {
            if find(root, *digest).is_none() {
                copy(root, &root.locate(at)?, *digest, false)?;
            }
            let attributes = root.attributes(at)?;
            Some(Original::File { sha256: *digest, mode: *mode, user: owner.user, group: owner.group, attributes })
        }
        Found::Directory | Found::Special => None,
    })
}

pub(crate) fn keep_sourced(context: &Context<'_>) -> Result<(), Error> {
    for bytes in context.sourced.values() {
        context.root.write(&path(Sha256Digest::of(bytes)), bytes, Mode::PRIVATE)?;
    }
    Ok(())
}

/// Comes once the node works, so that no pod waits for it. An installed program shares its bytes with the cache,
/// and whoever overwrites the one spoils the other.
pub(crate) fn keep_downloads(context: &Context<'_>, state: &State) -> Result<(), Error> {
    let (root, mut kept) = (context.root, BTreeSet::from_iter(context.root.list(&State::originals())));
    for (pattern, file) in &context.plan.files {
        let Some(asset) = file.content.download().and_then(|name| assets::known(context, state, name)) else {
            continue;
        };
        for (installed, digest) in assets::expand(pattern, file, &asset)? {
            let blob = context.cache.blob(digest);
            if !kept.insert(path(digest)) {
                continue;
            } else if context.has_verified(digest) || context.cache.has_intact(digest) {
                copy(root, &blob, digest, true)?;
            } else if root.digest(&installed) == Some(digest) {
                copy(root, &root.locate(&installed)?, digest, false)?;
            }
        }
    }
    Ok(())
}

/// A file that is installed nowhere `may_share` its bytes with the copy.
fn copy(root: &Root, source: &Path, digest: Sha256Digest, may_share: bool) -> Result<(), Error> {
    let staged = root.stage(&path(digest))?;
    if !(may_share && staged.share(source, Mode::PRIVATE, None)?) {
        staged.fill_from(source, digest, Mode::PRIVATE, None)?;
    }
    staged.commit()?;
    root.vouch_for(&path(digest), digest);
    Ok(())
}

pub(crate) fn remove_unneeded(root: &Root, state: &mut State) -> Result<(), Error> {
    let needed = state.needed_copies();
    state.copies.difference(&needed).try_for_each(|digest| root.remove(&path(*digest)))?;
    state.copies = needed;
    Ok(())
}

impl State {
    pub(crate) fn needed_copies(&self) -> BTreeSet<Sha256Digest> {
        let original = |record: &Record| match record.original {
            Some(Original::File { sha256, .. }) => Some(sha256),
            _ => None,
        };
        let earlier = self.history.earlier.iter().map(|earlier| (&earlier.downloads, &earlier.sourced));
        let of_generations = earlier.chain([(&self.downloads, &self.sourced)]).flat_map(|(downloads, sourced)| {
            downloads.values().flat_map(|asset| asset.members.values().chain([&asset.sha256])).chain(sourced.values())
        });
        let rejected = self.history.rejected.iter().flat_map(|rejected| rejected.sourced.values());
        self.files.values().filter_map(original).chain(of_generations.chain(rejected).copied()).collect()
    }
}
