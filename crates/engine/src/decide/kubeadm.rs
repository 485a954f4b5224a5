//! Notices what `kubeadm upgrade node` has done on a node whose kubelet nodeup configures.

use nodeup_plan::{KUBELET_CONFIG, Plan};
use nodeup_render::parts::BANNER;
use nodeup_types::NodePath;

use crate::observed::Disk;
use crate::state::State;

/// kubeadm writes a whole config, and keeps no comment.
pub(super) fn replaced_config(plan: &Plan, disk: &Disk, state: &State) -> Option<String> {
    let path = NodePath::fixed(KUBELET_CONFIG);
    let is_ours = plan.files.contains_key(&path) && state.plan.as_ref()?.files.contains_key(&path);
    let text = String::from_utf8_lossy(disk.at(&path).bytes.as_ref()?);
    let is_replaced = !text.starts_with(BANNER) && text.contains("\nkind: KubeletConfiguration\n");
    (is_ours && is_replaced && state.history.phase.is_verified()).then(|| {
        format!(
            "{path} has been rewritten, as `kubeadm upgrade node` does, and nodeup's own takes its place again; \
             to upgrade this node, change `kubelet.version` in nodeup's config"
        )
    })
}
