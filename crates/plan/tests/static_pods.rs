//! Which static pods a change of plan restarts.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::time::Duration;

use nodeup_plan::{Difference, File, Plan, Upkeep};
use nodeup_types::{GoDuration, NodePath};

const MANIFEST: &str = "/etc/kubernetes/manifests/api.manifest";
const POD: &str = "
metadata: {name: kube-apiserver}
spec:
  containers:
    - {name: server, volumeMounts: [{name: pki}, {name: log}, {name: host}]}
    - {name: sidecar, volumeMounts: [{name: srv, subPath: check}]}
  volumes:
    - {name: pki, hostPath: {path: /srv/pki/}}
    - {name: srv, hostPath: {path: /srv}}
    - {name: log, hostPath: {path: /var/log/api.log}}
    - {name: host, hostPath: {path: /}}
";

fn plan(files: &[(&'static str, &str)]) -> Plan {
    let mut plan = Plan::new(GoDuration(Duration::ZERO));
    for (path, text) in [(MANIFEST, POD)].iter().chain(files) {
        let upkeep = if path.ends_with(".log") { Upkeep::Seed } else { Upkeep::Enforce };
        plan.files.insert(NodePath::fixed(path), File::text(*text).upkeep(upkeep));
    }
    plan
}

fn reasons(files: &[(&'static str, &str)]) -> Vec<String> {
    Difference::between(Some(&plan(&[])), &plan(files)).pods.iter().map(|pod| pod.reason()).collect()
}

#[test]
fn only_the_containers_that_mount_a_changed_file_restart() {
    assert_eq!(reasons(&[("/srv/pki/a.crt", ""), ("/srv/pki2/a.crt", "")]), ["/srv/pki/a.crt changed"]);
    assert_eq!(reasons(&[("/etc/anything", ""), ("/srv/other", ""), ("/var/log/api.log", "")]), [""; 0]);
    assert_eq!(plan(&[]).static_pods()[0].readers_of(&[NodePath::fixed("/srv/check/a")].into()), ["sidecar"]);
}

#[test]
fn a_manifest_restarts_its_pod_only_if_it_means_something_else() {
    assert_eq!(reasons(&[(MANIFEST, &format!("{POD}  hostNetwork: true\n"))]), [format!("{MANIFEST} changed")]);
    assert_eq!(reasons(&[(MANIFEST, &format!("{POD}  hostNetwork: false\nstatus: {{}}\n"))]), [""; 0]);
    assert_eq!(Difference::between(None, &plan(&[("/srv/pki/a.crt", "")])).pods, []);
}
