//! Decides which images to pull, import, pin and unpin. One that the plan has dropped is only unpinned, and left to
//! the kubelet's garbage collection, since a pod may be using it.

use std::collections::BTreeSet;

use nodeup_plan::{Change, Download, Effect, HOSTS_FILE, Image, KUBELET_UNIT, Plan, Proxy, Script, is_read_by_systemd};
use nodeup_types::NodePath;

use crate::Refusal;
use crate::changeset::{ImageChanges, PinChange};
use crate::observed::Images;
use crate::state::State;

/// A path that contains one of these may bear on a pull or an import.
const AFFECTS_PULLS: [&str; 9] = [
    "containerd",
    "/ctr",
    "/etc/environment",
    "/etc/ssl",
    "/etc/pki",
    "provider",
    "resolv",
    HOSTS_FILE,
    Proxy::ENVIRONMENT,
];

/// `changes` are those to the disk that are still to be made.
pub(crate) fn images(plan: &Plan, observed: &Images, state: &State, changes: &[Change]) -> ImageChanges {
    let (mut decided, mut fetched) = (ImageChanges::default(), BTreeSet::new());
    for (key, image) in &plan.images {
        let record = state.effects.images.get(key);
        let is_known = record.is_some_and(|record| record.content == image_content(plan, observed, state, key));
        let names = image_names(plan, state, key);
        let is_present = match observed.is_serving && (is_known || *image == Image::Pull) {
            true => names.iter().all(|name| observed.present.contains_key(name)),
            false => is_known,
        };
        if !is_present || rewrites_archive(image, changes) {
            decided.to_fetch.insert(key.clone(), is_known);
            decided.effects.push(plan.image_effect(key));
            fetched.extend(names);
        }
    }

    for key in &plan.pinned_images {
        for name in image_names(plan, state, key) {
            // The plan's own images are pinned by their ID too, since a pod that pulls one anew wipes its tag's labels.
            if plan.images.contains_key(key) {
                decided.pinned.extend(observed.present.get(&name).map(|status| status.id.clone()));
            }
            decided.pinned.insert(name);
        }
    }
    for name in decided.pinned.union(&state.effects.pinned) {
        let Some(status) = observed.present.get(name) else { continue };
        let pins = decided.pinned.contains(name);
        // A new name is labelled even if its image is pinned, since that may be under a name that is being unpinned.
        if !(pins && status.is_pinned && state.effects.pinned.contains(name)) {
            let is_shown = *name != status.id && pins != status.is_pinned && !(pins && fetched.contains(name));
            let effect = if pins { Effect::Pin { image: name.clone() } } else { Effect::Unpin { image: name.clone() } };
            let effect = is_shown.then_some(effect);
            decided.effects.extend(effect.clone());
            decided.pins.push(PinChange { pins, references: status.references.clone(), effect });
        }
    }

    decided.keeps_pull_settings =
        observed.is_serving && !changes.iter().any(|change| affects_pulls(plan, &change.path));
    // Going first protects a live node, and a new one must not differ by whether its containerd has started ahead.
    decided.can_go_first =
        decided.keeps_pull_settings && !changes_a_hook(plan, changes) && !state.has_only_early_units();
    decided
}

/// Refuses an archive that is neither on the node, nor about to be written, nor imported already.
pub(super) fn check_archives(plan: &Plan, observed: &Images, state: &State, changes: &[Change]) -> Result<(), Refusal> {
    for (key, image) in &plan.images {
        if let Image::ImportFile { path, .. } = image
            && !observed.archives.contains_key(path)
            && !rewrites_archive(image, changes)
            && !state.effects.images.contains_key(key)
        {
            return Err(Refusal::Machine(format!("there is no image archive {path}; put it in place first")));
        }
    }
    Ok(())
}

/// What identifies the archive of an image, and nothing for a pull. One on the node may be deleted after its import.
pub(crate) fn image_content(plan: &Plan, observed: &Images, state: &State, key: &str) -> String {
    let content = match plan.images.get(key) {
        Some(Image::Pull) | None => None,
        Some(Image::Import { download }) => plan.downloads.get(download).map(Download::identity),
        Some(Image::ImportFile { path, .. }) => (observed.archives.get(path).map(|digest| format!("sha256:{digest}")))
            .or_else(|| Some(state.effects.images.get(key)?.content.clone())),
    };
    content.unwrap_or_default()
}

/// What containerd calls the images that a key of the plan stands for, as far as that is known.
pub(crate) fn image_names(plan: &Plan, state: &State, key: &str) -> BTreeSet<String> {
    match plan.images.get(key) {
        Some(Image::Pull) | None => [key.to_owned()].into(),
        Some(_) => state.effects.images.get(key).map(|record| record.names.clone()).unwrap_or_default(),
    }
}

fn is_archive(image: &Image, path: &NodePath) -> bool {
    matches!(image, Image::ImportFile { path: archive, .. } if archive == path)
}

fn rewrites_archive(image: &Image, changes: &[Change]) -> bool {
    changes.iter().any(|change| change.rewrites && is_archive(image, &change.path))
}

fn affects_pulls(plan: &Plan, path: &NodePath) -> bool {
    AFFECTS_PULLS.iter().any(|part| path.as_str().contains(part))
        || plan.trusted_cas.contains(path)
        || path.parent().as_ref() == plan.credential_providers.as_ref().map(|providers| &providers.directory)
        || plan.images.values().any(|image| is_archive(image, path))
}

/// A hook may be what makes a registry reachable.
fn changes_a_hook(plan: &Plan, changes: &[Change]) -> bool {
    let of_scripts: BTreeSet<NodePath> = plan.scripts.iter().flat_map(Script::inputs).collect();
    let mut paths = changes.iter().map(|change| &change.path);
    paths.any(|path| of_scripts.contains(path) || (is_read_by_systemd(path) && !path.as_str().contains(KUBELET_UNIT)))
}
