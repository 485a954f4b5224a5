//! A machine in the shape of Amazon Linux's EKS image, which has every program and needs no native layer.

use nodeup_testbed::eks_image::{self, KUBELET_UNIT, PAUSE};

use super::aws::{Aws, CLUSTER_NAME, NODE_NAME, edits};
use super::instance::Instance;

/// Its containerd has lost the sandbox image, of which only the archive is left.
pub(super) fn eks_image(aws: Aws) -> Instance {
    let files = eks_image::files(aws.cluster.prerequisites());
    let instance = Instance::build(aws, files);
    instance.sh(&format!("{}; rm -r /var/lib/containerd/*", eks_image::build_script()));
    instance
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_eks_image_runs_its_own_programs_and_gets_its_sandbox_image_back() {
    let instance = eks_image(Aws::start(CLUSTER_NAME));
    let Instance { node, aws } = &instance;
    // EC2 is slow to learn of the instance, and its type is newer than nodeup's table.
    aws.cloud.change(|machine| {
        machine.times_not_found = 2;
        machine.times_unnamed = 1;
        machine.kind = "z99.metal".into();
    });
    instance.boot(&[edits(), aws.karpenter()]);

    assert_eq!(instance.assert_joined(), NODE_NAME);
    instance.assert_runs_on_the_edits();
    aws.cluster.run_pod(node, "probe", "registry.k8s.io/busybox:1").unwrap();
    assert!(aws.cluster.file_server_log().is_empty());
    assert_eq!(aws.cloud.requests("Action=DescribeInstances&").len(), 4);
    // The default card has 5 interfaces with 8 addresses each.
    instance.sh("grep '\"maxPods\": 37' /etc/kubernetes/kubelet/config.json");
    assert_eq!(node.read("/etc/systemd/system/kubelet.service").unwrap(), KUBELET_UNIT);
    let programs = "for unit in containerd kubelet; do readlink /proc/$(systemctl show -P MainPID $unit)/exe; done";
    assert_eq!(instance.sh(programs), "/usr/bin/containerd\n/usr/bin/kubelet\n");
    assert!(instance.sh("ctr -n k8s.io containers list").contains(PAUSE));
    instance.sh("grep -F /usr/sbin/runc /etc/containerd/config.toml; nodeup status");

    instance.sh(&format!("ctr -n k8s.io image rm {PAUSE}; {}", instance.run_command()));
    aws.cluster.run_pod(node, "second", "registry.k8s.io/busybox:1").unwrap();
}
