//! Refuses the configs that would leave a node half configured. A config does not name the kOps release that wrote it,
//! so an old release is recognized by its fields.

use nodeup_types::{Origin, Problems};

use crate::node::NodeConfig;

pub(crate) fn check(node: &NodeConfig, problems: &mut Problems) {
    if let Some(gossip) = node.uses_gossip.as_ref().filter(|gossip| gossip.value) {
        problems.error(
            &gossip.origin,
            "this cluster uses gossip DNS, which needs protokube, and nodeup has neither",
            "move the cluster to `--dns=none`, or keep kOps' own nodeup",
        );
    }
    let has_old_sandbox =
        !node.kubelet.text("podInfraContainerImage").is_empty() && node.containerd.sandbox_image.is_none();
    let old_fields = [&node.channels, &node.azure_location].into_iter().flatten().map(|field| field.origin.clone());
    let old_field: Option<Origin> =
        old_fields.chain(has_old_sandbox.then(|| node.kubelet.origin("podInfraContainerImage"))).next();
    if let Some(origin) = old_field {
        problems.error(
            &origin,
            "kOps 1.35 or older wrote this config, and such releases need protokube or other kubelet flags",
            "upgrade to kOps 1.36 or later, or keep kOps' own nodeup",
        );
    }
}
