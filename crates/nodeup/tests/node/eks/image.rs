//! A machine in the shape of Amazon Linux's EKS image, which has every program and needs no native layer.

use nodeup_testbed::DiskFile;

use super::aws::{Aws, CLUSTER_NAME, ECR_PROVIDER, NODE_NAME, edits};
use super::instance::Instance;

const CONTAINERD_UNIT: &str =
    "[Service]\nType=notify\nSlice=runtime.slice\nDelegate=yes\nKillMode=process\nExecStart=/usr/bin/containerd\n";
const KUBELET_UNIT: &str = "[Unit]\nAfter=containerd.service\n\
                            [Service]\nSlice=runtime.slice\nRestart=always\nEnvironmentFile=/etc/eks/kubelet/environment\n\
                            ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n";
const PAUSE: &str = "localhost/kubernetes/pause:latest";

/// Its containerd has lost the sandbox image, of which only the archive is left.
pub(super) fn eks_image(aws: Aws) -> Instance {
    let tools = aws.cluster.prerequisites();
    let files = vec![
        DiskFile::new("/root/containerd.tar.gz", tools.containerd_2.download.clone(), 0o600),
        DiskFile::new("/root/cni.tar.gz", tools.cni.download.clone(), 0o600),
        DiskFile::new("/usr/bin/kubelet", tools.kubelet.path.clone(), 0o755),
        DiskFile::new("/usr/sbin/runc", tools.runc.download.clone(), 0o755),
        DiskFile::new("/usr/lib/systemd/system/containerd.service", CONTAINERD_UNIT, 0o644),
        DiskFile::new("/etc/systemd/system/kubelet.service", KUBELET_UNIT, 0o644),
        DiskFile::new(ECR_PROVIDER, "#!/bin/false\n", 0o755),
    ];
    let instance = Instance::build(aws, files);
    instance.sh(&format!(
        "cd /root; tar -xzf containerd.tar.gz -C /usr; mkdir -p /opt/cni/bin; tar -xzf cni.tar.gz -C /opt/cni/bin
         systemctl start containerd; ctr image pull registry.k8s.io/pause:1; ctr image tag registry.k8s.io/pause:1 {PAUSE}
         ctr image export --local /etc/eks/pause.tar {PAUSE}; systemctl stop containerd; rm -r /var/lib/containerd/*"
    ));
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
