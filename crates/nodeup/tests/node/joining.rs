//! The ways to name a cluster and a node, and what stops a join.

use nodeup_testbed::{NodeOptions, sha256, wait_for};

use crate::world::{CONTAINERD, KUBELET, NODEUP, TIMEOUT, World, agent_result, disk};

#[test]
#[ignore = "needs root on Linux"]
fn a_join_that_cannot_work_says_why_and_writes_nothing() {
    let world = World::bare();
    let before = disk(&world.node);
    let other_hash = sha256(b"another CA");
    for (layer, status, words) in [
        (format!("cluster: {{caHash: 'sha256:{other_hash}'}}"), 2, vec![&*other_hash, &world.cluster.ca_hash()]),
        (
            "cluster: {bootstrapToken: aaaaaa.bbbbbbbbbbbbbbbb}".into(),
            1,
            vec!["refuses the bootstrap token", "kubeadm token create"],
        ),
        ("cluster: {bootstrapToken: {env: TOKEN}}".into(), 1, vec!["TOKEN", "/etc/nodeup/env"]),
        ("cluster: {bootstrapToken: {exec: [false]}}".into(), 1, vec!["cluster.bootstrapToken", "false failed"]),
        (
            "cluster: {apiServer: 'api.test:1'}\nwait: {timeout: 2s}".into(),
            1,
            vec!["cannot reach the API server https://api.test:1"],
        ),
        ("kubelet: {version: 1.99.0, install: false}".into(), 1, vec!["no kubelet of its own"]),
        ("node: {interface: eth9}\nwait: {timeout: 1s}".into(), 1, vec!["eth9", "eth0"]),
    ] {
        world.run(&layer, &[]).assert_fails(status, &words);
        assert_eq!(disk(&world.node), before, "{layer}");
    }

    let kubelet = &world.cluster.prerequisites().kubelet;
    let download = format!(
        "download: {{urls: ['{}'], sha256: '{}'}}",
        world.cluster.publish("k", kubelet.path.clone()),
        kubelet.sha256
    );
    world
        .run(&format!("kubelet: {{version: 1.99.0, config: {{failCgroupV1: false}}, {download}}}"), &[])
        .assert_fails(2, &["newer than the API server", "allowSkew"]);
    world
        .run(&format!("kubelet: {{version: 1.28.0, {download}}}"), &[])
        .assert_fails(2, &["more than three minor versions"]);

    world.cluster.kubectl(&["-n", "kube-system", "delete", "configmap", "kubelet-config"]).unwrap();
    world.run("", &[]).assert_fails(1, &["kubelet-config", "set `cluster.dns`"]);
    assert_eq!(disk(&world.node), before);

    // The unit files alone may be written before a download has failed.
    world.run("cluster: {dns: [10.96.0.53]}\nrunc: {version: 9.9.9}", &[]).assert_fails(1, &["runc", "404"]);
    let after = disk(&world.node);
    assert!(after.lines().all(|line| before.contains(line) || line.starts_with("/etc/systemd/system/")), "{after}");

    world.apply(&format!("cluster: {{dns: [10.96.0.53]}}\nkubelet: {{version: 1.99.0, config: {{failCgroupV1: false}}, allowSkew: true, {download}}}"));
    assert!(world.node.read("/var/lib/kubelet/config.yaml").unwrap().contains("10.96.0.53"));
}

#[test]
#[ignore = "needs root on Linux"]
fn sources_are_read_on_the_node_and_not_needed_after_the_join() {
    let world = World::bare();
    world.node.write("/run/ca.crt", world.cluster.ca_pem(), 0o644).unwrap();
    world.node.write("/run/token", format!("{}\n", world.token), 0o600).unwrap();
    let layer = r#"
cluster: {caHash: null, ca: {file: /run/ca.crt}, bootstrapToken: {exec: [cat, /run/token]}}
node:
  name: $(hostname)-Worker
  providerID: metal://$(hostname)
  interface: eth0
  labels: {example.com/os: $(osId)}
  taints: ["dedicated=batch:PreferNoSchedule"]
kubelet: {rootDir: /var/lib/kubelet/elsewhere, environment: {NOTE: "a \"b\" $c"}, config: {protectKernelDefaults: true}}
wait: {ready: true}
"#;
    world.apply(layer);
    let fields = "{.spec.providerID} {.metadata.labels.example\\.com/os} {.spec.taints[?(@.key=='dedicated')].value} \
                  {.metadata.annotations.alpha\\.kubernetes\\.io/provided-node-ip}{.status.addresses[0].address} \
                  {.status.conditions[?(@.type=='Ready')].status}";
    assert_eq!(
        world.get("node/node1-worker", fields),
        format!("metal://node1 debian batch {} True", world.node.address())
    );
    let seen = world
        .node
        .sh("ls -d /var/lib/kubelet/elsewhere/pods; tr '\\0' '\\n' </proc/$(pgrep -x kubelet)/environ | grep NOTE");
    assert_eq!(seen.unwrap(), "/var/lib/kubelet/elsewhere/pods\nNOTE=a \"b\" $c\n");

    world.node.sh("rm /run/ca.crt /run/token").unwrap();
    world.assert_idempotent(layer, &[CONTAINERD, KUBELET]);
}

