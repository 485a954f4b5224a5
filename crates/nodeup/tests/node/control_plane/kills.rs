//! nodeup and kubeadm are killed in each phase of an init, a join and an upgrade, and the next run goes on.

use nodeup_testbed::{Node, sha256};

use super::site::{INIT, NEW, OLD, SCHEDULER, Site, apply, assert_idle, members, run};
use crate::world::{is_slow_lane, layers};

/// It runs the real kubeadm, and kills that and nodeup at the first line of each phase that it has not seen before.
const KILLER: &str = r#"#!/bin/bash
coproc { exec /opt/kubeadm-VERSION "$@" <&3; } 3<&0
real=$COPROC_PID
while read -r phase word _; do
  [[ $phase == '[upgrade/staticpods]' && $word == @(Renewing|Moving|Component) ]] || word=
  point="VERSION $1 $phase $word"
  if [[ $phase == \[*\] ]] && ! grep -qxF "$point" /var/kills; then
    echo "$point" >>/var/kills
    kill -KILL "$real" "$PPID"
    exit 1
  fi
done <&"${COPROC[0]}"
wait "$real"
"#;

fn killing_kubeadm(site: &Site, nodes: &[&Node], version: &str) -> String {
    for node in nodes {
        let url = format!("https://dl.k8s.io/release/v{version}/bin/linux/{}/kubeadm", nodeup_testbed::ARCH);
        node.sh(&format!("touch /var/kills; curl -fsSo /opt/kubeadm-{version} {url}; chmod +x /opt/kubeadm-*"))
            .unwrap();
    }
    let script = KILLER.replace("VERSION", version);
    let url = site.cluster.publish(&format!("killer-{version}"), script.clone());
    format!("kubeadm: {{download: {{urls: ['{url}'], sha256: {}}}}}", sha256(script))
}

/// Runs nodeup until it ends by itself, which has to be a success.
#[track_caller]
fn apply_through_kills(node: &Node, config: &[&str], phases: &[&str]) {
    let ended = std::iter::repeat_with(|| run(node, config, "")).take(60).find(|ran| ran.status != 137).unwrap();
    let kills = node.read("/var/kills").unwrap();
    assert_eq!(ended.status, 0, "after these kills:\n{kills}{}", ended.log);
    for phase in phases {
        assert!(kills.contains(phase), "no kill in {phase}:\n{kills}");
    }
    assert_idle(node, config);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_an_init_a_join_and_an_upgrade_are_finished_after_a_kill_in_each_phase() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[OLD, NEW]);
    let (first, second) = (site.boot("first"), site.boot("second"));
    let key = format!("controlPlane: {{certificateKey: {}}}", sha256("a key"));
    let [old, new] =
        [OLD, NEW].map(|version| (site.without_keys(version), killing_kubeadm(&site, &[&first, &second], version)));

    apply_through_kills(&first, &[&old.0, &key, &old.1, INIT], &["[certs]", "[etcd]", "[upload-certs]", "[addons]"]);
    site.cluster.administer(&first).unwrap();
    let ca = serde_json::json!({"cluster": {"ca": first.read("/etc/kubernetes/pki/ca.crt").unwrap()}}).to_string();
    run(&second, &[&old.0, &key, INIT], "").assert_fails(1, &["founds no second cluster"]);
    apply_through_kills(&second, &[&old.0, &key, &old.1, &ca], &["[download-certs]", "join [etcd]"]);
    assert_eq!(members(&first), ["first", "second"]);

    apply_through_kills(&first, &[&new.0, &key, &new.1, INIT], &["[upgrade/staticpods] Moving", "[upgrade/addon]"]);
    apply_through_kills(&second, &[&new.0, &key, &new.1, &ca], &["[upgrade/staticpods] Moving", "[addons]"]);
    assert_eq!(site.get("nodes -o=jsonpath={.items[*].status.nodeInfo.kubeletVersion}").matches(NEW).count(), 2);
    assert_eq!(site.get("nodes -o=jsonpath={.items[*].spec.unschedulable}"), "");
    assert_eq!(members(&second), ["first", "second"]);
    site.cluster.run_pod(&second, "probe", "registry.k8s.io/busybox:1").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_etcd_has_the_settings_of_the_last_run_that_succeeded() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let (node, base) = (site.boot("first"), site.control_plane(NEW));
    let etcd = |fields: &str| format!("controlPlane: {{clusterConfiguration: {{etcd: {{local: {{{fields}}}}}}}}}");
    let flag = etcd("extraArgs: [{name: heartbeat-interval, value: 123}]");
    let has_flag = "grep -q heartbeat-interval /etc/kubernetes/manifests/etcd.yaml";
    apply(&node, &[&base, INIT]);

    node.write("/run/killed.yaml", layers(&[&base, INIT, &flag]), 0o600).unwrap();
    node.sh(&format!(
        "systemd-run --unit=killed nodeup --conf /run/killed.yaml
         timeout 240 sh -c 'until {has_flag}; do sleep 0.2; done'; systemctl kill --signal=KILL killed"
    ))
    .unwrap();
    // Another config needs the pool's Lease, and so waits until etcd is back.
    let resume =
        || (0..8).map(|_| run(&node, &[&base, INIT], "")).find(|ran| !ran.log.contains("pool cannot be asked"));
    let edit = |from, to| node.sh(&format!("sed -i 's/cpu: {from}/cpu: {to}/' {SCHEDULER}")).unwrap();
    edit("100m", "150m");
    resume().unwrap().assert_fails(1, &["interrupted upgrade", "kube-scheduler.resources.requests.cpu"]);
    edit("150m", "100m");
    let ended = resume().unwrap();
    assert!(ended.status == 0 && node.sh(has_flag).is_err(), "{}", ended.log);

    // kubeadm would pass over an etcd that is newer than the one that it is to install, and succeed.
    let older = [&base, INIT, &flag, &etcd("imageTag: 3.4.0-0"), "controlPlane: {ignorePreflightErrors: [ImagePull]}"];
    run(&node, &older, "").assert_fails(1, &["is newer than its own"]);
    apply(&node, &[&base, INIT]);
    assert_idle(&node, &[&base, INIT]);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_machine_that_stalls_during_an_upgrade_does_not_count_against_the_config() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let (node, base) = (site.boot("first"), site.control_plane(NEW));
    apply(&node, &[&base, INIT]);
    let flag = "controlPlane: {clusterConfiguration: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}}";
    // The kubelet stands still from when kubeadm prepares the new manifest until it has put the old one back.
    let stall = "has_flag() { grep -qs event-ttl /etc/kubernetes/manifests/kube-apiserver.yaml; }
        until grep -qs event-ttl /etc/kubernetes/tmp/kubeadm-upgraded*/kube-apiserver.yaml || has_flag; do :; done
        kill -STOP $kubelet; until has_flag; do sleep 0.1; done; while has_flag; do sleep 0.1; done; kill -CONT $kubelet";
    node.write("/run/stall", format!("kubelet=$(systemctl show -P MainPID kubelet)\n{stall}"), 0o644).unwrap();
    node.sh("systemd-run sh /run/stall").unwrap();
    // The second try waits for the new pod's status, which may come only with the kubelet's next sync, in up to 90 s.
    let ran = apply(&node, &[&base, INIT, flag, "wait: {timeout: 120s}"]);
    assert!(ran.warns("is tried once more"), "{}", ran.log);
    assert!(node.sh("cat /proc/[0-9]*/cmdline 2>/dev/null || true").unwrap().contains("--event-ttl=2h"));
    assert!(!site.get("lease/control-plane -n=nodeup-system -o=yaml --ignore-not-found").contains("failed"));
}
