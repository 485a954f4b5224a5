use std::time::Duration;

use anyhow::ensure;
use nodeup_testbed::program::Run;
use nodeup_testbed::{ARCH, Cluster, ClusterOptions, DiskFile, Node, NodeOptions, wait_for};

#[test]
#[ignore = "needs root on Linux"]
fn nodes_boot_from_user_data_cut_off_and_keep_their_disks() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let node = cluster
        .boot(NodeOptions {
            user_data: Some("#!/bin/sh\ngreet >>/var/log/greetings\n".into()),
            files: vec![DiskFile::new("/bin/greet", "#!/bin/sh\necho hello from $(hostname)\n", 0o755)],
            ..NodeOptions::named("first")
        })
        .unwrap();
    assert_eq!(node.read("/var/log/greetings").unwrap(), "hello from first\n");
    assert_eq!(node.sh("systemctl --failed --no-legend").unwrap(), "");
    assert!(node.sh("echo why >&2; false").unwrap_err().to_string().ends_with("why"));

    // A shutdown stops every process and then lets it go on, which must not leave our side of a command stopped.
    let mut paused = node.command("sh").args(["-c", "(sleep 0.3; kill -CONT $$) & kill -STOP $$"]).spawn().unwrap();
    let ended = wait_for("a command that was stopped to end", Duration::from_secs(10), || {
        ensure!(paused.try_wait()?.is_some(), "it still runs");
        Ok(())
    });
    _ = paused.kill();
    assert!(paused.wait().unwrap().success(), "{ended:?}");

    // The only way on is the gateway, which knows nothing but the cluster.
    assert_eq!(node.sh("ip route show default").unwrap().trim(), "default via 10.77.0.1 dev eth0");
    let routes = cluster.command("ip").arg("route").text().unwrap();
    let destinations: Vec<_> = routes.lines().filter_map(|route| route.split(' ').next()).collect();
    assert_eq!(destinations, ["10.77.0.0/24", &node.pod_subnet()]);
    assert_eq!(node.sh("findmnt -no OPTIONS /proc/sys | cut -d, -f1").unwrap(), "ro\n");

    let second = cluster.boot(NodeOptions::named("second")).unwrap();
    assert_ne!(second.pod_subnet(), node.pod_subnet());
    second.sh("test ! -e /bin/greet; test ! -e /var/lib/cloud/instance; touch /old /var/lib/kubelet/old").unwrap();
    assert!(cluster.boot(NodeOptions::named("second")).is_err(), "the name is taken");
    drop(second);
    let second = cluster.boot(NodeOptions::named("second")).unwrap();
    second.sh("test ! -e /old; test ! -e /var/lib/kubelet/old").unwrap();
    second.install("/bin/sh", "/opt/new/sh").unwrap();
    assert_eq!(second.sh("stat -c %a /opt/new/sh").unwrap(), "755\n");

    // Its recorded pid must never lead a command to some other process.
    second.exec(&["systemctl", "poweroff"]).unwrap();
    wait_for("the node to halt", Duration::from_secs(60), || {
        ensure!(second.sh("true").is_err_and(|error| error.to_string().ends_with("has halted")), "it runs");
        Ok(())
    })
    .unwrap();

    node.write("/var/lib/kubelet/state", "kept", 0o600).unwrap();
    node.write("/etc/sysctl.d/test.conf", "net.ipv4.ip_default_ttl = 77\nkernel.panic = 10\n", 0o644).unwrap();
    for restart in [Node::reboot, Node::power_cut] {
        node.write("/run/volatile", "", 0o644).unwrap();
        let (boot_id, journald) = (node.boot_id().unwrap(), node.invocation_id("systemd-journald").unwrap());
        restart(&node).unwrap();
        assert_ne!(node.boot_id().unwrap(), boot_id);
        assert_eq!(node.read("/proc/sys/kernel/random/boot_id").unwrap().trim(), node.boot_id().unwrap());
        assert_ne!(node.invocation_id("systemd-journald").unwrap(), journald);
        assert!(node.read("/run/volatile").is_err());
        assert_eq!(node.read("/var/lib/kubelet/state").unwrap(), "kept");
        assert_eq!(node.read("/var/log/greetings").unwrap(), "hello from first\n");
        assert_eq!(node.sh("sysctl -n net.ipv4.ip_default_ttl kernel.panic").unwrap(), "77\n10\n");
    }
    assert_eq!(node.journal("multi-user.target").unwrap().matches("Stopped target").count(), 1);
}

