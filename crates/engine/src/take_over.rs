//! Which of the files that a node already has, just as the plan wants them, nodeup answers for from then on.

use std::collections::BTreeSet;

use nodeup_host::Found;
use nodeup_plan::{Content, HOSTS_DIRECTORY, Script};
use nodeup_render::parts::BANNER;
use nodeup_types::{NodePath, UnitName};

use crate::context::Context;
use crate::state::{Record, State};
use crate::survey::Survey;
use crate::units::is_read_by_systemd;
use crate::{Error, originals};

/// With no state, a machine that already has the units is a node. On a new machine, a file that happens to match
/// stays the OS's.
pub(crate) fn is_under_way(context: &Context<'_>, state: &State) -> bool {
    let mut required = context.plan.units.iter().filter(|(_, unit)| unit.required);
    let is_anothers = |path: NodePath| context.root.exists(&path) && !state.files.contains_key(&path);
    state.generation.is_none() && required.any(|(name, _)| is_anothers(context.plan.unit_path(name)))
}

/// What is provably nodeup's, or a credential, is taken as its own. What shapes the node by merely being there is
/// adopted, so that dropping it from the config has an effect. Anything else stays whose it was.
pub(crate) fn record(context: &Context<'_>, state: &mut State, survey: &Survey) -> Result<(), Error> {
    let plan = context.plan;
    let has_banner = |path: &NodePath| context.root.text(path).is_some_and(|text| text.contains(BANNER));
    let was_ours = has_banner(&plan.unit_path(&UnitName::fixed("kubelet.service")));
    let of_scripts = plan.scripts.iter().flat_map(Script::inputs).chain([NodePath::fixed(Script::RUNNER)]);
    let of_scripts: BTreeSet<NodePath> = of_scripts.collect();
    for (path, found, is_secret) in &survey.as_wanted {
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
        let is_adopted = !is_ours && shapes_the_node(path);
        if state.files.contains_key(path) || *found == Found::Directory || !(is_ours || is_adopted) {
            continue;
        }
        let original = if is_adopted { originals::keep(context.root, path, found)? } else { None };
        state.files.insert(path.clone(), Record { original, is_secret: *is_secret, is_adopted, ..Record::default() });
        // Left empty, a registry's directory would hide `_default` from containerd.
        state.directories.extend(path.parent().filter(|_| is_of_registry));
    }
    Ok(())
}

/// Whether a file has an effect by merely being there.
pub(crate) fn shapes_the_node(path: &NodePath) -> bool {
    path.beneath(HOSTS_DIRECTORY).is_some() || is_read_by_systemd(path) || path.is_manifest()
}
