//! A node that is first a machine image, and then boots from user data.

use std::path::Path;

use anyhow::Result;
use nodeup_testbed::{DiskFile, Node, NodeOptions, wait_for};
use serde_json::Value;

use super::aws::{Aws, Part, node_config};
use crate::doctor::{Findings, doctor_after};
use crate::world::{NODEUP, TIMEOUT};

pub(super) const CONFIG_UNIT: &str = "nodeadm-config.service";
pub(super) const RUN_UNIT: &str = "nodeadm-run.service";
/// EKS gives containers a limit on open files that a node without `CAP_SYS_RESOURCE` may be unable to set.
pub(super) const LOWER_LIMIT: &str = "/etc/eks/nodeadm.d/limit.yaml";
const USE_MOCKS: &str = "set -a; . /etc/nodeup/env";

pub(super) struct Instance {
    pub(super) node: Node,
    pub(super) aws: Aws,
}

impl Instance {
    /// Debian with these files, on which nodeadm's units are installed and have not run.
    pub(super) fn build(aws: Aws, mut files: Vec<DiskFile>) -> Self {
        files.push(DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755));
        let limit =
            "{containerd: {baseRuntimeSpec: {process: {rlimits: [{type: RLIMIT_NOFILE, soft: 999, hard: 999}]}}}}";
        files.push(DiskFile::new(LOWER_LIMIT, node_config(limit).1, 0o644));
        let node = aws.cluster.boot(NodeOptions { files, ..NodeOptions::default() }).unwrap();
        node.sh(&format!("{}; nodeup install --nodeadm", aws.redirection())).unwrap();
        Self { node, aws }
    }

    /// Boots with this user data, in the metadata service and for cloud-init, and waits until the start-up has ended.
    pub(super) fn boot(&self, parts: &[Part]) {
        let seed = "/var/lib/cloud/seed/nocloud";
        self.node.write(&format!("{seed}/user-data"), self.aws.set_user_data(parts), 0o600).unwrap();
        self.node
            .sh(&format!("echo 'instance-id: i-1' >{seed}/meta-data; rm -f /etc/cloud/cloud-init.disabled"))
            .unwrap();
        self.node.reboot().unwrap();
    }

    /// Runs a script with the variables that lead to the mocks.
    pub(super) fn try_sh(&self, script: &str) -> Result<String> {
        self.node.sh(&format!("{USE_MOCKS}; {script}"))
    }

    #[track_caller]
    pub(super) fn sh(&self, script: &str) -> String {
        self.try_sh(script).unwrap()
    }

    /// What both units have logged in this boot.
    pub(super) fn log(&self) -> String {
        self.sh(&format!("journalctl --sync; journalctl --boot --all --output=cat -u {CONFIG_UNIT} -u {RUN_UNIT}"))
    }

    /// The exit status of a unit that has run.
    #[track_caller]
    pub(super) fn assert_exited(&self, unit: &str, status: u8) {
        let shown = self.sh(&format!("systemctl show {unit} --value -p ExecMainCode,ExecMainStatus"));
        assert_eq!(shown, format!("1\n{status}\n"), "{unit}:\n{}", self.log());
    }

    /// Returns the Node's name.
    #[track_caller]
    pub(super) fn assert_joined(&self) -> String {
        self.assert_exited(RUN_UNIT, 0);
        self.aws.cluster.wait_ready(&self.node).unwrap()
    }

    /// The command line of the second phase.
    pub(super) fn run_command(&self) -> String {
        self.sh(&format!("systemctl show -P ExecStart {RUN_UNIT} | cut -d';' -f2 | cut -d= -f2-")).trim().into()
    }

    pub(super) fn doctor(&self) -> Findings {
        doctor_after(USE_MOCKS, &self.node, "")
    }

    pub(super) fn status(&self) -> Value {
        serde_json::from_str(&self.sh("nodeup status --output json || true")).unwrap()
    }

    /// Checks that the running kubelet has both of the [edits](super::aws::edits).
    #[track_caller]
    pub(super) fn assert_runs_on_the_edits(&self) {
        wait_for("the read-only port", TIMEOUT, || self.node.sh("curl -fsS http://127.0.0.1:10255/healthz")).unwrap();
        assert_eq!(self.aws.node_fields(r"{.metadata.labels.example\.com/script}"), "ran");
    }
}
