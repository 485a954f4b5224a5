//! `kubeadm upgrade node` on the workers of a cluster that goes to a new minor version.

use nodeup_testbed::{IGNORED_PREFLIGHT_ERRORS, Node, wait_for};
use serde_json::Value;

use super::site::{INIT, NEW, OLD, Site, TOKEN, apply, assert_idle, run};
use crate::world::{TIMEOUT, is_slow_lane, layers};

const SETTINGS: &str = "kubeadm: {}\nkubelet: {config: {maxPods: 50}}";

/// The config that the kubelet runs with.
fn in_effect(site: &Site, node: &Node) -> Value {
    let configz = site.get(&format!("--raw /api/v1/nodes/{}/proxy/configz", node.name()));
    serde_json::from_str::<Value>(&configz).unwrap()["kubeletconfig"].take()
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_kubeadm_upgrades_a_worker_that_it_has_joined_and_does_no_harm_to_another() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[OLD, NEW]);
    let [first, ours, theirs] = ["first", "ours", "theirs"].map(|name| site.boot(name));
    apply(&first, &[&site.control_plane(OLD), INIT]);

    apply(&ours, &[&site.worker(OLD), SETTINGS]);
    let upgrade_ours = |config: &[&str]| {
        let look = || (ours.read("/var/lib/kubelet/config.yaml").unwrap(), in_effect(&site, &ours));
        let before = look();
        ours.sh("kubeadm upgrade node && kubeadm upgrade node").unwrap();
        assert_ne!(look().0, before.0);
        ours.sh("systemctl restart kubelet").unwrap();
        assert_eq!(look(), before);
        assert_idle(&ours, config);
    };
    upgrade_ours(&[&site.worker(OLD), SETTINGS]);

    let by_kubeadm = "cluster: {joinBy: kubeadm, apiServer: null, bootstrapToken: null}";
    let of_theirs = |version| layers(&[&site.base(version), by_kubeadm, "kubelet: {config: {maxPods: 50}}"]);
    apply(&theirs, &[&of_theirs(OLD)]);
    let (hash, ignored) = (site.cluster.ca_hash(), IGNORED_PREFLIGHT_ERRORS.join(","));
    let flags = format!("--token {TOKEN} --discovery-token-ca-cert-hash {hash} --ignore-preflight-errors {ignored}");
    theirs.sh(&format!("kubeadm join api.test:6443 {flags}")).unwrap();
    apply(&theirs, &[&of_theirs(OLD)]);

    first.sh("sed -i 's/cpu: 100m/cpu: 150m/' /etc/kubernetes/manifests/kube-scheduler.yaml").unwrap();
    let key = "manifests.kube-scheduler.spec.containers.kube-scheduler.resources.requests.cpu";
    run(&first, &[&site.control_plane(NEW), INIT], "").assert_fails(1, &[key]);
    apply(&first, &[&site.control_plane(NEW), INIT, &format!("takeOver: {{discard: [{key}]}}")]);
    let new_kubeadm = format!("kubeadm: {{version: {NEW}}}");
    apply(&theirs, &[&of_theirs(OLD), &new_kubeadm]);
    theirs.sh("kubeadm upgrade node").unwrap();
    site.cluster.kubectl(&["drain", "theirs", "--ignore-daemonsets"]).unwrap();
    apply(&theirs, &[&of_theirs(NEW)]);
    site.cluster.kubectl(&["uncordon", "theirs"]).unwrap();
    wait_for("the new kubelet to report", TIMEOUT, || {
        anyhow::ensure!(site.get("node/theirs -o=jsonpath={..kubeletVersion}").contains(NEW));
        Ok(())
    })
    .unwrap();
    assert_eq!(in_effect(&site, &theirs)["maxPods"], 50);
    site.cluster.run_pod(&theirs, "probe", "registry.k8s.io/busybox:1").unwrap();
    assert_idle(&theirs, &[&of_theirs(NEW)]);

    let config = [&site.worker(OLD), SETTINGS, &new_kubeadm];
    apply(&ours, &config);
    upgrade_ours(&config);
}
