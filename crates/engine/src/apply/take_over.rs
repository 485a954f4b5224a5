//! Which of the files that a node already has, just as the plan wants them, nodeup manages from then on.

use std::collections::BTreeSet;

use nodeup_host::Found;
use nodeup_plan::{Content, HOSTS_DIRECTORY, KUBELET_UNIT, Script, is_read_by_systemd};
use nodeup_render::parts::BANNER;
use nodeup_types::{NodePath, UnitName};

use super::originals;
use crate::file_changes::FileChanges;
use crate::state::FileRecord;
use crate::{Context, Error};

/// With no state, a machine that already has the units is a node. On a new machine, a file that happens to match
/// stays the OS's.
pub(super) fn is_under_way(context: &Context<'_>) -> bool {
    let mut required = context.plan.units.iter().filter(|(_, unit)| unit.required);
    let is_anothers = |path: NodePath| context.root.exists(&path) && !context.state.files.contains_key(&path);
    context.state.plan.is_none() && required.any(|(name, _)| is_anothers(context.plan.unit_path(name)))
}

/// What is provably nodeup's, or a credential, is taken as its own. A file that has an effect by merely being there is
/// adopted, so that dropping it from the config has an effect. Anything else stays whose it was.
pub(super) fn record(context: &mut Context<'_>, files: &FileChanges) -> Result<(), Error> {
    let plan = context.plan;
    let has_banner = |path: &NodePath| context.root.text(path).is_some_and(|text| text.contains(BANNER));
    let was_ours = has_banner(&plan.unit_path(&UnitName::fixed(KUBELET_UNIT)));
    let of_scripts = plan.scripts.iter().flat_map(Script::inputs).chain([NodePath::fixed(Script::RUNNER)]);
    let of_scripts: BTreeSet<NodePath> = of_scripts.collect();
    for (path, found, is_secret) in &files.unchanged {
        let content = plan.files.get(path).or_else(|| plan.files.get(&path.parent()?.join("*"))).map(|it| &it.content);
        let download = content.and_then(|content| plan.downloads.get(content.download()?));
        let is_ours = match (content, download) {
            (_, Some(download)) => was_ours && download.version.is_some(),
            (Some(Content::Issued { .. } | Content::Stored(_) | Content::BootstrapKubeconfig), _) => true,
            (Some(Content::ClusterCa), _) => was_ours,
            _ if of_scripts.contains(path) => true,
            // For a link, this reads the unit that it enables.
            _ => has_banner(path),
        };
        let is_of_registry = path.beneath(HOSTS_DIRECTORY).is_some();
        let is_adopted = !is_ours && acts_by_being_there(path);
        if context.state.files.contains_key(path) || *found == Found::Directory || !(is_ours || is_adopted) {
            continue;
        }
        let original = if is_adopted { originals::keep(context, path, found)? } else { None };
        context
            .state
            .take_path(path, FileRecord { original, is_secret: *is_secret, is_adopted, ..FileRecord::default() });
        // Left empty, a registry's directory would hide `_default` from containerd.
        if is_of_registry {
            context.state.take_directories(path.parent());
        }
    }
    Ok(())
}

/// Whether a file has an effect by merely being there.
pub(super) fn acts_by_being_there(path: &NodePath) -> bool {
    path.beneath(HOSTS_DIRECTORY).is_some() || is_read_by_systemd(path) || path.is_manifest()
}