#[test]
#[ignore = "needs root on Linux"]
fn a_bootstrap_kubeconfig_joins_and_so_does_a_disk_that_was_written_with_root() {
    let world = World::bare();
    let kubeconfig = format!(
        "clusters: [{{name: c, cluster: {{server: '{}', certificate-authority: /run/ca.crt}}}}]\n\
         users: [{{name: u, user: {{token: {}}}}}]\n\
         contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\ncurrent-context: x\n",
        world.cluster.api_server(),
        world.token
    );
    let source = format!(
        "{{sha256: '{}', urls: ['{}']}}",
        sha256(kubeconfig.as_bytes()),
        world.cluster.publish("kubeconfig", kubeconfig)
    );
    let layer = format!("cluster: {{apiServer: null, caHash: null, bootstrapToken: null, kubeconfig: {source}}}");
    world.node.write("/run/ca.crt", world.cluster.ca_pem(), 0o644).unwrap();
    world.apply(&layer);
    world.cluster.wait_ready(&world.node).unwrap();
    world.node.sh("rm /run/ca.crt").unwrap();
    world.assert_idempotent(&layer, &[CONTAINERD, KUBELET]);

    // An image is written beneath --root, which starts and joins nothing. At its boot the unit does the rest.
    let image = world.cluster.boot(NodeOptions::named("node2")).unwrap();
    image.install(NODEUP, "/root/nodeup").unwrap();
    image.write("/etc/node.yaml", &world.base, 0o600).unwrap();
    image
        .sh("/root/nodeup --conf /etc/node.yaml --root /; /root/nodeup install --conf /etc/node.yaml --root /")
        .unwrap();
    image.sh("! systemctl is-active containerd && test ! -e /etc/kubernetes/bootstrap-kubelet.conf").unwrap();
    world.cluster.stop_file_server();
    image.reboot().unwrap();
    assert_eq!(agent_result(&image), "0", "{}", image.journal("nodeup").unwrap());
    world.cluster.wait_ready(&image).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_late_server_is_waited_for_and_an_untrusted_one_is_not() {
    let world = World::bare();
    let untrusted = world.node.exec(&["nodeup", "--conf", &format!("{}/version", world.cluster.api_server())]).unwrap();
    let log = String::from_utf8(untrusted.stderr).unwrap();
    assert!(untrusted.status.code() == Some(1) && log.contains("trust store") && !log.contains("trying for"), "{log}");

    // Downloads obey the environment's proxy, which here refuses connections, except for the cluster's networks.
    let (hash, _) = (sha256("tool"), world.cluster.publish("tool", "tool"));
    let fetch = |networks: &str| {
        let runc = format!("runc: {{download: {{urls: ['http://10.77.0.1/tool'], sha256: '{hash}'}}}}");
        world.configure(&format!("cluster: {{networks: [{networks}]}}\n{runc}\nwait: {{timeout: 3s}}"));
        world.node.sh("http_proxy=http://127.0.0.1:1 nodeup --conf /run/node.yaml --root /tmp/image")
    };
    assert!(fetch("").unwrap_err().to_string().contains("cannot download runc"));
    fetch("10.77.0.0/24").unwrap();

    let url = world.cluster.publish("node.yaml", world.base.clone());
    world.cluster.stop_file_server();
    world.cluster.stop_api_server();
    world.node.sh(&format!("systemd-run --unit early --remain-after-exit nodeup --conf {url}")).unwrap();
    let logs = |words: &str| {
        let seen = || world.node.sh(&format!("journalctl -u early -o cat | grep -F '{words}'"));
        wait_for(words, TIMEOUT, seen).unwrap();
    };
    logs("node.yaml: Connection refused");
    world.cluster.start_file_server().unwrap();
    logs("cannot reach the API server");
    world.cluster.start_api_server().unwrap();
    logs("Done: ");
    world.cluster.wait_ready(&world.node).unwrap();
}
