//! What makes a testbed node resemble Amazon Linux's EKS image, which has every program.

use crate::{DiskFile, Prerequisites};

pub const KUBELET_UNIT: &str = "[Unit]\nAfter=containerd.service\n\
                                [Service]\nSlice=runtime.slice\nRestart=always\n\
                                EnvironmentFile=/etc/eks/kubelet/environment\n\
                                ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n";
const CONTAINERD_UNIT: &str =
    "[Service]\nType=notify\nSlice=runtime.slice\nDelegate=yes\nKillMode=process\nExecStart=/usr/bin/containerd\n";
/// The kubelet only checks that this exists, until it pulls from ECR.
pub const ECR_PROVIDER: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
/// The name under which the image has its sandbox image.
pub const PAUSE: &str = "localhost/kubernetes/pause:latest";

/// The node boots with these, and then runs [`build_script`].
pub fn files(builds: &Prerequisites) -> Vec<DiskFile> {
    vec![
        DiskFile::new("/root/containerd.tar.gz", builds.containerd_2.download.clone(), 0o600),
        DiskFile::new("/root/cni.tar.gz", builds.cni.download.clone(), 0o600),
        DiskFile::new("/usr/bin/kubelet", builds.kubelet.path.clone(), 0o755),
        DiskFile::new("/usr/sbin/runc", builds.runc.download.clone(), 0o755),
        DiskFile::new("/usr/lib/systemd/system/containerd.service", CONTAINERD_UNIT, 0o644),
        DiskFile::new("/etc/systemd/system/kubelet.service", KUBELET_UNIT, 0o644),
        DiskFile::new(ECR_PROVIDER, "#!/bin/false\n", 0o755),
    ]
}

/// Unpacks the programs, and leaves the sandbox image both in containerd and in its archive.
pub fn build_script() -> String {
    format!(
        "tar -xzf /root/containerd.tar.gz -C /usr; mkdir -p /opt/cni/bin; tar -xzf /root/cni.tar.gz -C /opt/cni/bin
         systemctl start containerd; ctr -n k8s.io image pull registry.k8s.io/pause:1
         ctr -n k8s.io image tag registry.k8s.io/pause:1 {PAUSE}
         ctr -n k8s.io image export --local /etc/eks/pause.tar {PAUSE}; systemctl stop containerd"
    )
}
