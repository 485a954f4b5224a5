//! What `kubeadm upgrade node` reads on a worker that nodeup has joined.
//!
//! From 1.34 on, kubeadm takes the runtime's socket from the instance file, and merges that file over the cluster's
//! config for the kubelet. Here it is a link to nodeup's config. No unit reads either file.
//!
//! Both are rendered in any cluster, since a preview before the join cannot tell whether kubeadm made it.

use nodeup_plan::{File, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, KUBELET_CONFIG, Upkeep};
use nodeup_types::NodePath;

use crate::renderer::Renderer;

pub(super) fn render(renderer: &mut Renderer<'_>) {
    let is_taken =
        |path: &str| renderer.plan.files.contains_key(path) || renderer.own_files().any(|it| it.path.as_str() == path);
    let may_be_kubeadms = renderer.plan.join.as_ref().is_some_and(|join| join.bootstrap.reads_cluster_settings());
    if !may_be_kubeadms || is_taken(KUBEADM_INSTANCE_CONFIG) || is_taken(KUBEADM_FLAGS) {
        return;
    }
    renderer.plan.links.insert(NodePath::fixed(KUBEADM_INSTANCE_CONFIG), NodePath::fixed(KUBELET_CONFIG));
    // kubeadm 1.35.0 refuses this file without a flag. One that kubeadm has written stays.
    let flags = File::text(format!("KUBELET_KUBEADM_ARGS=\"--config={KUBELET_CONFIG}\"\n"));
    renderer.file(KUBEADM_FLAGS, flags.upkeep(Upkeep::Seed));
}
