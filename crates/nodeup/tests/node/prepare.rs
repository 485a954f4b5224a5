//! A machine that is prepared, booted again, and only then joined.

use serde_json::Value;

use crate::images::archive;
use crate::world::{BARE_FACTS, World, layers};

const LAYER: &str = "\
images: [{name: 'images.test/busybox:1'}, {archive: {file: /opt/app.tar}}]
hooks:
  - {name: driver, when: once, reboot: true, run: echo driver >>/var/noted}
  - {name: announce, stage: after-ready, run: 'true'}
  - {name: follower, requires: [kubelet], manifest: ExecStart=/bin/sleep 1d}
";

/// This is how machine images (<https://github.com/kubernetes/kops/issues/15696>) and warm pools are made. A reboot
/// must not start the kubelet, and the join must download nothing.
#[test]
#[ignore = "needs root on Linux"]
fn a_prepared_machine_has_no_identity_and_joins_with_only_the_api_server() {
    let world = World::bare();
    let (node, cluster) = (&world.node, &world.cluster);
    node.write("/opt/app.tar", archive(&world, "app:1", ""), 0o644).unwrap();
    // It needs no token, asks the cluster nothing, and waits for no interface.
    let builder = "cluster: {bootstrapToken: null}\nnode: {interface: absent0}";
    // It joins with no version in its config, as if the agent that prepared it had had another default.
    world.configure(&layers(&[LAYER, builder, "runc: {version: 1.3.6}"]));
    cluster.stop_api_server();
    let prepare = |flags: &str| -> Value {
        serde_json::from_str(&node.sh(&format!("nodeup prepare --conf /run/node.yaml -o json {flags}")).unwrap())
            .unwrap()
    };
    let (predicted, report) = (prepare(&format!("--dry-run --facts {BARE_FACTS}")), prepare(""));
    assert_eq!(report["effects"], predicted["effects"]);
    assert!(report["warnings"].to_string().contains("needs a reboot"), "{report}");
    cluster.start_api_server().unwrap();
    cluster.stop_file_server();
    node.sh("rm -r /opt/app.tar /var/cache/nodeup").unwrap();
    let pulls = cluster.registry_log().unwrap().len();

    node.reboot().unwrap();
    assert!(node.sh("systemctl is-enabled kubelet || systemctl is-active kubelet").is_err());
    world.configure(&layers(&[LAYER, builder]));
    assert_eq!(prepare("")["result"], "unchanged");
    let identity = "grep -rlE 'node1|BEGIN CERT' /etc/kubernetes /etc/systemd/system /var/lib/{kubelet,nodeup} || true";
    assert_eq!(node.sh(identity).unwrap(), "");
    let images = node.sh("ctr -n k8s.io images list -q").unwrap();
    for name in ["images.test/busybox:1", "images.test/pause:1", "docker.io/library/app:1"] {
        assert!(images.contains(name), "{images}");
    }

    world.configure(LAYER);
    let report = node.sh("strace -f -e trace=execve -o /run/trace nodeup --conf /run/node.yaml -o json").unwrap();
    let (report, trace): (Value, _) = (serde_json::from_str(&report).unwrap(), node.read("/run/trace").unwrap());
    assert!(trace.contains("nodeup") && !trace.contains("--version"), "{trace}");
    let steps = report["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["seconds"].is_f64()) && steps.iter().any(|step| step["name"] == "verify"));
    assert!(!report["steps"].to_string().contains("download"), "{report}");
    cluster.wait_ready(node).unwrap();
    assert_eq!((cluster.registry_log().unwrap().len(), node.read("/var/noted").unwrap()), (pulls, "driver\n".into()));
    // This pod asks for its own image in any case.
    cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    assert!(cluster.registry_log().unwrap()[pulls..].iter().all(|line| line.contains("/busybox/manifests/")));

    for command in ["prepare --conf /run/node.yaml", "rollback"] {
        assert_eq!(node.sh(&format!("nodeup {command} || echo $?")).unwrap(), "2\n");
    }
}
