//! A pool that rolls changes out, and its operator.

use nodeup_testbed::Cluster;
use nodeup_testbed::program::Run;
use serde_json::{Value, json};

use crate::world::{NODEUP, World};

pub(crate) const KUBECONFIG: &str = "/etc/nodeup/rollout.kubeconfig";

pub(crate) fn kubeconfig(cluster: &Cluster, token: &str) -> String {
    let cluster = json!({"server": cluster.api_server()});
    json!({"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {"token": token}}]})
        .to_string()
}

pub(crate) fn create(cluster: &Cluster, manifest: &str) {
    cluster.kubectl_command().args(["apply", "--filename=-"]).feed(manifest.as_bytes()).unwrap();
}

pub(crate) fn allow_taints(cluster: &Cluster) {
    create(cluster, include_str!("../../../../deploy/rollout-rbac-nodes.yaml"));
}

pub(crate) fn give_slot_to_a_dead_node(cluster: &Cluster) {
    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: dead}, \
                 metadata: {name: web.dead, namespace: nodeup-system, labels: {nodeup/pool: web}}}";
    create(cluster, lease);
}

/// Runs `nodeup fleet` on the host, as an operator would at a workstation.
pub(crate) fn fleet(cluster: &Cluster, arguments: &str) -> String {
    let mut command = cluster.command(NODEUP);
    command.env("KUBECONFIG", cluster.dir().join("pki/admin.conf"));
    command.arg("fleet").args(arguments.split_whitespace()).text().unwrap()
}

pub(crate) fn view(cluster: &Cluster) -> Value {
    serde_json::from_str(&fleet(cluster, "-o json")).unwrap()
}

impl World {
    /// A bare node whose config puts it in the pool `web`, with these further keys of `rollout`.
    pub(crate) fn in_pool(keys: &str) -> Self {
        let mut world = Self::bare();
        let token = world.cluster.rollout_token().unwrap();
        world.node.write(KUBECONFIG, kubeconfig(&world.cluster, &token), 0o600).unwrap();
        world.base += &format!("\n---\nrollout: {{pool: web, kubeconfig: {{file: {KUBECONFIG}}}, {keys}}}");
        world
    }
}
