//! Three control planes and two workers go to a new minor version while a client keeps asking.

use std::thread;

use nodeup_testbed::Node;

use super::site::{INIT, NEW, OLD, SERVICE, Site, apply, assert_idle, members, nodeup, run, steps};
use crate::world::{RunResult, is_slow_lane, layers};

/// Each second it asks the API and the Service, and notes the outcome. As a client would, it tries three connections.
fn start_client(node: &Node) {
    let script = format!(
        "once() {{ curl -fsSk -m 5 -o /dev/null $1 || {{ date >&2; ! sleep 1; }}; }}
         ask() {{ once $1 || once $1 || once $1; echo $1 $?; }}
         while sleep 1; do
           ask https://api.test:6443/api/v1/namespaces/kube-public/configmaps/cluster-info; ask http://{SERVICE}/
         done >/run/answers 2>/run/errors"
    );
    node.write("/run/client.sh", script, 0o755).unwrap();
    node.sh("systemd-run sh /run/client.sh").unwrap();
}

fn at_once(runs: &[(&Node, String)]) -> Vec<RunResult> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(runs.iter().map(|(node, config)| scope.spawn(move || apply(node, &[config]))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_highly_available_cluster_upgrades_by_an_edit_of_its_version() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[OLD, NEW]);
    let [a, b, c, x, y] = ["a", "b", "c", "x", "y"].map(|name| site.boot(name));
    apply(&a, &[&site.control_plane(OLD), INIT]);
    // With `init` too, a node joins a cluster that is there.
    let joining = [(&b, site.control_plane(OLD)), (&c, layers(&[&site.control_plane(OLD), INIT]))];
    at_once(&joining);
    assert_eq!(members(&a), ["a", "b", "c"]);
    let user = serde_json::json!({"users": [{"user": {"token": site.cluster.rollout_token().unwrap()}}]});
    let kubeconfig =
        format!("{{clusters: [{{cluster: {{server: '{}'}}}}], users: {}}}", site.cluster.api_server(), user["users"]);
    let pool = serde_json::json!({"rollout": {"pool": "workers", "kubeconfig": kubeconfig, "drain": {}}}).to_string();
    let worker = |version| layers(&[&site.worker(version), &pool]);
    at_once(&[(&x, worker(OLD)), (&y, worker(OLD))]);
    site.serve(2, &x);
    start_client(&x);

    run(&x, &[&worker(NEW)], "").assert_fails(2, &["newer than the API server"]);
    run(&a, &[&site.control_plane(OLD), "kubeadm: {version: 1.35.0}"], "--dry-run")
        .assert_fails(2, &["skip a minor version"]);
    let predicted = run(&b, &[&site.control_plane(NEW)], "--dry-run");
    let ran = apply(&b, &[&site.control_plane(NEW)]);
    assert_eq!(steps(&ran), ["take-slot", "drain", "preflight", "snapshot", "upgrade-cluster"]);
    assert_eq!(steps(&predicted), steps(&ran));
    // Whichever API server the balancer picks.
    for _ in 0..3 {
        assert_ne!(run(&x, &[&worker(NEW)], "").status, 0);
    }
    for ran in at_once(&[(&a, site.control_plane(NEW)), (&c, site.control_plane(NEW))]) {
        assert_eq!(steps(&ran).last(), Some(&"upgrade-node"), "{}", ran.log);
    }
    at_once(&[(&x, worker(NEW)), (&y, worker(NEW))]);

    let (answers, errors) = (x.read("/run/answers").unwrap(), x.read("/run/errors").unwrap());
    eprintln!("{} requests\n{errors}", answers.lines().count());
    assert_eq!(site.get("nodes -o=jsonpath={.items[*].status.nodeInfo.kubeletVersion}").matches(NEW).count(), 5);
    assert!(!site.get("pods,configmaps -A -o=jsonpath={..image}{..ClusterConfiguration}").contains(OLD));
    assert_idle(&a, &[&site.control_plane(NEW)]);
    run(&a, &[&site.control_plane(OLD)], "--dry-run").assert_fails(2, &["cannot go back"]);

    // With a member down, no other control plane changes or leaves.
    c.sh("systemctl stop kubelet; kill -KILL $(grep -lx -e etcd -e kube-apiserver /proc/[0-9]*/comm | cut -d/ -f3)")
        .unwrap();
    let flag = "controlPlane: {clusterConfiguration: {scheduler: {extraArgs: [{name: v, value: 2}]}}}";
    run(&a, &[&site.control_plane(NEW), flag], "").assert_fails(1, &["the member c ", "is not healthy"]);
    nodeup(&a, "reset --drain --yes").assert_fails(1, &["no quorum"]);
    apply(&c, &[&site.control_plane(NEW)]);
    nodeup(&c, "reset --yes").assert_fails(1, &["add --drain"]);
    let left = nodeup(&c, "reset --drain --yes");
    assert_eq!(steps(&left), ["drain", "leave-etcd", "stop-pods", "delete-node"], "{}", left.log);
    assert_eq!(members(&a), ["a", "b"]);
    apply(&c, &[&site.control_plane(NEW)]);
    assert_eq!(members(&a), ["a", "b", "c"]);

    let has_failed = answers.lines().any(|line| !line.ends_with(" 0"));
    assert!(answers.lines().count() > 60 && !has_failed, "{errors}{}", site.get("events -A"));
}
