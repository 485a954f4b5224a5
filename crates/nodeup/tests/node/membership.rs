//! What a config can and cannot change once the node has joined.

use crate::world::{CONTAINERD, KUBELET, World};

#[test]
#[ignore = "needs root on Linux"]
fn a_joined_node_follows_labels_the_server_and_the_ca_but_keeps_its_name_and_taints() {
    let world = World::joined("node: {labels: {a: '1', b: '1'}}");
    let watched = [CONTAINERD, KUBELET];
    world.cluster.kubectl(&["label", "node/node1", "theirs=1"]).unwrap();

    let ran = world.change("node: {labels: {a: '2', c: '1'}, taints: ['x=y:NoSchedule']}", &watched);
    assert!(ran.units().is_empty());
    assert_eq!(world.get("node/node1", "{.metadata.labels['a', 'b', 'c', 'theirs']}"), "2 1 1");
    assert!(ran.warns("kubectl taint node node1 --overwrite x=y:NoSchedule"), "{}", ran.log);
    assert!(!world.apply("").warns("taint"));

    world.run("node: {name: other}", &[]).assert_fails(2, &["joined as node1", "reset"]);

    let moved = "cluster: {apiServer: 'https://10.77.0.1:6443'}";
    assert_eq!(world.change(moved, &watched).units(), ["restart kubelet.service"]);
    assert!(world.node.read("/etc/kubernetes/kubelet.conf").unwrap().contains("https://10.77.0.1:6443"));

    let bundle =
        world.cluster.ca_pem() + &world.node.sh("sed '/END CERT/q' /etc/ssl/certs/ca-certificates.crt").unwrap();
    let rotated = format!("cluster: {{apiServer: 'https://10.77.0.1:6443', caHash: null, ca: {bundle:?}}}");
    assert_eq!(world.change(&rotated, &watched).units(), ["restart kubelet.service"]);
    assert_eq!(world.node.read("/etc/kubernetes/pki/ca.crt").unwrap(), bundle);

    // An API server that is down does not fail a run that has nothing to tell it.
    world.cluster.stop_api_server();
    assert!(world.apply(&rotated).warns("cannot reach the API server"));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_new_minor_version_needs_a_drained_node() {
    let world = World::joined("");
    world.cluster.run_pod(&world.node, "probe", "images.test/busybox:1").unwrap();
    let kubelet = &world.cluster.prerequisites().kubelet;
    let url = world.cluster.publish("kubelet", kubelet.path.clone());
    let older = format!("kubelet: {{version: 1.33.0, download: {{urls: ['{url}'], sha256: '{}'}}}}", kubelet.sha256);

    for flags in [&["--dry-run"][..], &[]] {
        world.run(&older, flags).assert_fails(2, &["still runs the pod default/probe", "kubectl drain node1"]);
        world.run(&older.replace("1.33.0", "1.30.0"), flags).assert_fails(2, &["more than three minor versions"]);
    }
    world.cluster.kubectl(&["cordon", "node1"]).unwrap();
    world.apply(&older);
}

/// A node reuses the credentials on its disk only while they are valid.
#[test]
#[ignore = "needs root on Linux"]
fn a_node_whose_certificate_has_expired_joins_again_with_a_new_token() {
    let world = World::joined("");
    let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let expired = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
    world.node.write("/var/lib/kubelet/pki/expired.pem", expired, 0o600).unwrap();
    world.node.sh("ln -sf /var/lib/kubelet/pki/expired.pem /var/lib/kubelet/pki/kubelet-client-current.pem").unwrap();

    let refused = world.run("cluster: {bootstrapToken: aaaaaa.bbbbbbbbbbbbbbbb}", &[]);
    refused.assert_fails(1, &["refuses the bootstrap token"]);
    assert!(refused.warns("client certificate has expired"), "{}", refused.log);
    let layer = format!("cluster: {{bootstrapToken: {}}}", world.cluster.create_token().unwrap());
    assert_eq!(world.apply(&layer).units(), ["restart kubelet.service"]);
    world.assert_idempotent(&layer, &[CONTAINERD, KUBELET]);
}
