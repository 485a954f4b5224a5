//! Settings that the kubelet takes, but that keep every pod from running or leave little room for one.

use super::context::Rules;
use crate::kubelet::values::is_pseudo_filesystem;

/// runc needs six threads to start a container, and the sandbox's process counts too.
const MIN_PIDS: i64 = 7;
const LOW_PIDS: i64 = 32;
/// With no more open files than this, the kubelet cannot even open its own sockets.
const TOO_FEW_FILES: i64 = 20;
const LOW_FILES: i64 = 1024;
/// The unit is seconds. The kubelet gives a sandbox twice the timeout.
const TOO_SHORT_A_TIMEOUT: f64 = 0.01;
const SHORT_TIMEOUT: f64 = 5.0;
const CONTENT_TYPES: [&str; 4] =
    ["application/json", "application/vnd.kubernetes.protobuf", "application/yaml", "application/cbor"];

pub(super) fn limits(rules: &mut Rules<'_>) {
    let remedy = "write 1024 or more, or -1 for no limit";
    match rules.integer("podPidsLimit") {
        _ if rules.boolean("cgroupsPerQOS") == Some(false) => {}
        Some(1..MIN_PIDS) => {
            let cause = format!("no pod can start, since runc and the sandbox need at least {MIN_PIDS} threads");
            rules.refuse(&["podPidsLimit"], cause, remedy);
        }
        Some(MIN_PIDS..LOW_PIDS) => {
            rules.warn(&["podPidsLimit"], "few pods can start, since runc's own threads count too", remedy);
        }
        _ => {}
    }
    let remedy = "remove it, which gives 1000000";
    match rules.stated_integer("maxOpenFiles") {
        Some(0..=TOO_FEW_FILES) => {
            rules.refuse(&["maxOpenFiles"], "no pod can start, since the kubelet itself needs more files", remedy);
        }
        Some(files) if (0..LOW_FILES).contains(&files) => {
            rules.warn(&["maxOpenFiles"], "the kubelet exits or stalls when its pods need more files", remedy);
        }
        _ => {}
    }
    if rules.stated_integer("maxPods") == Some(0) {
        rules.refuse(&["maxPods"], "no pod can start, since in a flag 0 is not the default", "write 110, or remove it");
    }
    if rules.stated_integer("registryBurst") == Some(0) && rules.integer("registryPullQPS") != Some(0) {
        let cause = "no pod can pull its image, since in a flag 0 is not the default";
        rules.refuse(&["registryBurst"], cause, "remove it; a rate of 0 is what lifts the limit");
    }
}

pub(super) fn runtime(rules: &mut Rules<'_>) {
    let (path, remedy) = ("runtimeRequestTimeout", "write 2m or more");
    match rules.seconds(path) {
        Some(timeout) if timeout <= TOO_SHORT_A_TIMEOUT => {
            rules.refuse(&[path], "no pod can start, since containerd takes longer to make a sandbox", remedy);
        }
        Some(timeout) if timeout < SHORT_TIMEOUT => {
            rules.warn(&[path], "on a busy node, containerd takes longer than this to start a pod", remedy);
        }
        _ => {}
    }
    if rules.boolean("cgroupsPerQOS") == Some(false) && rules.has_systemd_cgroups {
        let cause = "no pod can start, since with the systemd driver runc needs the pod's cgroup";
        rules.refuse(&["cgroupsPerQOS"], cause, "remove it, or set `cgroupDriver: cgroupfs`");
    }
    if rules.release >= (1, 30) && rules.text("podLogsDir").is_some_and(is_pseudo_filesystem) {
        rules.refuse(
            &["podLogsDir"],
            "the kubelet exits, since it cannot make a directory there",
            "write /var/log/pods",
        );
    }
}

/// A node under pressure is tainted, and evicts its pods.
pub(super) fn pressure(rules: &mut Rules<'_>) {
    for field in ["evictionHard", "evictionSoft"] {
        for (_, threshold) in rules.entries(field) {
            // Only that exact text turns a threshold off.
            let share = threshold.text().filter(|text| *text != "100%").and_then(|text| text.strip_suffix('%'));
            let remedy = "write the share that has to stay free, such as 10%";
            match share.and_then(|share| share.parse::<f64>().ok()) {
                Some(100.0) => {
                    let cause = "no pod can run, since the node is under pressure whenever any of this is in use";
                    rules.problems.error(&threshold.origin, cause, remedy);
                }
                Some(share) if share > 50.0 && share < 100.0 => {
                    let cause = format!("the kubelet evicts pods, or exits, once {:.1}% is in use", 100.0 - share);
                    rules.problems.warn(&threshold.origin, cause, remedy);
                }
                _ => {}
            }
        }
    }
}

pub(super) fn reachability(rules: &mut Rules<'_>) {
    if rules.text("contentType").is_some_and(|media_type| !CONTENT_TYPES.contains(&media_type)) {
        let cause = "no pod can start, since the kubelet cannot write to the API server in this format";
        rules.refuse_or_warn_if_newer("contentType", cause, &format!("write {}, or remove it", CONTENT_TYPES[0]));
    }
    if rules.boolean("registerNode") == Some(false) {
        let cause = "the cluster gives this node no pods until something else creates its Node";
        rules.warn(&["registerNode"], cause, "remove it, unless the node is to run static pods only");
    }
    if rules.boolean("enableServer") == Some(false) {
        let cause = "pods will run, but their logs, exec and metrics cannot be reached";
        rules.warn(&["enableServer"], cause, "remove it, unless that is meant");
    }
}
