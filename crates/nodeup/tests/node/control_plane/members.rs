//! A control plane that follows the others' settings, and one that takes the place of a dead one.

use anyhow::ensure;
use nodeup_testbed::wait_for;

use super::site::{INIT, NEW, Site, apply, assert_idle, members, run, steps};
use crate::world::{TIMEOUT, is_slow_lane, layers};

const DIE: &str = "systemctl stop nodeup.timer kubelet; \
                   kill -KILL $(grep -lx -e etcd -e kube-apiserver /proc/[0-9]*/comm | cut -d/ -f3)";

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_control_plane_follows_the_clusters_settings_and_a_dead_one_is_replaced() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let [a, b, c] = ["a", "b", "c"].map(|name| site.boot(name));
    let base = site.control_plane(NEW);
    let follower = layers(&[&base, "controlPlane: {clusterConfiguration: null}"]);
    apply(&a, &[&base, INIT]);
    apply(&b, &[&follower]);
    apply(&c, &[&follower]);

    let flag = "controlPlane: {clusterConfiguration: {scheduler: {extraArgs: [{name: v, value: 2}]}}}";
    apply(&a, &[&base, flag]);
    let (predicted, ran) = (run(&b, &[&follower], "--dry-run"), apply(&b, &[&follower]));
    assert_eq!(steps(&ran), ["take-slot", "preflight", "snapshot", "upgrade-node"]);
    assert_eq!(steps(&predicted), steps(&ran));
    assert!(b.read("/etc/kubernetes/manifests/kube-scheduler.yaml").unwrap().contains("--v=2"));
    assert_idle(&b, &[&follower]);

    c.sh(DIE).unwrap();
    let removes_pods = "kubelet: {rootDir: /var/lib/other}";
    run(&b, &[&follower, removes_pods], "--dry-run").assert_fails(1, &["stops this node's etcd", "the member c "]);
    // It has the dead one's name, and another address.
    let (new, config) = (site.boot("new"), [&follower, "node: {name: c}"]);
    wait_for("the dead Node to be noticed", TIMEOUT, || {
        ensure!(site.get("node/c -o=jsonpath={.spec.taints}").contains("unreachable"));
        Ok(())
    })
    .unwrap();
    let ran = apply(&new, &config);
    assert!(ran.log.contains("removing the etcd member c "), "{}", ran.log);
    assert_eq!(members(&new), ["a", "b", "c"]);
    assert_idle(&new, &config);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_new_machine_whose_init_has_lapsed_waits_out_an_outage_and_joins() {
    let site = Site::new(&[NEW]);
    let [first, second] = ["first", "second"].map(|name| site.boot(name));
    let config = layers(&[&site.control_plane(NEW), INIT]);
    let make_old_ca = "cd /run; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=old -keyout ca.key -out ca.crt \
                       -not_before 20200301000000Z -not_after 20600301000000Z";
    second.sh(make_old_ca).unwrap();
    let old_ca = "controlPlane: {init: true, caFiles: {ca.crt: {file: /run/ca.crt}, ca.key: {file: /run/ca.key}}}";
    let (old_ca, baked) = ([&site.without_keys(NEW), old_ca], "/etc/kubernetes/pki");
    assert!(run(&second, &old_ca, "--dry-run").warns("founds no cluster"));
    run(&second, &old_ca, "").assert_fails(1, &["is from 2020-03-01"]);
    second.sh(&format!("mkdir -p {baked}; cp /run/ca.* {baked}")).unwrap();
    run(&second, &[old_ca[0], INIT], "").assert_fails(1, &["is from 2020-03-01"]);
    second.sh(&format!("rm -r {baked}")).unwrap();

    apply(&first, &[&config]);
    let lapsed = [&config, "controlPlane: {initUntil: 2026-01-01}"];
    assert_idle(&first, &lapsed);
    site.cluster.stop_api_server();
    for flags in ["--dry-run", ""] {
        run(&second, &lapsed, flags).assert_fails(1, &["founds no second one"]);
    }
    second.sh("test ! -e /etc/kubernetes/pki").unwrap();
    site.cluster.start_api_server().unwrap();
    apply(&second, &lapsed);
    assert_eq!(members(&second), ["first", "second"]);
}
