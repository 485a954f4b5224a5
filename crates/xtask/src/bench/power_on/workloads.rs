//! The network add-on, and the pod that waits for it.

use std::fs::File;
use std::io::Read;

use anyhow::Result;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, DiskFile};
use serde_json::json;

use crate::bench::stopwatch::Watch;

const ADD_ON_SIZE: u64 = 100_000_000;
const PREPULL_RBAC: &str = include_str!("../../../../../deploy/prepull-rbac.yaml");

pub(super) struct Workloads<'a> {
    pub(super) cluster: &'a Cluster,
    add_on: String,
}

impl<'a> Workloads<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Result<Self> {
        let mut noise = Vec::new();
        File::open("/dev/urandom")?.take(ADD_ON_SIZE).read_to_end(&mut noise)?;
        let plugin = json!({"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.250.0/24"}});
        let network = json!({"cniVersion": "1.0.0", "name": "add-on", "plugins": [plugin]}).to_string();
        let files = [DiskFile::new("/noise", noise, 0o644), DiskFile::new("/add-on.conflist", network, 0o644)];
        Ok(Self { cluster, add_on: cluster.publish_image("add-on", &files)? })
    }

    /// Clears what the last machine has left. No scheduler runs, so the DaemonSet names the node.
    pub(super) fn begin(&self, node: &str, may_prepull: bool) -> Result<()> {
        self.cluster.kubectl(&["delete", "daemonsets,nodes,pods", "--all", "--force", "--wait=false"])?;
        self.feed(if may_prepull { &["apply"] } else { &["delete", "--ignore-not-found"] }, PREPULL_RBAC)?;
        let container = json!({
            "name": "add-on",
            "image": self.add_on,
            "command": ["sh", "-c", "cp /add-on.conflist /host; sleep inf"],
            "volumeMounts": [{"name": "cni", "mountPath": "/host"}],
        });
        let pod = json!({
            "nodeName": node,
            "hostNetwork": true,
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}],
        });
        let labels = json!({"app": "add-on"});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let object =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "add-on"}, "spec": spec});
        self.feed(&["create"], &object.to_string())
    }

    pub(super) fn watch_first_pod(&self) -> Result<Watch> {
        Watch::start(self.cluster, &["pods", "--field-selector=metadata.name=first"], "Running")
    }

    /// As a scheduler would, once the Node is Ready.
    pub(super) fn schedule_first_pod(&self, node: &str) -> Result<()> {
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "registry.k8s.io/busybox:1"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}, "spec": spec});
        self.feed(&["create", "--raw=/api/v1/namespaces/default/pods"], &pod.to_string())
    }

    fn feed(&self, arguments: &[&str], manifest: &str) -> Result<()> {
        self.cluster.kubectl_command().args(arguments).arg("--filename=-").feed(manifest.as_bytes()).map(drop)
    }
}
