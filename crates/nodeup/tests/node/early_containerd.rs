//! A new node starts containerd while the kubelet is still being downloaded, unless containerd has more to wait for.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::thread;

use nodeup_testbed::clouds::Cloud;
use nodeup_testbed::http::{Response, Server, download};
use nodeup_testbed::{ARCH, Node, sha256, sha256_file, wait_for};

use crate::kops::{self, AGENT, BOOT_CONFIG, Pool};
use crate::world::{CONTAINERD, RunResult, TIMEOUT, World, cluster, layers};

const HOOK: &str = "hooks: [{name: first, before: [containerd.service], run: 'touch /run/first'}]";
const PULLED_IN: &str = r#"hooks: [{name: helper, manifest: ExecStart=/bin/sleep 1d}]
files: [{path: /etc/systemd/system/containerd.service.d/a.conf, content: "[Unit]\nWants=helper.service"}]"#;

/// A layer whose kubelet comes only once the cell is set. Until then its server answers with 503.
fn late_kubelet(world: &World) -> (String, Arc<OnceLock<()>>, Server) {
    let (kubelet, is_there) = (world.cluster.prerequisites().kubelet.path.clone(), Arc::new(OnceLock::new()));
    let (hash, gate) = (sha256_file(&kubelet).unwrap(), is_there.clone());
    let server = Server::start(world.cluster.listen(5098).unwrap(), move |request| match gate.get() {
        Some(()) => download(request, kubelet.clone().into()),
        None => Response::status(503),
    });
    let layer = format!("kubelet: {{download: {{urls: ['http://files.test:5098/kubelet'], sha256: '{hash}'}}}}");
    (layer, is_there, server.unwrap())
}

/// Applies a layer, and lets the kubelet come once containerd runs. Gives containerd's invocation of that time too.
fn apply_with_late_kubelet(
    world: &World,
    layer: &str,
    is_there: &OnceLock<()>,
) -> (RunResult, BTreeMap<String, String>) {
    thread::scope(|scope| {
        let run = scope.spawn(|| world.apply(layer));
        let started = wait_for("containerd", TIMEOUT, || world.node.sh("systemctl is-active containerd"));
        let early = world.invocations(&[CONTAINERD]);
        is_there.set(()).unwrap();
        started.unwrap();
        (run.join().unwrap(), early)
    })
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
    let (ran, early) = apply_with_late_kubelet(&world, &kubelet, &is_there);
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
        r#"containerd: {config: "[proxy_plugins.mine]\ntype = 'snapshot'\naddress = '/run/mine.sock'"}"#,
        "files: [{path: /etc/modprobe.d/overlay.conf, content: 'options overlay index=off'}]",
        PULLED_IN,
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
    let status = world.node.sh("rm /run/nodeup/status.json; ! nodeup status 2>&1").unwrap();
    assert!(status.contains("the last run did not end well"), "{status}");
    world.node.sh("nodeup reset --yes; test ! -e /usr/local/bin/containerd").unwrap();
    assert!(!is_running(&world.node));

    assert!(fail_for_want_of_the_kubelet(&world, &kubelet, ""));
    let ran = world.apply(HOOK);
    assert_eq!(ran.units(), ["restart containerd.service", "start first.service", "start kubelet.service"]);
    world.node.sh("test /run/first -ot /run/containerd/containerd.sock").unwrap();
    world.cluster.wait_ready(&world.node).unwrap();
    world.starts_a_pod("app");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_containerd_that_went_ahead_gets_the_sandbox_image_of_the_clusters_settings() {
    let mut world = World::bare();
    world.base = world.base.replace("  sandboxImage: images.test/pause:1\n", "");
    let patch = r#"{"data": {"ClusterConfiguration": "{imageRepository: images.test, kubernetesVersion: v1.33.1}"}}"#;
    world.cluster.kubectl(&["patch", "configmap", "kubeadm-config", "-n=kube-system", "--patch", patch]).unwrap();
    let (kubelet, is_there, _server) = late_kubelet(&world);
    apply_with_late_kubelet(&world, &kubelet, &is_there);
    world.starts_a_pod("app");
    world.node.sh("ctr -n k8s.io containers list | grep images.test/pause:3.10").unwrap();
    world.assert_idempotent(&kubelet, &[CONTAINERD]);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kops_node_that_is_killed_during_its_downloads_can_be_reset() {
    let cluster = cluster();
    let mut config = kops::node_config(&cluster);
    config["Assets"][ARCH][0] = format!("{}@http://files.test:1/kubelet", sha256("kubelet")).into();
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Hetzner, &config));
    let node = pool.boot(&cluster);
    node.sh(&format!(
        "set -a; . /etc/environment; {AGENT} --conf={BOOT_CONFIG} --retries=0 >/run/killed.log 2>&1 &
         timeout 60 sh -c 'until test -e /lib/systemd/system/kubelet.service; do sleep 0.1; done'; kill -9 $!
         {AGENT} reset --yes; test ! -e /lib/systemd/system/kubelet.service"
    ))
    .unwrap();
    assert!(!is_running(&node));
}
