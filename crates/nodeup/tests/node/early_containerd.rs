//! A new node starts containerd while the kubelet is still being downloaded, unless containerd has more to wait for.

use std::sync::{Arc, OnceLock};
use std::thread;

use nodeup_testbed::http::{Response, Server, download};
use nodeup_testbed::{Node, sha256_file, wait_for};

use crate::world::{CONTAINERD, TIMEOUT, World, layers};

const HOOK: &str = "hooks: [{name: first, before: [containerd.service], run: 'touch /run/first'}]";

/// A layer whose kubelet comes only once the cell is set. Until then its server answers with 503.
fn late_kubelet(world: &World) -> (String, Arc<OnceLock<()>>, Server) {
    let (kubelet, is_there) = (world.cluster.prerequisites().kubelet.path.clone(), Arc::new(OnceLock::new()));
    let (sha256, gate) = (sha256_file(&kubelet).unwrap(), is_there.clone());
    let server = Server::start(world.cluster.listen(5098).unwrap(), move |request| match gate.get() {
        Some(()) => download(request, kubelet.clone().into()),
        None => Response::status(503),
    });
    let layer = format!("kubelet: {{download: {{urls: ['http://files.test:5098/kubelet'], sha256: '{sha256}'}}}}");
    (layer, is_there, server.unwrap())
}

fn is_running(node: &Node) -> bool {
    node.sh("systemctl is-active containerd").is_ok()
}

/// Says whether the run has started containerd.
fn fail_for_want_of_the_kubelet(world: &World, kubelet: &str, layer: &str) -> bool {
    let failed = world.run(&layers(&[kubelet, layer, "wait: {timeout: 8s}"]), &[]);
    failed.assert_fails(1, &["cannot download kubelet"]);
    assert!(failed.log.contains("503"), "{}", failed.log);
    world.node.sh("test -e /usr/local/bin/containerd").is_ok() || is_running(&world.node)
}

#[test]
#[ignore = "needs root on Linux"]
fn containerd_runs_before_the_kubelet_has_come_and_is_started_once() {
    let world = World::bare();
    let (kubelet, is_there, _server) = late_kubelet(&world);
    let (ran, early) = thread::scope(|scope| {
        let run = scope.spawn(|| world.apply(&kubelet));
        let started = wait_for("containerd", TIMEOUT, || world.node.sh("systemctl is-active containerd"));
        let early = world.invocations(&[CONTAINERD]);
        is_there.set(()).unwrap();
        started.unwrap();
        (run.join().unwrap(), early)
    });
    assert_eq!(ran.units(), ["start containerd.service", "start kubelet.service"]);
    assert_eq!(world.invocations(&[CONTAINERD]), early);
    world.assert_idempotent(&kubelet, &[CONTAINERD]);
    world.cluster.wait_ready(&world.node).unwrap();
    world.starts_a_pod("app");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_containerd_waits_for_all_that_it_may_use_when_it_starts() {
    let world = World::bare();
    let (kubelet, _, _server) = late_kubelet(&world);
    let ca = format!("trust: {{ca: [{:?}]}}", world.cluster.ca_pem());
    for layer in [
        HOOK,
        "hooks: [{name: unit, before: [network.target], manifest: ExecStart=/bin/sleep 1d}]",
        "containerd: {runtimes: {crun: {type: io.containerd.runc.v2}}}",
        r#"containerd: {config: "[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'native'"}"#,
        "files: [{path: /opt/nri/plugins/10-mine, mode: '0755', content: '#!/bin/true'}]",
        r#"files: [{path: /etc/systemd/system/containerd.service.d/a.conf, content: "[Service]\nLimitNOFILE=infinity"}]"#,
        &ca,
    ] {
        assert!(!fail_for_want_of_the_kubelet(&world, &kubelet, layer), "{layer}");
    }
    let named = r#"containerd: {config: "[plugins.'io.containerd.cri.v1.runtime'.cni]\nconf_template = '/srv/named'"}
files: [{path: /srv/named, content: a}, {path: /srv/other, content: b}]"#;
    assert!(fail_for_want_of_the_kubelet(&world, &kubelet, named));
    assert_eq!(world.node.sh("ls /srv").unwrap(), "named\n");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_containerd_that_went_ahead_of_a_failed_download_is_reset_or_restarted_after_a_new_hook() {
    let world = World::bare();
    let (kubelet, _, _server) = late_kubelet(&world);
    assert!(fail_for_want_of_the_kubelet(&world, &kubelet, ""));
    world.node.sh("nodeup reset --yes; test ! -e /usr/local/bin/containerd").unwrap();
    assert!(!is_running(&world.node));

    assert!(fail_for_want_of_the_kubelet(&world, &kubelet, ""));
    let ran = world.apply(HOOK);
    assert_eq!(ran.units(), ["restart containerd.service", "start first.service", "start kubelet.service"]);
    world.node.sh("test /run/first -ot /run/containerd/containerd.sock").unwrap();
    world.cluster.wait_ready(&world.node).unwrap();
    world.starts_a_pod("app");
}
