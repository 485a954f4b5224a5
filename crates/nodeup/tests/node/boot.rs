//! From user data to a pod, and back up after a reboot.

use nodeup_testbed::{Cluster, ClusterOptions, DiskFile, Node, NodeOptions, sha256, wait_for};
use serde_json::Value;

use crate::world::{TIMEOUT, World, agent_result, cluster, layers, minimal, mirror, user_data};

fn boot(cluster: &Cluster, user_data: String) -> Node {
    let node = cluster.boot(NodeOptions { user_data: Some(user_data), ..NodeOptions::default() }).unwrap();
    assert_eq!(agent_result(&node), "0", "{}", node.journal("nodeup").unwrap());
    cluster.wait_ready(&node).unwrap();
    node
}

fn assert_pulls_through_the_mirror(cluster: &Cluster, node: &Node) {
    cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    let log = cluster.registry_log().unwrap();
    let pulls: Vec<&String> = log.iter().filter(|line| line.contains("ns=images.test")).collect();
    for image in ["pause", "busybox"] {
        let path = format!(" /v2/mirror/images/{image}/manifests/1?ns=images.test ");
        assert!(pulls.iter().any(|line| line.contains(&path)), "{pulls:#?}");
    }
    assert!(pulls.iter().all(|line| !line.contains("/images/v2/") && !line.contains("/v2/v2")), "{pulls:#?}");
}

fn runtime(cluster: &Cluster) -> String {
    cluster.kubectl(&["get", "node/node1", "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"]).unwrap()
}

fn cloud_init_to_a_pod(containerd: &str, config_version: &str) {
    let cluster = cluster();
    let token = cluster.create_token().unwrap();
    let version = format!("containerd: {{version: {containerd}}}\nwait: {{ready: true}}");
    let config = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), &version]);
    let node = boot(&cluster, user_data(&cluster, &config, &["--conf", "-", "--format", "cloud-init"]));

    assert_pulls_through_the_mirror(&cluster, &node);
    assert!(runtime(&cluster).starts_with(&format!("containerd://{}", &containerd[..2])), "{}", runtime(&cluster));
    assert!(node.read("/etc/containerd/config.toml").unwrap().contains(config_version));
    assert!(node.sh("cloud-init schema --system").unwrap().contains("Valid schema"));
    assert_eq!(node.sh("systemctl is-enabled nodeup containerd kubelet").unwrap(), "enabled\n".repeat(3));
    assert!(!node.sh("systemctl show -P Before nodeup").unwrap().contains("multi-user.target"));
    let holders = node.sh(&format!("grep -rlF {token} /etc /var/lib/nodeup /var/log | xargs stat -c '%a %n'")).unwrap();
    assert!(holders.lines().all(|line| line.starts_with("600 ")), "{holders}");
}

