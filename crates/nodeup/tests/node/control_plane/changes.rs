//! The life of one control plane: settings, certificates, a reboot, and its end.

use nodeup_testbed::Node;
use serde_json::json;

use super::site::{INIT, NEW, SCHEDULER, Site, apply, assert_idle, containers, members, nodeup, run, steps};
use crate::world::{is_slow_lane, layers};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

fn api_server(fields: &str) -> String {
    format!("controlPlane: {{clusterConfiguration: {{apiServer: {{{fields}}}}}}}")
}

/// Gives every certificate this much time.
fn age_certificates(node: &Node, left: &str) {
    let config = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n";
    node.write(
        "/run/short.yaml",
        format!("{config}kubernetesVersion: {NEW}\ncertificateValidityPeriod: {left}"),
        0o600,
    )
    .unwrap();
    node.sh("kubeadm certs renew all --config /run/short.yaml").unwrap();
}

#[track_caller]
fn assert_lasts_a_year(node: &Node) {
    let table = node.sh("kubeadm certs check-expiration").unwrap();
    assert_eq!(table.matches(" 364d ").count(), 11, "{table}");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_control_plane_takes_new_settings_and_undoes_those_that_break_it() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let (node, base) = (site.boot("first"), site.control_plane(NEW));
    apply(&node, &[&base, INIT]);

    let patch = "controlPlane: {patches: {kube-scheduler+merge.yaml: 'metadata: {labels: {team: platform}}'}}";
    let good = layers(&[&api_server("certSANs: [more.test], extraArgs: [{name: event-ttl, value: 2h}]"), patch]);
    let (predicted, ran) = (run(&node, &[&base, INIT, &good], "--dry-run"), apply(&node, &[&base, INIT, &good]));
    assert_eq!(steps(&ran), ["take-slot", "preflight", "snapshot", "upload-configuration", "reissue", "upgrade-node"]);
    assert_eq!(steps(&predicted), steps(&ran));
    assert!(node.sh("cat /proc/[0-9]*/cmdline 2>/dev/null || true").unwrap().contains("--event-ttl=2h"));
    assert_eq!(site.get("pods -A -l=team=platform -o=name"), "pod/kube-scheduler-first\n");
    let named = format!("--cacert /etc/kubernetes/pki/ca.crt --resolve more.test:6443:{}", node.address());
    assert_eq!(node.sh(&format!("curl -sS {named} https://more.test:6443/readyz")).unwrap(), "ok");
    let snapshot =
        "f=$(ls /var/lib/etcd-snapshots/*.db); stat -c %a $f; head -c -32 $f | sha256sum; tail -c 32 $f | od -An -tx1";
    let snapshot = node.sh(&format!("({snapshot}) | tr -d ' \n-'")).unwrap();
    assert_eq!((&snapshot[..3], &snapshot[3..67]), ("600", &snapshot[67..]));
    assert_idle(&node, &[&base, INIT, &good]);

    let bad = [&base, INIT, &good, &api_server("extraArgs: [{name: no-such-flag}]"), "wait: {timeout: 75s}"];
    let ran = run(&node, &bad, "");
    ran.assert_fails(1, &["earlier manifests again", "back on generation"]);
    assert!(!node.read(MANIFEST).unwrap().contains("no-such-flag") && !ran.warns("once more"), "{}", ran.log);
    let published = site.get("configmap/kubeadm-config -n=kube-system -o=yaml");
    assert!(published.contains("event-ttl") && !published.contains("no-such-flag"), "{published}");
    assert!(site.get("lease/control-plane -n=nodeup-system -o=yaml").contains("failed"));
    apply(&node, &[&base, INIT, &good]);

    let refused = |layer: &str, status, words: &[&str]| {
        let before = containers(&node);
        for flags in ["--dry-run", ""] {
            run(&node, &[&base, INIT, &good, layer], flags).assert_fails(status, words);
        }
        assert_eq!(containers(&node), before);
    };
    refused("controlPlane: {clusterConfiguration: {networking: {dnsDomain: a.test}}}", 2, &["networking.dnsDomain"]);
    refused(&format!("controlPlane: null\ncluster: {{caHash: '{}'}}", site.cluster.ca_hash()), 2, &["reset --drain"]);

    let edits =
        "s/--bind-address=127.0.0.1/--bind-address=0.0.0.0/; s/cpu: 100m/cpu: 150m/; s/RuntimeDefault/Unconfined/";
    node.sh(&format!("sed -i '{edits}' {SCHEDULER}")).unwrap();
    let lost = [".command.--bind-address\n", ".resources.requests.cpu\n", "kube-scheduler.spec.securityContext."];
    refused(&api_server("extraArgs: []"), 1, &lost);
    let keeping = format!(
        "controlPlane:\n  clusterConfiguration: {{scheduler: {{extraArgs: [{{name: bind-address, value: 0.0.0.0}}]}}}}\n  \
         patches: {{kube-scheduler.yaml: '{}'}}\ntakeOver: {{discard: [manifests.kube-scheduler.spec.securityContext]}}",
        json!({"spec": {"containers": [{"name": "kube-scheduler", "resources": {"requests": {"cpu": "150m"}}}]}})
    );
    apply(&node, &[&base, INIT, &good, &keeping]);
    let manifest = node.read(SCHEDULER).unwrap();
    assert!(["=0.0.0.0", "cpu: 150m", "RuntimeDefault"].iter().all(|part| manifest.contains(part)), "{manifest}");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_control_plane_is_taken_over_and_restarts_for_a_file_that_it_mounts() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let (node, base) = (site.boot("first"), site.control_plane(NEW));
    let audit = api_server(
        "extraArgs: [{name: audit-policy-file, value: /etc/audit.d/policy}, {name: audit-log-path, value: '-'}], \
         extraVolumes: [{name: audit, hostPath: /etc/audit.d, mountPath: /etc/audit.d}]",
    );
    let policy = |level: &str| {
        let text = json!(format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{{level: {level}}}]"));
        format!("files: [{{path: /etc/audit.d/policy, content: {text}}}]\nwait: {{timeout: 90s}}")
    };
    let mistyped = "cluster: {apiServer: 'api.test:6433'}\nwait: {timeout: 40s}";
    assert_eq!(run(&node, &[&base, INIT, &audit, &policy("None"), mistyped], "").status, 1);
    apply(&node, &[&base, INIT, &audit, &policy("None")]);

    // With no state, it is a control plane that someone else has built.
    node.sh("rm -r /var/lib/nodeup").unwrap();
    let before = containers(&node);
    run(&node, &[&base, &policy("None")], "").assert_fails(1, &["taken over as it is", "apiServer.extraArgs"]);
    assert!(steps(&apply(&node, &[&base, &audit, &policy("None")])).contains(&"adopt"));
    assert_eq!(containers(&node), before);

    let ran = apply(&node, &[&base, &audit, &policy("Metadata")]);
    assert!(ran.report["pods"].to_string().contains("kube-apiserver"), "{:#}", ran.report);
    node.sh("grep -rq audit.k8s.io/v1 /var/log/pods/kube-system_kube-apiserver-*").unwrap();
    // Nothing of what kubeadm has written counts as an edit by hand.
    let flag = "controlPlane: {clusterConfiguration: {scheduler: {extraArgs: [{name: v, value: 2}]}}}";
    assert!(steps(&run(&node, &[&base, &audit, &policy("Metadata"), flag], "--dry-run")).contains(&"upgrade-node"));
    run(&node, &[&base, &audit, &policy("Nonsense")], "").assert_fails(1, &["back on generation"]);
    site.get("nodes");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_certificates_renew_themselves_and_the_last_control_plane_keeps_its_data() {
    if !is_slow_lane() {
        return;
    }
    let site = Site::new(&[NEW]);
    let (node, base) = (site.boot("first"), site.control_plane(NEW));
    let config = [&base, INIT];
    apply(&node, &config);

    age_certificates(&node, "2000h");
    let before = containers(&node);
    assert_eq!(steps(&apply(&node, &config)), ["take-slot", "renew", "restart-pods"]);
    assert!(containers(&node).lines().all(|process| !before.contains(process)));
    assert_lasts_a_year(&node);
    assert_idle(&node, &config);

    age_certificates(&node, "200h");
    run(&node, &[&base, INIT, "no: such key"], "").assert_fails(2, &[]);
    assert_lasts_a_year(&node);

    // As on a machine that has been off for a year.
    age_certificates(&node, "1s");
    node.sh("rm /var/lib/kubelet/pki/kubelet-client-*").unwrap();
    node.reboot().unwrap();
    apply(&node, &config);
    assert_lasts_a_year(&node);
    site.cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
    assert_idle(&node, &config);

    nodeup(&node, "reset --drain --yes").assert_fails(1, &["last control plane"]);
    assert_eq!(members(&node), ["first"]);
    let reset = nodeup(&node, "reset --yes");
    assert!(reset.status == 0 && reset.warns("/var/lib/etcd-snapshots/before-reset-"), "{}", reset.log);
    assert_eq!(node.sh("find /etc/kubernetes /var/lib/etcd -type f 2>/dev/null || true").unwrap(), "");
    assert_eq!(containers(&node), "");
}
