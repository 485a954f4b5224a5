//! Verification after a change: a run succeeds only if a pod can start.

use nodeup_testbed::{Authority, RegistryOptions, sha256};

use crate::world::{World, layers, mirror};

const PANIC: &str = "#!/bin/sh\necho 'panic: the cause'; seq -f 'main.go:%g' 100; exit 2\n";

fn without_fallback(endpoint: &str) -> String {
    format!(
        "containerd: {{registryMirrors: {{images.test: ['{endpoint}']}}, registries: {{images.test: {{fallback: false}}}}}}"
    )
}

#[test]
#[ignore = "needs root on Linux"]
fn a_change_after_which_no_pod_could_start_is_rolled_back() {
    let world = World::with_a_pod();
    let (processes, registry) = (world.pod_processes(), world.cluster.registry_url());
    let (url, hash) = (world.cluster.publish("runc", "no program"), sha256("no program"));
    let panicking = world.cluster.publish("kubelet", PANIC);
    let runtime = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.other";
    for (layer, words) in [
        ("containerd: {sandboxImage: 'images.test/pause:l'}".to_owned(), ["no pod can start", "images.test/pause:l"]),
        (
            format!("runc: {{download: {{urls: ['{url}'], sha256: '{hash}'}}}}"),
            ["no pod can start", "exec format error"],
        ),
        (
            format!("containerd: {{config: \"{runtime}.runtime_type = 'io.containerd.absent.v1'\"}}"),
            ["the runtime other starts no sandbox", "containerd-shim-absent-v1"],
        ),
        (
            format!("kubelet: {{download: {{urls: ['{panicking}'], sha256: '{}'}}}}", sha256(PANIC)),
            ["kubelet.service", "panic: the cause"],
        ),
        ("cni: {install: false}".to_owned(), ["lacks the CNI plugin", "loopback"]),
        (without_fallback("http://registry.test:1"), ["images.test/pause:1 cannot be pulled", "Connection refused"]),
        (without_fallback(&format!("{registry}/v2/wrong")), ["cannot be pulled", "/v2/wrong does not have it"]),
        (
            without_fallback("http://registry.test:1").replace("images.", "unused."),
            ["no image of unused.test", ":1/v2"],
        ),
    ] {
        world.assert_rolls_back(&layer, &words);
        assert_eq!(world.pod_processes(), processes, "{layer}");
    }
    world.starts_a_pod("after");
    assert_eq!(world.node.sh("ctr -n k8s.io containers list --quiet | wc -l").unwrap(), "4\n");

    let probes = || world.node.journal("containerd.service").unwrap().matches("nodeup-probe").count();
    world.apply("");
    let before = probes();
    world.assert_idempotent("", &[]);
    assert!(before > 0 && probes() == before);
    // For a container without a log, the kubelet's garbage collection would remove `/bin`.
    assert_eq!(world.node.read("/run/nodeup/probe.log").unwrap(), "");
    assert!(!world.node.journal("containerd.service").unwrap().contains("empty log paths"));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_first_run_names_the_program_that_is_missing_until_it_is_there() {
    let world = World::bare();
    for _ in 0..2 {
        world
            .run("runc: {install: false}", &[])
            .assert_fails(1, &["no pod can start", "\"runc\": executable file not found"]);
    }
    world.run("cni: {install: false}", &[]).assert_fails(1, &["/opt/cni/bin lacks the CNI plugin", "ptp"]);
    world.apply("");
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_new_node_does_not_keep_a_sandbox_image_that_failed() {
    let mut world = World::bare();
    world.base = world.base.replace("  sandboxImage: images.test/pause:1\n", "");
    world.run("containerd: {sandboxImage: 'registry.k8s.io/pause:l'}", &[]).assert_fails(1, &["pause:l"]);
    world.apply("");
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_registry_is_asked_with_its_new_trust_and_one_that_was_down_reverts_nothing() {
    let world = World::with_a_pod();
    let authority = Authority::new("registries", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let options = RegistryOptions { authority: Some(&authority), ..RegistryOptions::default() };
    let private = world.cluster.start_registry(5001, options).unwrap();
    let (image, ca) = (format!("{}/mirror/images/busybox:1", private.host), serde_json::json!(authority.pem()));
    let trusting = format!("trust: {{ca: [{ca}]}}\nimages: [{{name: '{image}'}}]");
    world.apply(&trusting);
    world.assert_rolls_back(&format!("images: [{{name: '{image}'}}]"), &[&image, "UnknownIssuer"]);

    drop(private);
    let with_login =
        format!("containerd: {{registries: {{'{}': {{auth: {{username: a, password: b}}}}}}}}", &image[..18]);
    assert!(world.apply(&layers(&[&trusting, &with_login])).warns("as before the change"));

    // Only the registry could say whether this image is a good one.
    let ran = world
        .run(&format!("{trusting}\nwait: {{timeout: 2s}}\ncontainerd: {{sandboxImage: 'down.test/pause:1'}}"), &[]);
    ran.assert_fails(1, &["down.test/pause:1"]);
    world.apply(&layers(&[&trusting, &mirror(&world.cluster, "mirror/images")]));
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_change_that_cuts_the_node_off_is_rolled_back_and_blamed_only_if_that_helps() {
    let world = World::with_a_pod();
    let rule = |verb| format!("iptables {verb} OUTPUT -p tcp -m multiport --dports 443,6443 -j REJECT");
    let hook = |stop: &str| {
        let manifest = format!("Type=oneshot\nRemainAfterExit=yes\nExecStart={}\n{stop}", rule("-A"));
        format!("wait: {{timeout: 8s}}\nhooks: [{{name: firewall, manifest: {manifest:?}}}]")
    };
    world.assert_rolls_back(&hook(&format!("ExecStop={}", rule("-D"))), &["the new config broke", "answered before"]);
    world.starts_a_pod("between");

    world.apply("wait: {timeout: 8s}");
    world.assert_rolls_back(&hook(""), &["answered before the change", "cannot tell"]);
    world.node.sh(&rule("-D")).unwrap();
    world.run(&hook(""), &[]).assert_fails(2, &["was rolled back"]);
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_what_only_a_pods_network_or_its_containers_need_is_verified_too() {
    let world = World::with_a_pod();
    let runtime = "plugins.'io.containerd.cri.v1.runtime'";
    let network = r#"{"cniVersion": "1.0.0", "name": "mine", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.9.0.0/33"}}]}"#;
    let spec = r#"{"ociVersion": "1.1.0", "process": {}}"#;
    for (layer, words) in [
        ("kubelet: {config: {resolvConf: /run/absent.conf}}".to_owned(), "resolvConf is /run/absent.conf"),
        ("kubelet: {config: {resolvConf: /etc}}".to_owned(), "resolvConf is /etc"),
        ("files: [{path: /opt/cni/bin/ptp, content: x}]".to_owned(), "the CNI plugin /opt/cni/bin/ptp does not run"),
        (format!("containerd: {{config: \"{runtime}.cni.conf_dir = '/etc/cni/netd'\"}}"), "no longer finds a network"),
        (format!("files: [{{path: /etc/cni/net.d/00-mine.conflist, content: '{network}'}}]"), "invalid CIDR address"),
        (
            format!(
                "containerd: {{config: \"{runtime}.containerd.runtimes.runc.base_runtime_spec = '/etc/spec.json'\"}}\n\
                 files: [{{path: /etc/spec.json, content: '{spec}'}}]"
            ),
            "Container failed",
        ),
        (format!("containerd: {{config: \"{runtime}.containerd.runtimes.runc.io_type = 'streaming'\"}}"), "io stream"),
        (
            "containerd: {config: \"plugins.'io.containerd.transfer.v1.local'.unpack_config = \
             [{platform = 'linux/amd64', snapshotter = 'native'}]\"}"
                .to_owned(),
            "no unpack platforms",
        ),
    ] {
        world.assert_rolls_back(&layer, &["no pod can start", words]);
    }
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn another_runtime_and_snapshotter_and_a_foreign_drop_in_are_in_force() {
    let world = World::bare();
    let drop_in = "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.theirs]\n\
                   runtime_type = 'io.containerd.runc.v2'\n";
    world.node.sh("mkdir -p /etc/containerd/conf.d").unwrap();
    world.node.write("/etc/containerd/conf.d/99-theirs.toml", drop_in, 0o644).unwrap();
    world.node.write("/opt/wrapper", "#!/bin/sh\ntouch /run/wrapped; exec /usr/local/sbin/runc \"$@\"", 0o755).unwrap();
    let layer = "containerd:\n  runtimes: {wrapped: {binary: /opt/wrapper, default: true}}\n  config: |\n    version = 2\n    \
                 plugins.'io.containerd.grpc.v1.cri'.containerd.snapshotter = 'native'\n\
                 sysctls: {'net.ipv4.conf.eth*.arp_announce': 2, 'net.ipv4.conf.none*.rp_filter': 0}";
    world.apply(layer);
    world.starts_a_pod("app");
    world.node.sh("test -e /run/wrapped; containerd config dump | grep runtimes.theirs").unwrap();
    assert_eq!(world.node.read("/proc/sys/net/ipv4/conf/eth0/arp_announce").unwrap(), "2\n");

    // The kubelet has left a checkpoint of the policy `none`.
    world.change(&layers(&[layer, "kubelet: {config: {cpuManagerPolicy: static, reservedSystemCPUs: '0'}}"]), &[]);
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_probe_that_is_ended_again_and_again_fails_no_good_change() {
    let world = World::joined("");
    // As the kubelet may on a slow machine, it ends the first eight sandboxes while their container starts.
    let runtime = "#!/bin/sh\nfor id; do :; done\ncase \"$*\" in *' start '*) \
        sandbox=$(grep -o 'sandbox-id\":\"[0-9a-f]*' /run/containerd/*/k8s.io/$id/config.json | cut -c14-)\n\
        if [ $sandbox != $id ] && [ $(cat /run/ended | wc -l) -lt 8 ]; then echo >>/run/ended\n\
        /usr/local/sbin/runc --root /run/containerd/runc/k8s.io kill $sandbox KILL; sleep 0.5; fi\nesac\n\
        exec /usr/local/sbin/runc \"$@\"\n";
    world.node.write("/opt/ending", runtime, 0o755).unwrap();
    world.apply("containerd: {runtimes: {ending: {binary: /opt/ending}}}");
    assert_eq!(world.node.read("/run/ended").unwrap().len(), 8);
}