#[test]
#[ignore = "needs root on Linux"]
fn nodes_download_from_the_publishers_the_file_server_and_the_registry() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let builds = cluster.prerequisites();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    let fetch = |urls: &str, then: &str| node.sh(&format!("cd /tmp; curl -fsSL --remote-name-all {urls}; {then}"));
    let status = |url: &str| node.sh(&format!("curl -so /dev/null -w '%{{http_code}}' {url}")).unwrap();

    let kubelet = format!("https://dl.k8s.io/release/v{}/bin/linux/{ARCH}/kubelet{{,.sha256}}", builds.kubelet.version);
    let checked = "echo \"$(<kubelet.sha256)  kubelet\" | sha256sum -c; chmod +x kubelet; ./kubelet --version";
    assert!(fetch(&kubelet, checked).unwrap().contains(&builds.kubelet.version));

    let containerd = |version: &str| {
        let name = format!("containerd-{version}-linux-{ARCH}.tar.gz");
        (format!("https://github.com/containerd/containerd/releases/download/v{version}/{name}"), name)
    };
    for (version, build) in [("2.9.9", &builds.containerd_2), ("1.7.0", &builds.containerd_1_7)] {
        let (url, name) = containerd(version);
        let checked = format!("sha256sum -c {name}.sha256sum; tar -xf {name} bin/containerd; bin/containerd --version");
        assert!(fetch(&format!("{url}{{,.sha256sum}}"), &checked).unwrap().contains(&build.version));
        assert_eq!(status(&url), "302");
    }
    assert_eq!(status(&containerd("1.6.20").0), "404");

    let runc = format!("https://github.com/opencontainers/runc/releases/download/v1.3.3/runc.{{{ARCH},sha256sum}}");
    assert_eq!(fetch(&runc, "sha256sum -c --ignore-missing runc.sha256sum").unwrap(), format!("runc.{ARCH}: OK\n"));
    let name = format!("cni-plugins-linux-{ARCH}-v1.8.0.tgz");
    let cni = format!("https://github.com/containernetworking/plugins/releases/download/v1.8.0/{name}{{,.sha256}}");
    assert!(fetch(&cni, &format!("sha256sum -c {name}.sha256; tar -tf {name}")).unwrap().contains("\n./ptp\n"));

    let url = cluster.publish("notes/a.txt", "0123456789");
    assert_eq!(node.sh(&format!("curl -fsS -r 7- {}", url.replace("https:", "http:"))).unwrap(), "789");
    let request = cluster.file_server_log().pop().unwrap();
    assert_eq!((request.path.as_str(), request.header("range")), ("/notes/a.txt", Some("bytes=7-")));

    cluster.stop_file_server();
    const CURL_CANNOT_CONNECT: i32 = 7;
    assert_eq!(node.exec(&["curl", &url]).unwrap().status.code(), Some(CURL_CANNOT_CONNECT));
    let accept = "-H 'Accept: application/vnd.oci.image.manifest.v1+json'";
    assert_eq!(status(&format!("{accept} https://registry.k8s.io/v2/pause/manifests/3.10.1")), "200");
    assert_eq!(status(&format!("{accept} {}/v2/mirror/other/busybox/manifests/1", cluster.registry_url())), "200");
    assert!(cluster.registry_log().unwrap()[0].contains("GET /v2/pause/manifests/3.10.1 "));
    cluster.start_file_server().unwrap();
    assert_eq!(status(&url), "200");
}
