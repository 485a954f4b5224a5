//! A cluster, a config that joins it, and a node to run nodeup on.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, ClusterOptions, DiskFile, Node, NodeOptions, scaled, sha256_file, wait_for};
use serde_json::Value;

pub(crate) const NODEUP: &str = match option_env!("NODEUP_BINARY") {
    Some(released) => released,
    None => env!("CARGO_BIN_EXE_nodeup"),
};
pub(crate) const CONTAINERD: &str = "containerd.service";
pub(crate) const KUBELET: &str = "kubelet.service";
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

/// A dry run does not look at a bare machine, so it has to be told where that differs from the default.
pub(crate) const BARE_FACTS: &str = "/etc/facts.yaml";

pub(crate) fn is_slow_lane() -> bool {
    std::env::var_os("NODEUP_SLOW").is_some()
}

pub(crate) fn cluster() -> Cluster {
    Cluster::start(ClusterOptions::default()).unwrap()
}

/// The keys of the smallest config, and no others.
pub(crate) fn minimal(cluster: &Cluster, token: &str) -> String {
    let (server, hash, version) = (cluster.api_server(), cluster.ca_hash(), &cluster.prerequisites().kubelet.version);
    format!(
        "apiVersion: nodeup/v1\nkind: NodeConfig\n\
         cluster:\n  apiServer: {server}\n  caHash: {hash}\n  bootstrapToken: {token}\n\
         kubelet:\n  version: {version}\n"
    )
}

/// A layer that takes images.test, the sandbox image included, from a path of the registry.
pub(crate) fn mirror(cluster: &Cluster, path: &str) -> String {
    let registry = cluster.registry_url();
    format!(
        "containerd:\n  sandboxImage: images.test/pause:1\n  \
         registryMirrors: {{images.test: ['{registry}/v2/{path}']}}\n"
    )
}

pub(crate) fn layers(layers: &[&str]) -> String {
    layers.join("\n---\n")
}

/// Runs `nodeup userdata` here, with the agent on the cluster's file server. `config` is its standard input.
pub(crate) fn user_data(cluster: &Cluster, config: &str, arguments: &[&str]) -> String {
    let url = cluster.publish("nodeup", Path::new(NODEUP));
    let mut command = Command::new(NODEUP);
    command.args(["userdata", "--agent-url", "https://files.test/missing", "--agent-url", &url]);
    command.args(["--agent-sha256", &sha256_file(Path::new(NODEUP)).unwrap()]);
    command.args(arguments).feed(config.as_bytes()).unwrap()
}

/// Waits until the agent's unit has run once in this boot, and returns its result.
pub(crate) fn agent_result(node: &Node) -> String {
    wait_for("nodeup.service to end", TIMEOUT, || {
        let shown = node.sh("systemctl show nodeup -p ExecMainCode -p SubState -p ExecMainStatus")?;
        ensure!(shown.contains("ExecMainCode=1") && !shown.contains("SubState=start"), "{shown}");
        Ok(shown.lines().find_map(|line| line.strip_prefix("ExecMainStatus=")).unwrap().to_owned())
    })
    .unwrap()
}

/// Runs the agent by this command, and kills it as it starts a unit.
#[track_caller]
pub(crate) fn kill_at_start_of(node: &Node, unit: &str, command: &str) {
    let killer = "[Service]\nExecStartPre=-sh -c 'kill -KILL $$(cat /run/agent.pid); rm /run/agent.pid'\n";
    node.write(&format!("/run/systemd/system/{unit}.d/kill.conf"), killer, 0o644).unwrap();
    let script = format!("systemctl daemon-reload; echo $$ >/run/agent.pid; exec {command}");
    assert!(!node.exec(&["sh", "-c", &script]).unwrap().status.success());
}

/// Every path beneath the directories that nodeup writes to, with its inode and change time.
pub(crate) fn disk(node: &Node) -> String {
    let places = "/etc /opt /usr/local $(ls /var/lib/kubelet/config.yaml)";
    node.sh(&format!("find {places} ! -type d -printf '%p %i %C@\\n' -o -printf '%p\\n' | sort")).unwrap()
}

pub(crate) struct World {
    pub(crate) node: Node,
    pub(crate) cluster: Cluster,
    pub(crate) token: String,
    pub(crate) base: String,
}

/// What one run of nodeup printed.
#[derive(Debug)]
pub(crate) struct RunResult {
    pub(crate) status: i32,
    pub(crate) report: Value,
    pub(crate) log: String,
}

impl RunResult {
    /// The report's units, each as `ACTION UNIT`.
    pub(crate) fn units(&self) -> Vec<String> {
        let text = |unit: &Value| format!("{} {}", unit["action"].as_str().unwrap(), unit["name"].as_str().unwrap());
        let mut units: Vec<String> = self.report["units"].as_array().unwrap().iter().map(text).collect();
        units.sort();
        units
    }

    pub(crate) fn warns(&self, words: &str) -> bool {
        self.report["warnings"].to_string().contains(words)
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, &self.report["result"]), (status, &"failed".into()), "{}", self.log);
        for word in words {
            assert!(self.report["error"].as_str().unwrap().contains(word), "no {word:?} in: {}", self.log);
        }
    }
}

