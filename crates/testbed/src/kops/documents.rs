//! The config that kOps would write for the testbed's nodes.

use serde_json::{Value, json};

use super::CLUSTER_NAME;
use crate::{ARCH, Cluster, Release, sha256};

/// The config that every role shares. It has no NTP, since the clock is the host's, and no kube-proxy, which would set
/// host-wide limits.
pub fn node_config(cluster: &Cluster) -> Value {
    let builds = cluster.prerequisites();
    let asset = |name: &str, release: &Release| {
        format!("{}@{}", release.sha256, cluster.publish(name, release.download.as_path()))
    };
    let provider = cluster.publish(&format!("ecr-credential-provider-linux-{ARCH}"), "#!/bin/sh\n");
    let assets = [
        asset("kubelet", &builds.kubelet),
        asset(&format!("cni-plugins-linux-{ARCH}-v1.tgz"), &builds.cni),
        asset(&format!("containerd-{}-linux-{ARCH}.tar.gz", builds.containerd_2.version), &builds.containerd_2),
        asset(&format!("runc.{ARCH}"), &builds.runc),
        format!("{}@{provider}", sha256("#!/bin/sh\n")),
    ];
    json!({
        "Assets": {ARCH: assets},
        "CAs": {"kubernetes-ca": cluster.ca_pem()},
        "ClusterName": CLUSTER_NAME,
        "InstallCNIAssets": true,
        "KeypairIDs": {"kubernetes-ca": "1"},
        "KubeletConfig": {
            "cgroupDriver": "systemd",
            "cgroupRoot": "/",
            "clusterDNS": cluster.cluster_dns(),
            "clusterDomain": "cluster.local",
            "evictionHard": "memory.available<100Mi",
            "kubeconfigPath": "/var/lib/kubelet/kubeconfig",
            "podManifestPath": "/etc/kubernetes/manifests",
            "protectKernelDefaults": true,
        },
        "KubernetesVersion": builds.kubelet.version,
        "NTPUnmanaged": true,
        "Networking": {"nonMasqueradeCIDR": "10.0.0.0/8", "serviceClusterIPRange": "10.96.0.0/12"},
        "UpdatePolicy": "external",
        "containerdConfig": {
            "configAdditions": {r#"plugins."io.containerd.cri.v1.runtime".restrict_oom_score_adj"#: "true"},
            "sandboxImage": "registry.k8s.io/pause:3.10.1",
            "version": builds.containerd_2.version,
        },
    })
}