#[test]
#[ignore = "needs root on Linux"]
fn cloud_init_leads_to_a_pod_through_a_mirror_on_containerd_2() {
    cloud_init_to_a_pod("2.1.9", "version = 3");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_cloud_init_leads_to_a_pod_through_a_mirror_on_containerd_1_7() {
    cloud_init_to_a_pod("1.7.24", "version = 2");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_an_early_start_installs_nodeup_once_and_before_cloud_inits_last_stage() {
    let cluster = cluster();
    let config = minimal(&cluster, &cluster.create_token().unwrap());
    let node = boot(&cluster, user_data(&cluster, &config, &["--conf", "-", "--start-early"]));
    let started = |unit: &str| -> u64 {
        node.sh(&format!("systemctl show {unit} -P InactiveExitTimestampMonotonic")).unwrap().trim().parse().unwrap()
    };
    assert!(started("nodeup-early") < started("cloud-final"));
    node.reboot().unwrap();
    assert_eq!(agent_result(&node), "0");
    let log = node.journal("nodeup-early").unwrap() + &node.read("/var/log/cloud-init-output.log").unwrap();
    assert_eq!(log.matches("queued nodeup.service").count(), 1, "{log}");
    assert!(node.sh("cloud-init status --wait; cloud-init schema --system").unwrap().contains("Valid schema"));
    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_minimal_config_finds_the_dns_of_a_cluster_with_another_service_range() {
    let options = ClusterOptions {
        service_range: "172.20.0.0/16".into(),
        cluster_domain: "corp.test".into(),
        ..ClusterOptions::default()
    };
    let cluster = Cluster::start(options).unwrap();
    let config = minimal(&cluster, &cluster.create_token().unwrap());
    let node = boot(&cluster, user_data(&cluster, &config, &["--conf", "-", "--format", "shell"]));

    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
    let resolver = cluster.kubectl(&["exec", "probe", "--", "cat", "/etc/resolv.conf"]).unwrap();
    assert!(resolver.contains("nameserver 172.20.0.10\n") && resolver.contains("svc.corp.test"), "{resolver}");
}

/// A rebooted node must use the credentials on its disk, and not enrol again
/// (<https://github.com/kubernetes/kops/pull/15138>).
#[test]
#[ignore = "needs root on Linux"]
fn a_reboot_needs_no_server_and_no_token() {
    let cluster = cluster();
    let token = cluster.create_token().unwrap();
    let extras = "sysctls: {vm.max_map_count: 262144}\n\
                  hooks: [{name: count, manifest: \"Type=oneshot\\nExecStart=/bin/sh -c 'echo >>/var/boots'\"}]";
    let config = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), extras]);
    let url = cluster.publish("node.yaml", config.clone()).replace("https:", "http:");
    let node =
        boot(&cluster, user_data(&cluster, "", &["--conf", &format!("{url}#sha256={}", sha256(config.as_bytes()))]));

    cluster.stop_file_server();
    cluster.expire_token(&token).unwrap();
    // A file that is lost from the disk is restored from the stored generation, without the cache.
    node.sh("rm -r /etc/containerd/certs.d /var/cache/nodeup").unwrap();
    node.reboot().unwrap();
    cluster.wait_ready(&node).unwrap();

    assert_eq!(agent_result(&node), "0", "{}", node.journal("nodeup").unwrap());
    let log = node.sh("journalctl -b -u nodeup -o cat").unwrap();
    assert!(log.contains("warning: keeping the stored generation") && !log.contains("start kubelet"), "{log}");
    assert_eq!(node.sh("wc -l </var/boots; sysctl -n vm.max_map_count net.ipv4.ip_forward").unwrap(), "2\n262144\n1\n");
    assert_pulls_through_the_mirror(&cluster, &node);
}

/// Retrying cannot mend a syntax error or an unknown key
/// (<https://github.com/bottlerocket-os/bottlerocket/issues/1346>).
#[test]
#[ignore = "needs root on Linux"]
fn the_unit_does_not_retry_a_bad_config_but_retries_a_failure() {
    let cluster = cluster();
    let url = cluster.publish("node.yaml", "apiVersion: nodeup/v1\nkubelte: {}\n");
    let user_data = Some(user_data(&cluster, "", &["--conf", &url]));
    let node = cluster.boot(NodeOptions { user_data, ..NodeOptions::default() }).unwrap();
    assert_eq!(agent_result(&node), "2");
    assert_eq!(node.sh("systemctl show -P SubState nodeup").unwrap(), "failed\n");
    assert!(node.journal("nodeup").unwrap().contains("https://files.test/node.yaml:2:1"));

    node.sh("systemctl reset-failed nodeup; nodeup install --conf 'https://files.test/missing.yaml?key=hunter2'")
        .unwrap();
    wait_for("the retry", TIMEOUT, || node.sh("systemctl show -P SubState nodeup | grep auto-restart")).unwrap();
    let shown = node.journal("nodeup").unwrap() + &node.sh("systemctl cat nodeup").unwrap();
    assert!(shown.contains("404") && !shown.contains("hunter2"), "{shown}");
}

/// As on Flatcar: the vendor's unit points containerd at a config of its own.
const VENDOR_UNIT: &str = "[Service]\nType=notify\nDelegate=yes\nKillMode=process\nRestart=always\n\
                           ExecStart=/usr/bin/containerd --config /usr/share/containerd/config.toml\n";
const READ_ONLY_USR: &str = "[Unit]\nDefaultDependencies=no\nBefore=sysinit.target\n\
                             [Service]\nType=oneshot\nExecStart=/usr/bin/mount --bind -o ro /usr /usr\n\
                             [Install]\nWantedBy=sysinit.target\n";

