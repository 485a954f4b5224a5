//! A pool that rolls changes out, and its operator.

use std::path::Path;

use anyhow::ensure;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, DiskFile, Node, NodeOptions, wait_for};
use serde_json::{Value, json};

use crate::world::{NODEUP, TIMEOUT, World, cluster, layers, minimal, mirror};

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

/// Waits until the nodes' results are these, in any order, and returns the view with the nodes in that order.
#[track_caller]
pub(crate) fn wait_until(
    cluster: &Cluster,
    results: [&str; 3],
    is_meant: impl Fn(&Value) -> bool,
) -> (Value, [usize; 3]) {
    wait_for(&format!("{results:?}"), 2 * TIMEOUT, || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let view = view(cluster);
        let mut left = vec![0, 1, 2];
        let mut find =
            |result| Some(left.remove(left.iter().position(|&index| view["nodes"][index]["result"] == result)?));
        let found = results.map(&mut find);
        ensure!(found.iter().all(Option::is_some) && is_meant(&view), "{view}");
        Ok((view, found.map(Option::unwrap)))
    })
    .unwrap()
}

/// A DaemonSet whose pods are Ready while their node has no /etc/poison.
pub(crate) fn run_daemon_set(cluster: &Cluster, nodes: &[&str]) {
    for node in nodes {
        let probe = json!({"exec": {"command": ["sh", "-c", "test ! -e /host/poison"]}, "periodSeconds": 1, "failureThreshold": 1});
        let mounts = json!([{"name": "etc", "mountPath": "/host"}]);
        let container =
            json!({"name": "main", "image": "images.test/busybox:1", "readinessProbe": probe, "volumeMounts": mounts});
        // No scheduler runs, so each node has a DaemonSet that names it.
        let pod = json!({"nodeName": node, "containers": [container], "volumes": [{"name": "etc", "hostPath": {"path": "/etc"}}]});
        let spec = json!({"selector": {"matchLabels": {"on": node}}, "template": {"metadata": {"labels": {"on": node}}, "spec": pod}});
        create(
            cluster,
            &json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": node}, "spec": spec})
                .to_string(),
        );
    }
    for node in nodes {
        cluster.kubectl(&["rollout", "status", &format!("daemonset/{node}"), "--timeout=120s"]).unwrap();
    }
}

/// Three nodes of the pool `web`, which follow one URL.
pub(crate) struct Trio {
    pub(crate) nodes: [Node; 3],
    pub(crate) cluster: Cluster,
    base: String,
}

impl Trio {
    /// `keys` are further ones of `rollout`.
    pub(crate) fn start(keys: &str) -> Self {
        let cluster = cluster();
        let (token, credential) =
            (cluster.create_token().unwrap(), kubeconfig(&cluster, &cluster.rollout_token().unwrap()));
        let rollout = format!("rollout: {{pool: web, every: 6s, kubeconfig: {{file: {KUBECONFIG}}}, {keys}}}");
        let base = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), &rollout]);
        let url = cluster.publish("node.yaml", base.clone());
        let nodes = ["node1", "node2", "node3"].map(|name| {
            let files = vec![
                DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755),
                DiskFile::new(KUBECONFIG, credential.clone(), 0o600),
            ];
            let node =
                cluster.boot(NodeOptions { files, wait_for_startup: false, ..NodeOptions::named(name) }).unwrap();
            node.wait_started().and_then(|()| node.sh(&format!("nodeup install --conf {url}"))).unwrap();
            node
        });
        nodes.iter().for_each(|node| _ = cluster.wait_ready(node).unwrap());
        Self { nodes, cluster, base }
    }

    pub(crate) fn publish(&self, layer: &str) {
        std::fs::write(self.cluster.dir().join("node.yaml"), layers(&[&self.base, layer])).unwrap();
        self.cluster.publish("node.yaml", layers(&[&self.base, layer]));
    }

    /// Runs `nodeup fleet wait` for the config that was last published, and gives its exit status and its output.
    pub(crate) fn follow(&self, timeout: &str) -> (i32, String) {
        let mut command = self.cluster.command(NODEUP);
        command.env("KUBECONFIG", self.cluster.dir().join("pki/admin.conf")).args([
            "fleet",
            "wait",
            "--timeout",
            timeout,
        ]);
        let output = command.arg("--conf").arg(self.cluster.dir().join("node.yaml")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
    }
}

impl World {
    /// The pool's marks, its holders and its canaries, and whether the node is cordoned, all as counts.
    pub(crate) fn tally(&self) -> [usize; 4] {
        let view = view(&self.cluster);
        let (pool, length) = (&view["pools"][0], |list: &Value| list.as_array().unwrap().len());
        let is_cordoned = view["nodes"][0]["cordoned"] == true;
        [
            pool["failed"].as_object().unwrap().len(),
            length(&pool["holders"]),
            length(&pool["soaking"]),
            is_cordoned.into(),
        ]
    }

    /// Starts a run, and kills it once the Node shows this result.
    pub(crate) fn kill_when(&self, result: &str, layer: &str) {
        self.configure(layer);
        self.node.sh("systemd-run --unit=killed --collect nodeup --conf /run/node.yaml").unwrap();
        wait_for(result, TIMEOUT, || {
            let shown = self.get("node/node1", "{.metadata.annotations.nodeup/result}");
            ensure!(shown == result, "{shown}: {}", self.node.journal("killed")?);
            Ok(())
        })
        .unwrap();
        self.node
            .sh("systemctl kill --signal KILL killed; while systemctl is-active -q killed; do sleep 0.1; done")
            .unwrap();
    }

    /// A bare node whose config puts it in the pool `web`, with these further keys of `rollout`.
    pub(crate) fn in_pool(keys: &str) -> Self {
        let mut world = Self::bare();
        let token = world.cluster.rollout_token().unwrap();
        world.node.write(KUBECONFIG, kubeconfig(&world.cluster, &token), 0o600).unwrap();
        world.base += &format!("\n---\nrollout: {{pool: web, kubeconfig: {{file: {KUBECONFIG}}}, {keys}}}");
        world
    }
}
