//! Bare machines, and the configs that make a cluster of them.

use std::path::Path;

use anyhow::ensure;
use nodeup_testbed::program::Run;
use nodeup_testbed::{
    Cluster, DiskFile, ETCD_TAG, IGNORED_PREFLIGHT_ERRORS, KUBE_PROXY_CONFIGURATION, Node, NodeOptions, wait_for,
};
use serde_json::{Value, json};

use crate::world::{NODEUP, RunResult, TIMEOUT, layers};

pub(super) const OLD: &str = "1.33.4";
pub(super) const NEW: &str = "1.34.3";
pub(super) const TOKEN: &str = "abcdef.0123456789abcdef";
pub(super) const INIT: &str = "controlPlane: {init: true}";
pub(super) const SCHEDULER: &str = "/etc/kubernetes/manifests/kube-scheduler.yaml";
pub(super) const SERVICE: &str = "10.96.0.80";

pub(super) struct Site {
    pub(super) cluster: Cluster,
}

impl Site {
    pub(super) fn new(versions: &[&str]) -> Self {
        Self { cluster: Cluster::start_for_kubeadm(versions).unwrap() }
    }

    /// It has no CA, and no keys.
    pub(super) fn base(&self, version: &str) -> String {
        let server = self.cluster.api_server();
        format!(
            "apiVersion: nodeup/v1\nkind: NodeConfig\ncluster: {{apiServer: '{server}', bootstrapToken: {TOKEN}}}\n\
             kubelet: {{version: {version}}}\nwait: {{timeout: 4m}}"
        )
    }

    pub(super) fn worker(&self, version: &str) -> String {
        layers(&[&self.base(version), &format!("cluster: {{caHash: '{}'}}", self.cluster.ca_hash())])
    }

    pub(super) fn without_keys(&self, version: &str) -> String {
        let section = format!(
            "controlPlane:\n  ignorePreflightErrors: {}\n  kubeProxyConfiguration: {KUBE_PROXY_CONFIGURATION}\n  \
             clusterConfiguration: {{dns: {{disabled: true}}, etcd: {{local: {{imageTag: '{ETCD_TAG}'}}}}}}",
            json!(IGNORED_PREFLIGHT_ERRORS)
        );
        layers(&[&self.base(version), &section])
    }

    pub(super) fn control_plane(&self, version: &str) -> String {
        let files: Value = self.cluster.ca_files().into_iter().collect();
        layers(&[&self.without_keys(version), &json!({"controlPlane": {"caFiles": files}}).to_string()])
    }

    pub(super) fn boot(&self, name: &str) -> Node {
        let files = vec![DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755)];
        self.cluster.boot(NodeOptions { files, ..NodeOptions::named(name) }).unwrap()
    }

    pub(super) fn get(&self, arguments: &str) -> String {
        let arguments = Vec::from_iter(["get"].into_iter().chain(arguments.split(' ')));
        wait_for("kubectl", TIMEOUT, || self.cluster.kubectl(&arguments)).unwrap()
    }

    /// A Deployment that the scheduler places, behind a Service, and a budget that keeps one of its pods.
    pub(super) fn serve(&self, replicas: u32, client: &Node) {
        let serve = "mkdir /www; echo hello >/www/index.html; httpd -p 8080 -h /www; trap 'sleep 5; exit' TERM; sleep inf & wait";
        let labels = json!({"app": "web"});
        let container = json!({
            "name": "web",
            "image": "registry.k8s.io/busybox:1",
            "command": ["/bin/sh", "-c", serve],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        });
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
        let items = [
            object(
                "apps/v1",
                "Deployment",
                json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}),
            ),
            object(
                "v1",
                "Service",
                json!({"clusterIP": SERVICE, "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}),
            ),
            object("policy/v1", "PodDisruptionBudget", json!({"minAvailable": 1, "selector": {"matchLabels": labels}})),
        ];
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        self.cluster.kubectl_command().args(["apply", "--filename=-"]).feed(list.as_bytes()).unwrap();
        wait_for("the Service to answer", TIMEOUT, || {
            ensure!(client.sh(&format!("curl -sS -m 2 http://{SERVICE}/"))? == "hello\n");
            Ok(())
        })
        .unwrap();
    }
}

/// Runs nodeup. A run that is killed has the status 137, and no report.
pub(super) fn run(node: &Node, config: &[&str], flags: &str) -> RunResult {
    node.write("/run/node.yaml", layers(config), 0o600).unwrap();
    nodeup(node, &format!("--conf /run/node.yaml {flags}"))
}

pub(super) fn nodeup(node: &Node, arguments: &str) -> RunResult {
    let output = node.exec(&["sh", "-c", &format!("nodeup {arguments} --output json; exit $?")]).unwrap();
    let (stdout, log) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    for secret in [&TOKEN[7..], "PRIVATE KEY"] {
        assert!(!stdout.contains(secret) && !log.contains(secret), "a secret is in the output:\n{stdout}{log}");
    }
    RunResult { status: output.status.code().unwrap(), report: serde_json::from_str(&stdout).unwrap_or_default(), log }
}

#[track_caller]
pub(super) fn apply(node: &Node, config: &[&str]) -> RunResult {
    let ran = run(node, config, "");
    assert_eq!(ran.status, 0, "{}", ran.log);
    ran
}

#[track_caller]
pub(super) fn assert_idle(node: &Node, config: &[&str]) {
    let (before, again) = (containers(node), apply(node, config));
    assert_eq!(again.report["result"], "unchanged", "{}", again.log);
    assert_eq!(containers(node), before);
}

/// kubeadm's steps and the other effects of a run, by name.
pub(super) fn steps(ran: &RunResult) -> Vec<&str> {
    let effects = ran.report["effects"].as_array().into_iter().flatten();
    let mut names = Vec::from_iter(effects.filter_map(|effect| effect["step"].as_str().or(effect["action"].as_str())));
    names.sort_by_key(|name| !["take-slot", "drain"].contains(name));
    names
}

/// The process IDs of the API server and of etcd.
pub(super) fn containers(node: &Node) -> String {
    node.sh("grep -lx -e kube-apiserver -e etcd /proc/[0-9]*/comm || true").unwrap()
}

/// The names of etcd's voting members, as this node's own has them.
pub(super) fn members(node: &Node) -> Vec<String> {
    let tls = "--cacert etcd/ca.crt --cert apiserver-etcd-client.crt --key apiserver-etcd-client.key";
    let script =
        format!("cd /etc/kubernetes/pki; curl -sS {tls} -d {{}} https://127.0.0.1:2379/v3/cluster/member/list");
    let list: Value = serde_json::from_str(&node.sh(&script).unwrap()).unwrap();
    let members = list["members"].as_array().unwrap().iter();
    let name = |member: &Value| {
        if member["isLearner"] == true { "a learner" } else { member["name"].as_str().unwrap() }.to_owned()
    };
    let mut names = Vec::from_iter(members.map(name));
    names.sort();
    names
}