/// With a vendor's containerd unit, the daemon must still read our config
/// (<https://github.com/kubernetes/kops/pull/12177>).
#[test]
#[ignore = "needs root on Linux"]
fn ignition_leads_to_a_pod_with_a_read_only_usr_and_the_os_own_containerd() {
    let cluster = cluster();
    let config = layers(&[&minimal(&cluster, &cluster.create_token().unwrap()), &mirror(&cluster, "mirror/images")]);
    let ignition = user_data(&cluster, &config, &["--conf", "-", "--format", "ignition", "--facts", "flatcar"]);
    assert_eq!(serde_json::from_str::<Value>(&ignition).unwrap()["ignition"]["version"], "3.3.0");
    let tools = cluster.prerequisites();
    let files = vec![
        DiskFile::new("/root/config.ign", ignition, 0o600),
        DiskFile::new("/root/ignition", tools.ignition.path.clone(), 0o755),
        DiskFile::new("/root/ignition-validate", tools.ignition_validate.path.clone(), 0o755),
        DiskFile::new("/root/containerd.tar.gz", tools.containerd_1_7.download.clone(), 0o600),
        DiskFile::new("/usr/sbin/runc", tools.runc.download.clone(), 0o755),
        DiskFile::new("/usr/lib/systemd/system/containerd.service", VENDOR_UNIT, 0o644),
        DiskFile::new(
            "/usr/share/containerd/config.toml",
            "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']\n",
            0o644,
        ),
        DiskFile::new("/etc/systemd/system/read-only-usr.service", READ_ONLY_USR, 0o644),
        DiskFile::new("/etc/selinux/config", "SELINUX=disabled\nSELINUXTYPE=targeted\n", 0o644),
    ];
    let node = cluster.boot(NodeOptions { files, ..NodeOptions::default() }).unwrap();
    // These are the stages of Ignition that an initramfs runs. The next boot counts as the first, at which presets
    // apply.
    node.sh("cd /root; tar -xzf containerd.tar.gz -C /usr; ln -s /bin/true /usr/sbin/setfiles
         systemctl enable read-only-usr
         test -z \"$(./ignition-validate config.ign 2>&1)\"
         for stage in fetch files; do
           IGNITION_CONFIG_FILE=config.ign ./ignition -platform file -stage $stage -root / -log-to-stdout
         done
         umount /etc/machine-id || true; echo uninitialized >/etc/machine-id")
        .unwrap();
    node.reboot().unwrap();

    assert_eq!(agent_result(&node), "0", "{}", node.journal("nodeup").unwrap());
    cluster.wait_ready(&node).unwrap();
    assert_pulls_through_the_mirror(&cluster, &node);
    assert!(runtime(&cluster).starts_with("containerd://1.7."));
    assert_eq!(node.sh("test ! -w /usr; ls /opt/bin").unwrap(), "kubelet\nnodeup\n");
    assert!(node.sh("/opt/bin/nodeup facts --output json").unwrap().contains("\"containerdVersion\": \"1.7."));
    assert!(
        cluster
            .file_server_log()
            .iter()
            .all(|request| !request.path.contains("containerd-") && !request.path.contains("runc"))
    );
}

#[test]
#[ignore = "needs root on Linux"]
fn user_data_runs_only_an_agent_that_has_its_hash() {
    let world = World::bare();
    let (node, cluster) = (&world.node, &world.cluster);
    let agent = "#!/bin/sh\necho \"$@\" >/run/ran\n";
    node.write("/run/agent", agent, 0o755).unwrap();
    let packed = cluster.publish("agent.xz", node.exec(&["xz", "--stdout", "/run/agent"]).unwrap().stdout);
    let tampered = cluster.publish("tampered", agent.replace("ran", "tampered"));
    let script = |urls: &str| {
        let flags = format!("--format shell --conf https://files.test/node.yaml --agent-sha256 {}", sha256(agent));
        node.sh(&format!("nodeup userdata {flags} {urls}")).unwrap()
    };
    let (bad, good) =
        (script(&format!("--agent-url {tampered}")), script(&format!("--agent-url {tampered} --agent-url {packed}")));
    // This machine now has the real agent, which is not the pinned one.
    let refusal = node.exec(&["sh", "-c", &bad]).unwrap();
    assert!(
        !refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("does not have the SHA-256")
    );
    assert_eq!(node.sh("ls -A /usr/local/bin; ls /run/ran /run/tampered 2>/dev/null || true").unwrap(), "nodeup\n");

    assert!(node.exec(&["sh", "-c", &good]).unwrap().status.success());
    assert_eq!(node.read("/run/ran").unwrap(), "install --conf https://files.test/node.yaml\n");
}
