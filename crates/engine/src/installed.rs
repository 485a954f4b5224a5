//! Finds what a node keeps in place of the defaults, where its config is silent.

use nodeup_host::{Root, facts};
use nodeup_plan::{CONTAINERD_CONFIG, KUBELET_UNIT, Plan, Tree};
use nodeup_render::sandbox_image_in;
use nodeup_types::NodePath;

use crate::state::{Installed, State};

impl Installed {
    pub fn by(plan: &Plan) -> Self {
        let config = plan.layout().text(&NodePath::fixed(CONTAINERD_CONFIG));
        Self { versions: plan.versions(), sandbox_image: config.and_then(|text| sandbox_image_in(&text)) }
    }

    /// An unverified generation may have failed because of what it installed, so nothing is kept from that.
    pub fn on(root: &Root, state: &State) -> Self {
        state.history.installed_before.clone().unwrap_or_else(|| {
            let Self { versions, sandbox_image } = state.target_plan().map(Self::by).unwrap_or_default();
            // The state may be lost, and it has no copy of a config.toml that is a secret.
            let on_disk = || sandbox_image_in(&root.text(&NodePath::fixed(CONTAINERD_CONFIG))?);
            Self { versions, sandbox_image: sandbox_image.or_else(on_disk) }
        })
    }

    /// What the node keeps until the `next` plan is verified.
    pub(crate) fn before(root: &Root, state: &State, next: &Plan) -> Self {
        match &state.plan {
            Some(_) => Self::on(root, state),
            // In a take-over, the plan has the versions that were found, unless its config names others.
            None if is_live_node(root, state) => Self { versions: next.versions(), ..Self::on(root, state) },
            None => Self::default(),
        }
    }
}

/// Whether the kubelet runs, or a containerd that no first run has started ahead of its downloads.
pub fn is_live_node(root: &Root, state: &State) -> bool {
    if state.has_only_early_units() { facts::is_running(root, KUBELET_UNIT) } else { facts::is_live(root) }
}
