//! `status` and `reset`.

use nodeup_testbed::{Node, wait_for};
use serde_json::Value;

use crate::world::{TIMEOUT, World, agent_result};

fn status(node: &Node, flags: &str) -> Value {
    serde_json::from_str(&node.sh(&format!("nodeup status -o json {flags} || true")).unwrap()).unwrap()
}

fn has_marker(node: &Node) -> bool {
    node.sh("test -e /run/nodeup/done").is_ok()
}

/// A marker of success alone cannot tell these apart (<https://github.com/kubernetes-sigs/cluster-api/issues/6476>),
/// and the console must show the cause (<https://github.com/kubernetes/kops/issues/5703>).
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_status_tells_a_slow_run_from_a_failed_one_and_a_killed_one() {
    let world = World::bare();
    let node = &world.node;
    let missing = format!("runc: {{download: {{urls: ['https://files.test/missing'], sha256: '{}'}}}}", "1".repeat(64));
    for (layer, step) in [
        ("node: [", "load config"),
        ("cluster: {apiServer: 'api.test:6444'}\nwait: {timeout: 2s}", "find the cluster"),
        (&missing, "download runc"),
        ("files: [{path: /etc/passwd/a, content: x}]", "stage files"),
    ] {
        let ran = world.run(layer, &[]);
        let written: Value = serde_json::from_str(&node.read("/run/nodeup/status.json").unwrap()).unwrap();
        assert_eq!([&written["state"], &written["step"]], ["failed", step], "{}", ran.log);
        assert!(written["error"] == ran.report["error"] && ran.log.contains("`nodeup doctor`") && !has_marker(node));
    }

    let slow = "hooks: [{name: slow, before: [kubelet.service], manifest: \"Type=oneshot\\n\
                ExecStart=/bin/sh -c 'until test -e /run/go; do sleep 0.1; done'\"}]";
    world.configure(slow);
    let start = || {
        node.sh("systemctl stop nodeup || true; nodeup install --conf /run/node.yaml").unwrap();
        wait_for("the step", TIMEOUT, || node.sh("systemctl show -P StatusText nodeup | grep 'start units'")).unwrap();
        assert_eq!(status(node, "")["result"], "running");
    };
    start();
    assert!(node.sh("nodeup status --wait --timeout 200ms").is_err());
    for (signal, words) in [("TERM", "told to stop"), ("KILL", "was killed")] {
        node.sh(&format!("systemctl kill --signal {signal} nodeup")).unwrap();
        let ended = status(node, "--wait");
        assert!(ended["state"] == "failed" && ended["error"].as_str().unwrap().contains(words), "{ended}");
        assert!(ended["step"] == "start units" && !has_marker(node));
        start();
    }

    node.sh("touch /run/go").unwrap();
    let done = status(node, "--wait");
    assert!(done["state"] == "done" && done["generation"]["verified"] == true && has_marker(node), "{done}");
    assert!(done["steps"].as_array().unwrap().iter().any(|step| step["name"] == "verify"));
    let date = "date +%s -d \"$(openssl x509 -in /var/lib/kubelet/pki/kubelet-client-current.pem -noout -enddate | cut -d= -f2)\"";
    let expiry = format!("seconds{{path=\"/etc/kubernetes/kubelet.conf\"}} {}", node.sh(date).unwrap());
    assert!(node.sh("nodeup status -o prometheus").unwrap().contains(&expiry));
    node.sh("systemctl stop kubelet; nodeup status | grep 'a run would start kubelet.service'").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_reset_stops_the_pods_keeps_what_is_mounted_and_holds_until_someone_applies() {
    let world = World::bare();
    let node = &world.node;
    world.configure("");
    node.sh("cp /run/node.yaml /etc/node.yaml; nodeup install --conf /etc/node.yaml; nodeup status --wait").unwrap();
    world.cluster.wait_ready(node).unwrap();
    world.cluster.run_pod(node, "app", "images.test/pause:1").unwrap();
    let volume = "/var/lib/kubelet/pods/gone/volumes/data";
    node.sh(&format!("mkdir -p /srv/data {volume}; echo precious >/srv/data/file; mount --bind /srv/data {volume}"))
        .unwrap();

    let declined = node.sh("echo no | script -qec 'nodeup reset' /dev/null || true").unwrap();
    assert!(declined.contains("Type yes") && node.sh("systemctl is-active kubelet").is_ok(), "{declined}");

    // A volume that is in use cannot be unmounted, and then nothing is deleted through it.
    node.sh(&format!("systemd-run --unit user --property Type=exec --working-directory {volume} sleep 1d")).unwrap();
    let refused = node.exec(&["nodeup", "reset", "--yes"]).unwrap();
    assert!(
        refused.status.code() == Some(1) && String::from_utf8_lossy(&refused.stderr).contains(volume),
        "{refused:?}"
    );
    node.sh("systemctl stop user; nodeup reset --yes").unwrap();

    assert_eq!(node.read("/srv/data/file").unwrap(), "precious\n");
    let left = "set +e; cat /proc/[0-9]*/comm 2>/dev/null | grep -E 'kubelet|containerd|pause'; \
                grep -E 'kubelet/|containerd/|cni' /proc/mounts; ls -A /var/lib/kubelet; \
                ls -d /etc/kubernetes /usr/local/bin/kubelet /etc/containerd/{config.toml,certs.d} 2>/dev/null; true";
    assert_eq!(node.sh(left).unwrap(), "");
    node.reboot().unwrap();
    assert_eq!((agent_result(node).as_str(), node.sh(left).unwrap().as_str()), ("0", ""));

    world.cluster.kubectl(&["delete", "node/node1"]).unwrap();
    world.apply("node: {name: renamed}");
    assert_eq!(world.get("node/renamed", "{.metadata.name}"), "renamed");
}
