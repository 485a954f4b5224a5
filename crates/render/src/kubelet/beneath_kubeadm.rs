//! A kubelet that kubeadm joins. kubeadm writes its config file, its kubeconfigs, the CA and a file of flags, so the
//! config's own settings go in a drop-in and in further flags.

use nodeup_plan::KUBELET_DROP_IN;
use nodeup_types::{NodePath, Origin};
use serde_json::{Map, Value};

use super::drop_ins;
use crate::renderer::{Renderer, file_with_banner};
use crate::schema::Release;

/// The first release whose kubelet reads `--config-dir` without being told to by a variable.
const OLDEST: Release = (1, 30);
/// The defaults that follow from what nodeup installs. The others are kubeadm's to decide.
const OWN_DEFAULTS: [&str; 3] = ["cgroupDriver", "containerRuntimeEndpoint", "volumePluginDir"];
/// It hides the drop-in of this name in kubeadm's package, which would run the package's kubelet.
const MASK: &str = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf";

pub(super) fn render(renderer: &mut Renderer<'_>) {
    check(renderer);
    if renderer.own_files().all(|entry| entry.path.as_str() != MASK) {
        renderer.file(MASK, file_with_banner("# Empty, to hide the drop-in of kubeadm's package.\n"));
    }
}

fn check(renderer: &mut Renderer<'_>) {
    let (node, kubelet) = (&renderer.settings.node, &renderer.settings.kubelet);
    let stated =
        [("name", node.name.as_ref().map(|it| &it.origin)), ("taints", node.taints.first().map(|it| &it.origin))];
    for (key, origin) in stated.into_iter().filter_map(|(key, origin)| Some((key, origin?))) {
        let remedy = format!("set `nodeRegistration.{key}` in kubeadm's config");
        renderer.problems.error(origin, "with `joinBy: kubeadm`, kubeadm registers the node", remedy);
    }
    if let Some(version) = kubelet.program.version.as_ref().filter(|_| renderer.release < OLDEST) {
        let cause = "`joinBy: kubeadm` needs a kubelet that reads --config-dir";
        renderer.problems.error(&version.origin, cause, format!("use {}.{} or later", OLDEST.0, OLDEST.1));
    }
    if drop_ins::directory(renderer.settings).is_none() {
        let origin = kubelet.find_flag("config-dir").map_or(Origin::key("kubelet.flags"), |pair| pair.origin.clone());
        let cause = "with `joinBy: kubeadm`, nodeup writes the kubelet's settings to this directory";
        renderer.problems.error(&origin, cause, "write its path from /, or remove the flag");
    }
}

pub(super) fn drop_in(renderer: &Renderer<'_>) -> Option<NodePath> {
    Some(drop_ins::directory(renderer.settings)?.join(KUBELET_DROP_IN))
}

pub(super) fn keep_own(defaults: &mut Map<String, Value>) {
    defaults.retain(|name, _| OWN_DEFAULTS.contains(&name.as_str()));
}
