//! A node that reaches nothing but its API server and a real proxy, and that does not know the servers' CA.

use std::path::Path;

use nodeup_testbed::host_tools::{self, TINYPROXY};
use nodeup_testbed::{Cluster, DiskFile, Node, NodeOptions};

use crate::packages;
use crate::world::{World, agent_result, cluster, minimal, user_data};

pub(crate) fn start_proxy(cluster: &Cluster) -> Node {
    host_tools::require(&[TINYPROXY]).unwrap();
    let files = vec![
        DiskFile::new("/opt/tinyproxy", Path::new(TINYPROXY.file), 0o755),
        DiskFile::new(
            "/opt/tinyproxy.conf",
            "Port 3128\nTimeout 60\nBasicAuth nodes hunter2\nLogLevel Connect\nLogFile \"/run/proxy.log\"\n",
            0o644,
        ),
    ];
    let proxy = cluster.boot(NodeOptions { files, ..NodeOptions::named("proxy") }).unwrap();
    proxy.sh("systemd-run /opt/tinyproxy -d -c /opt/tinyproxy.conf").unwrap();
    proxy
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_one_change_adds_a_proxy_and_an_image_that_needs_it() {
    let world = World::with_a_pod();
    let proxy = start_proxy(&world.cluster);
    world.node.sh("sed 's/registry.k8s.io//' /etc/hosts >/run/hosts; cat /run/hosts >/etc/hosts").unwrap();
    let image = "images: [{name: 'registry.k8s.io/busybox:1'}]\nwait: {timeout: 20s}";
    world.apply(&format!("{image}\nproxy: {{url: 'http://nodes:hunter2@{}:3128', noProxy: [.test]}}", proxy.address()));
    assert!(proxy.read("/run/proxy.log").unwrap().contains("CONNECT registry.k8s.io:443"));
    world.starts_a_pod("after");
}

/// The proxy must apply from the agent's first request, before any script could set it
/// (<https://github.com/awslabs/amazon-eks-ami/issues/2128>).
#[test]
#[ignore = "needs root on Linux"]
fn a_node_boots_through_a_proxy_with_a_login_and_a_private_ca() {
    let cluster = cluster();
    let proxy = start_proxy(&cluster);
    packages::publish(&cluster, &[("agent", &[("etc/agent.conf", "installed")])]);
    let (base, sources) =
        (minimal(&cluster, &cluster.create_token().unwrap()), packages::SOURCES.replace("http:", "https:"));
    let fetched =
        format!("{{path: /etc/fetched, content: {{exec: [curl, -fsS, '{}']}}}}", cluster.publish("a", "by curl"));
    let config = cluster.publish("node.yaml", format!("{base}packages: [agent]\nfiles: [{sources}, {fetched}]"));
    let ca = serde_json::json!(cluster.web_ca_pem());
    let layer = format!("proxy: {{url: 'http://nodes:hunter2@{}:3128'}}\ntrust: {{ca: [{ca}]}}", proxy.address());
    let user_data = user_data(&cluster, &layer, &["--conf", "-", "--conf", &config, "--embed-secrets"]);
    let files = vec![
        DiskFile::new("/etc/hosts", "127.0.0.1 localhost\n10.77.0.1 api.test\n", 0o644),
        // Any other CA will do: cloud-init does not start with none.
        DiskFile::new("/etc/ssl/certs/ca-certificates.crt", cluster.ca_pem(), 0o644),
        DiskFile::new("/usr/local/share/ca-certificates/testbed.crt", "", 0o644),
    ];
    let node = cluster.boot(NodeOptions { files, user_data: Some(user_data), ..NodeOptions::default() }).unwrap();
    assert_eq!(agent_result(&node), "0");
    cluster.wait_ready(&node).unwrap();
    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();

    assert_eq!(["/etc/agent.conf", "/etc/fetched"].map(|path| node.read(path).unwrap()), ["installed", "by curl"]);

    let log = proxy.read("/run/proxy.log").unwrap();
    for host in ["files.test", "dl.k8s.io", "release-assets.githubusercontent.com", "registry.k8s.io"] {
        assert!(log.contains(&format!("CONNECT {host}:443")), "{host}: {log}");
    }
    assert!(!log.contains("api.test"), "{log}");
    assert!(
        !node.sh("journalctl -o cat; cat /var/log/cloud-init-output.log /etc/environment").unwrap().contains("hunter2")
    );
    let variables = node.sh("tr '\\0' '\\n' </proc/$(systemctl show kubelet -P MainPID)/environ").unwrap();
    assert!(variables.contains("HTTPS_PROXY=http://nodes:hunter2@"), "{variables}");
}
