//! From Karpenter's user data to a pod, on Debian.

use serde_json::json;

use super::aws::{Aws, CLUSTER_NAME, NODE_NAME, edits};
use super::instance::{CONFIG_UNIT, Instance};
use crate::world::{CONTAINERD, KUBELET, disk};

#[test]
#[ignore = "needs root on Linux"]
fn karpenters_user_data_leads_to_a_pod_with_a_scripts_edits_and_a_native_layer() {
    let instance = Instance::build(Aws::start(CLUSTER_NAME), Vec::new());
    let Instance { node, aws } = &instance;
    instance.boot(&[edits(), aws.native("node: {labels: {example.com/type: $(instanceType)}}"), aws.karpenter()]);

    instance.assert_exited(CONFIG_UNIT, 0);
    assert_eq!(instance.assert_joined(), NODE_NAME);
    assert_eq!(instance.sh("journalctl --boot --output=cat | grep -i 'ordering cycle' || true"), "");
    instance.assert_runs_on_the_edits();
    let fields = r"{.metadata.labels['example\.com/type', 'karpenter\.sh/capacity-type', 'karpenter\.sh/nodepool']}
{.spec.providerID} {.status.capacity.pods} {.spec.taints[?(@.key=='karpenter.sh/unregistered')].effect}";
    assert_eq!(aws.node_fields(fields), "m5.large spot default\naws:///eu-west-1b/i-0123456789abcdef0 17 NoExecute");
    aws.cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    let verdicts = aws.authenticator.verdicts();
    assert!(verdicts.iter().all(|it| *it == Ok(format!("system:node:{NODE_NAME}"))), "{verdicts:?}");

    let look = || ([CONTAINERD, KUBELET].map(|unit| node.invocation_id(unit).unwrap()), disk(node));
    let before = look();
    let log = instance.sh(&format!("{} 2>&1", instance.run_command()));
    assert!(look() == before, "a second run wrote or restarted something:\n{log}");
    let status = instance.status();
    assert_eq!(
        status["drift"],
        json!({"changes": [], "effects": [], "error": null, "kernel": [], "units": []}),
        "{status:#}"
    );
}
