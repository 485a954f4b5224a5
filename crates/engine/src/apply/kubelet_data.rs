//! What the kubelet has written, told from what else is in its directory.

use nodeup_host::Root;
use nodeup_plan::{
    BOOTSTRAP_KUBECONFIG, Bootstrap, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, KUBELET_CONFIG, KUBELET_DIRECTORY, Plan,
    given_certificate,
};
use nodeup_types::NodePath;

use crate::Context;
use crate::state::State;

/// Its directory may be a disk that holds other things too, so only these go.
const NAMES: [&str; 13] = [
    "actuated_pods_state",
    "allocated_pods_state",
    "checkpoints",
    "cpu_manager_state",
    "device-plugins",
    "dra_manager_state",
    "image_manager",
    "memory_manager_state",
    "pki",
    "plugins",
    "plugins_registry",
    "pod-resources",
    "pods",
];

fn directory(plan: &Plan) -> NodePath {
    plan.kubelet_directory.clone().unwrap_or(NodePath::fixed(KUBELET_DIRECTORY))
}

/// What is under the kubelet's names in a directory that it is about to get, and that no kubelet has had.
pub(super) fn foreign(context: &Context<'_>) -> Vec<NodePath> {
    let (root, Some(own)) = (context.root, &context.plan.kubelet_directory) else { return Vec::new() };
    let is_known = context.state.plan.as_ref().is_some_and(|plan| directory(plan) == *own);
    if is_known || ["pods", "plugins_registry"].iter().all(|name| root.is_directory(&own.join(name))) {
        return Vec::new();
    }
    let found = NAMES.iter().map(|name| own.join(name)).filter(|path| root.exists(path));
    found.flat_map(|path| root.list(&path).into_iter().chain([path])).collect()
}

/// The paths that a reset removes. The kubelet's identity comes first.
pub(crate) fn list(root: &Root, state: &State) -> Vec<NodePath> {
    let Some(plan) = &state.plan else { return Vec::new() };
    let (usual, own) = (NodePath::fixed(KUBELET_DIRECTORY), directory(plan));
    let kubeconfig = plan.join.iter().map(|join| join.kubeconfig.clone()).filter(|path| !plan.files.contains_key(path));
    let mut paths: Vec<NodePath> = kubeconfig.chain([usual.join("pki")]).collect();
    match &plan.join {
        Some(join) if join.bootstrap == Bootstrap::Kubeadm => {
            let of_kubeadm = [BOOTSTRAP_KUBECONFIG, KUBELET_CONFIG, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG];
            let of_kubeadm = of_kubeadm.map(NodePath::fixed).into_iter().chain([join.ca_file.clone()]);
            paths.extend(of_kubeadm.filter(|path| !plan.files.contains_key(path)));
        }
        Some(join) if join.is_direct() => {
            let link = plan.kubelet_certificate();
            let is_elsewhere = |path: &NodePath| path.parent() != Some(usual.join("pki"));
            paths.extend([given_certificate(&link), link].into_iter().filter(is_elsewhere));
        }
        _ => {}
    }
    paths.extend(NAMES.iter().map(|name| own.join(name)).filter(|path| *path != usual.join("pki")));
    // It keeps this one here whatever its directory is.
    paths.extend((own != usual).then(|| usual.join("device-plugins")));
    let is_others = |path: &NodePath| state.foreign_kubelet_data.contains(path);
    let parts = paths.into_iter().flat_map(|path| if is_others(&path) { root.list(&path) } else { vec![path] });
    parts.filter(|path| root.exists(path) && !is_others(path)).collect()
}
