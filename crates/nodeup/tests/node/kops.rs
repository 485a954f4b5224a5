//! A kOps cluster in the testbed: its documents, its controller, and machines to run nodeup on.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_testbed::clouds::{Cloud, Machine, MockCloud};
pub(crate) use nodeup_testbed::kops::node_config;
use nodeup_testbed::kops::{CLUSTER_NAME, CONTROLLER_HOST, CONTROLLER_PORT, Controller};
use nodeup_testbed::{Balancer, Cluster, DiskFile, Node, NodeOptions, wait_for};
use nodeup_types::Sha256Digest;
use serde_json::{Value, json};

use crate::world::{NODEUP, RunResult, TIMEOUT};

pub(crate) const AGENT: &str = "/opt/kops/bin/nodeup";
pub(crate) const AGENT_UNIT: &str = "kops-configuration.service";
pub(crate) const BOOT_CONFIG: &str = "/opt/kops/conf/kube_env.yaml";
pub(crate) const WORKER: &str = "worker-1";

pub(crate) fn hash(config: &Value) -> String {
    STANDARD.encode(Sha256Digest::of(config.to_string()).as_bytes())
}

/// The cloud and the controller of one worker, which is pinned to `config`.
pub(crate) struct Pool {
    pub(crate) cloud: Arc<MockCloud>,
    pub(crate) controller: Controller,
    pub(crate) boot_config: Value,
}

impl Pool {
    pub(crate) fn new(cluster: &Cluster, cloud: Cloud, config: &Value) -> Self {
        let mock = Arc::new(MockCloud::in_cluster(cluster, cloud, Machine::example(cloud)).unwrap());
        let controller = cluster.start_controller(cloud, mock.clone()).unwrap();
        controller.change(|settings| settings.config = Some(config.to_string()));
        let boot_config = json!({
            "APIServerIPs": [Balancer::ADDRESS],
            "CloudProvider": cloud.to_string(),
            "ClusterName": CLUSTER_NAME,
            "ConfigServer": {
                "CACertificates": cluster.ca_pem(),
                "servers": [format!("https://{CONTROLLER_HOST}:{CONTROLLER_PORT}/")],
            },
            "InstanceGroupName": "nodes",
            "InstanceGroupRole": "Node",
            "NodeupConfigHash": hash(config),
        });
        Self { cloud: mock, controller, boot_config }
    }

    /// Boots a machine that can reach its mock cloud, and has none of kOps' files.
    pub(crate) fn machine(&self) -> NodeOptions {
        let variables = self.cloud.environment().into_iter().map(|(name, value)| format!("{name}={value}\n"));
        let files = vec![
            DiskFile::new("/etc/environment", variables.collect::<String>(), 0o644),
            DiskFile::new("/etc/kubernetes/kops/pki/machine/private.pem", self.cloud.machine_key(), 0o600),
        ];
        NodeOptions { files, ..NodeOptions::named(WORKER) }
    }

    /// Boots a machine with the agent and its boot config. The agent has not run yet.
    pub(crate) fn boot(&self, cluster: &Cluster) -> Node {
        let mut options = self.machine();
        options.files.extend(agent_files(&self.boot_config));
        cluster.boot(options).unwrap()
    }

    /// The controller's calls since this was last asked, each in the form `config 200` or `certificates 409`.
    pub(crate) fn calls(&self) -> Vec<String> {
        let kind = |is_for_config| if is_for_config { "config" } else { "certificates" };
        let calls = self.controller.take_calls();
        calls.iter().map(|call| format!("{} {}", kind(call.is_for_config), call.status)).collect()
    }
}

pub(crate) fn agent_files(boot_config: &Value) -> [DiskFile; 2] {
    [DiskFile::new(AGENT, Path::new(NODEUP), 0o755), DiskFile::new(BOOT_CONFIG, boot_config.to_string(), 0o644)]
}

/// Runs the agent once, with the variables that the unit would have. `wrapper` is a command to run it under.
pub(crate) fn run_under(node: &Node, wrapper: &str, flags: &str) -> RunResult {
    let script = format!(
        "set -a; . /etc/environment; exec {wrapper} {AGENT} --conf={BOOT_CONFIG} --retries=0 --output=json {flags}"
    );
    let output = node.exec(&["sh", "-c", &script]).unwrap();
    let (stdout, log) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(!(stdout.clone() + &log).contains("PRIVATE KEY"), "a key is in the output");
    let report = serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error}:\n{stdout}{log}"));
    RunResult { status: output.status.code().unwrap(), report, log }
}

pub(crate) fn run(node: &Node, flags: &str) -> RunResult {
    run_under(node, "", flags)
}

#[track_caller]
pub(crate) fn apply(node: &Node, flags: &str) -> RunResult {
    let ran = run(node, flags);
    assert_eq!(ran.status, 0, "{}", ran.log);
    ran
}

#[track_caller]
pub(crate) fn assert_idempotent(node: &Node) {
    let (before, ran) = (disk(node), apply(node, ""));
    assert_eq!(ran.report["result"], "unchanged", "{}", ran.log);
    assert_eq!(disk(node), before);
}

/// Waits until the unit has succeeded in this boot, and returns what it has logged in it.
#[track_caller]
pub(crate) fn agent_log(node: &Node) -> String {
    let log = || node.sh(&format!("journalctl --sync; journalctl --boot --all --output=cat --unit {AGENT_UNIT}"));
    let has_ended = wait_for("the agent to succeed", TIMEOUT, || {
        let shown = node.sh(&format!("systemctl show {AGENT_UNIT} -p ExecMainCode -p SubState"))?;
        ensure!(shown.contains("ExecMainCode=1") && shown.contains("SubState=dead"), "{shown}");
        Ok(())
    });
    has_ended.unwrap_or_else(|error| panic!("{error:#}\n{}", log().unwrap()));
    log().unwrap()
}

/// Every file where nodeup writes on a kOps node, with its inode and change time.
pub(crate) fn disk(node: &Node) -> String {
    let places = "/etc/containerd /etc/hosts /etc/kubernetes /etc/sys* /opt /srv /usr/bin/containerd* /usr/local \
                  /usr/lib/systemd/system /var/lib/kubelet/kube*";
    node.sh(&format!("find $(ls -d {places} 2>/dev/null) ! -type d -printf '%p %i %C@\\n' | sort")).unwrap()
}

/// The running containers whose names match a pattern, each with its process ID.
pub(crate) fn containers(node: &Node, pattern: &str) -> String {
    let filter = format!(r#"'labels."io.kubernetes.container.name"~="{pattern}"'"#);
    node.sh(&format!(
        "for id in $(ctr -n k8s.io containers list -q {filter}); do \
           ctr -n k8s.io tasks list | awk -v id=$id '$1 == id && $3 == \"RUNNING\" {{print $1, $2}}'; done | sort"
    ))
    .unwrap()
}