impl World {
    /// A node that has the binary and has not run it.
    pub(crate) fn bare() -> Self {
        let cluster = cluster();
        let token = cluster.create_token().unwrap();
        let files = vec![
            DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755),
            DiskFile::new(BARE_FACTS, "systemdNetworkd: false", 0o644),
        ];
        let node = cluster.boot(NodeOptions { files, ..NodeOptions::default() }).unwrap();
        let wait = format!("wait: {{timeout: {}s}}", scaled(Duration::from_secs(90)).unwrap().as_secs());
        let base = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), &wait]);
        Self { node, cluster, token, base }
    }

    pub(crate) fn joined(layer: &str) -> Self {
        let world = Self::bare();
        world.apply(layer);
        world.cluster.wait_ready(&world.node).unwrap();
        world
    }

    /// A joined node that runs the pod `app`.
    pub(crate) fn with_a_pod() -> Self {
        let world = Self::joined("");
        world.starts_a_pod("app");
        world
    }

    #[track_caller]
    pub(crate) fn starts_a_pod(&self, name: &str) {
        self.cluster.run_pod(&self.node, name, "images.test/pause:1").unwrap();
    }

    /// Applies a layer that has to fail with these words, and to be rolled back.
    #[track_caller]
    pub(crate) fn assert_rolls_back(&self, layer: &str, words: &[&str]) -> RunResult {
        let ran = self.run(layer, &[]);
        ran.assert_fails(1, words);
        assert!(ran.report["rolledBackTo"].is_number() && !ran.log.contains("failed too"), "{}", ran.log);
        ran
    }

    /// Puts the base config, with a layer over it, in /run/node.yaml.
    pub(crate) fn configure(&self, layer: &str) {
        self.node.write("/run/node.yaml", layers(&[&self.base, layer]), 0o600).unwrap();
    }

    pub(crate) fn run(&self, layer: &str, flags: &[&str]) -> RunResult {
        self.configure(layer);
        self.run_as_configured(flags)
    }

    pub(crate) fn run_as_configured(&self, flags: &[&str]) -> RunResult {
        let output =
            self.node.exec(&[&["nodeup", "--conf", "/run/node.yaml", "--output", "json"], flags].concat()).unwrap();
        let (stdout, log) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        assert!(!(stdout.clone() + &log).contains(&self.token[7..]), "the token is in the output:\n{stdout}{log}");
        let report = serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error}:\n{stdout}{log}"));
        RunResult { status: output.status.code().unwrap(), report, log }
    }

    #[track_caller]
    pub(crate) fn apply(&self, layer: &str) -> RunResult {
        let ran = self.run(layer, &[]);
        assert_eq!(ran.status, 0, "{}", ran.log);
        ran
    }

    /// Applies a layer, and checks that the dry run predicted exactly that, that of the `watched` units exactly
    /// those reported got a new invocation, and that a second run does nothing.
    #[track_caller]
    pub(crate) fn change(&self, layer: &str, watched: &[&str]) -> RunResult {
        let (before, disk_before) = (self.invocations(watched), disk(&self.node));
        let predicted = self.run(layer, &["--dry-run"]);
        assert_eq!(
            (self.invocations(watched), disk(&self.node)),
            (before.clone(), disk_before),
            "a dry run changed the node"
        );

        let ran = self.apply(layer);
        for field in ["changes", "units", "kernel", "effects"] {
            let sorted = |ran: &RunResult| {
                let mut entries: Vec<String> =
                    ran.report[field].as_array().into_iter().flatten().map(Value::to_string).collect();
                entries.sort();
                entries
            };
            assert_eq!(sorted(&predicted), sorted(&ran), "the dry run got `{field}` wrong:\n{}", predicted.log);
        }
        let after = self.invocations(watched);
        for unit in watched.iter().filter(|unit| !ran.units().contains(&format!("stop {unit}"))) {
            let is_reported = ran.units().iter().any(|line| line.ends_with(&format!("start {unit}")));
            assert_eq!(before[*unit] != after[*unit], is_reported, "{unit}:\n{}", ran.log);
        }
        self.assert_idempotent(layer, watched);
        ran
    }

    #[track_caller]
    pub(crate) fn assert_idempotent(&self, layer: &str, watched: &[&str]) {
        let own = || self.node.sh("find /var/lib/nodeup /var/cache/nodeup -printf '%p %i %C@\\n' | sort").unwrap();
        let look = || (self.invocations(watched), disk(&self.node), own(), self.cluster.file_server_log().len());
        let before = look();
        self.node.sh("cp /var/lib/nodeup/state.json /run/state.before").unwrap();
        let again = self.apply(layer);
        assert_eq!(again.report["result"], "unchanged", "{}", again.log);
        let noted = || self.node.sh("diff -U2 /run/state.before /var/lib/nodeup/state.json || true").unwrap();
        assert!(before == look(), "a second run wrote, fetched or restarted something:\n{}{}", again.log, noted());
    }

    pub(crate) fn invocations(&self, units: &[&str]) -> BTreeMap<String, String> {
        units.iter().map(|unit| (unit.to_string(), self.node.invocation_id(unit).unwrap_or_default())).collect()
    }

    pub(crate) fn get(&self, object: &str, path: &str) -> String {
        self.cluster.kubectl(&["get", object, "-o", &format!("jsonpath={path}")]).unwrap()
    }

    /// The process IDs of the pods' containers, which change if one is restarted.
    pub(crate) fn pod_processes(&self) -> String {
        self.node.sh("ctr -n k8s.io tasks list | awk '$3 == \"RUNNING\" {print $1, $2}' | sort").unwrap()
    }
}
