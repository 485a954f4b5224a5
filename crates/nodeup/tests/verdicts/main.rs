//! Compares the verdicts of `nodeup validate` with those of the real programs, each run in a testbed node.
#![cfg(target_os = "linux")]
#![cfg(test)]

#[path = "../../../render/tests/checks/case.rs"]
mod case;
mod comparison;
mod containerd;
mod kubelet;
mod kubelet_pods;
mod kubelet_process;
mod kubelet_seeded;
mod quoting;
mod systemd;
#[path = "../../../render/tests/checks/whole.rs"]
mod whole;

use nodeup_plan::{Content, Entry, Plan};
use nodeup_testbed::{Cluster, ClusterOptions, Node, NodeOptions};

fn boot() -> (Cluster, Node) {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    (cluster, node)
}

/// Returns the text of a file of the plan, even if the config has errors.
fn text_of(plan: &Plan, path: &str) -> String {
    let Some(Entry::File(file)) = plan.layout().remove(path) else { panic!("the plan has no {path}") };
    match file.content {
        Content::Text(text) | Content::AwaitingDns { text, .. } => text,
        Content::Secret(secret) => String::from_utf8(secret.expose().to_vec()).unwrap(),
        other => panic!("{path} holds {other:?}"),
    }
}

/// Runs a script that may fail, and returns whether it succeeded and all that it printed.
fn attempt(node: &Node, script: &str) -> (bool, String) {
    let output = node.exec(&["bash", "-c", &format!("exec 2>&1\n{script}")]).unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}
