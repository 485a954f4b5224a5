//! Bad input leaves a live node as it was.

use nodeup_testbed::sha256;

use crate::world::{CONTAINERD, KUBELET, World, disk};

/// A bad key or a file that cannot be written must be found before the first write
/// (<https://github.com/siderolabs/talos/issues/5147>).
#[test]
#[ignore = "needs root on Linux"]
fn bad_input_leaves_a_live_node_as_it_was() {
    let world = World::joined("");
    world.node.sh("mkdir /srv/locked; mount --bind -o ro /srv/locked /srv/locked").unwrap();
    let look = || {
        (
            disk(&world.node),
            world.invocations(&[CONTAINERD, KUBELET]),
            world.node.read("/var/lib/nodeup/state.json").unwrap(),
        )
    };
    let before = look();
    let (url, wrong) = (world.cluster.publish("runc", "not runc"), sha256(b"runc"));
    let download = format!("runc: {{download: {{urls: ['{url}'], sha256: '{wrong}'}}}}");
    let public_ca = world.node.sh("sed '/END CERT/q' /etc/ssl/certs/ca-certificates.crt").unwrap();
    let foreign_ca = format!("cluster: {{caHash: null, ca: {public_ca:?}}}");
    for (layer, status, words) in [
        ("node: [", 2, vec!["/run/node.yaml:", "not valid YAML"]),
        ("hoks: []", 2, vec!["did you mean `hooks`?"]),
        (
            "containerd: {registryMirrors: {docker.io: ['localhost:5000']}}",
            2,
            vec!["docker.io", "rule 4", "http://localhost:5000"],
        ),
        (&download, 2, vec![&*url, &wrong, &sha256(b"not runc")]),
        ("files: [{path: /srv/locked/a/b, content: x}]", 1, vec!["/srv/locked/a/b", "Read-only"]),
        ("files: [{path: /etc/a, content: x, owner: nobody-here}]", 1, vec!["/etc/a", "no user `nobody-here`"]),
        ("files: [{path: /etc/passwd/a, content: x}]", 1, vec!["/etc/passwd is not a directory"]),
        ("sysctls: {net.ipv4.no_such_key: 1}", 1, vec!["net.ipv4.no_such_key"]),
        ("sysctls: {net.ipv4.ip_default_ttl: 65, net.ipv4.tcp_retries2: many}", 1, vec!["net.ipv4.tcp_retries2"]),
        ("cluster: {apiServer: 'api.test:6444'}\nwait: {timeout: 1s}", 1, vec!["cannot reach the API server"]),
        (&foreign_ca, 1, vec!["cannot trust the API server"]),
        ("kernelModules: [no_such_module]", 1, vec!["no_such_module"]),
    ] {
        // Each bad layer comes with a good change, which must not be made either.
        world.run(&format!("kubelet: {{config: {{maxPods: 7}}}}\n---\n{layer}"), &[]).assert_fails(status, &words);
        assert!(look() == before, "{layer}");
    }

    assert_eq!(world.node.sh("sysctl -n net.ipv4.ip_default_ttl").unwrap(), "64\n");

    let kubeadm = "systemd/system/kubelet.service.d/10-kubeadm.conf";
    world
        .node
        .write(&format!("/usr/lib/{kubeadm}"), "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet\n", 0o644)
        .unwrap();
    world
        .run("", &[])
        .assert_fails(1, &["replaces the command of kubelet.service", &format!("an empty /etc/{kubeadm}")]);
    assert_eq!(world.run(&format!("files: [{{path: /etc/{kubeadm}, content: ''}}]"), &["--dry-run"]).status, 0);

    world.configure("");
    let pinned = world.node.exec(&["nodeup", "--conf", &format!("/run/node.yaml#sha256={wrong}")]).unwrap();
    assert!(pinned.status.code() == Some(2) && look() == before, "{pinned:?}");
}
