use nodeup_render::Component;
use nodeup_testbed::{ARCH, Cluster, ClusterOptions, NodeOptions, sha256};
use serde_json::Value;

use super::{CLUSTER, NODEUP};

#[test]
#[ignore = "needs root on Linux"]
fn hashes_come_from_the_publishers_checksum_files() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    node.install(NODEUP, "/usr/local/bin/nodeup").unwrap();
    let builds = cluster.prerequisites();
    let config = format!("{CLUSTER}kubelet:\n  version: {}\n", builds.kubelet.version);
    node.write("/node.yaml", &config, 0o600).unwrap();

    // The testbed has no other architecture.
    assert!(node.sh("nodeup pin --conf /node.yaml").unwrap_err().to_string().contains("404"));
    assert_eq!(node.read("/node.yaml").unwrap(), config);

    let pin = format!("nodeup pin --conf /node.yaml --arch {ARCH}");
    let report: Value = serde_json::from_str(&node.sh(&format!("{pin} --output json")).unwrap()).unwrap();
    let pinned = node.read("/node.yaml").unwrap();
    for (index, release) in [&builds.kubelet, &builds.containerd_2, &builds.runc, &builds.cni].into_iter().enumerate() {
        assert_eq!(report["pins"][index]["sha256"][ARCH], release.sha256);
        assert!(pinned.contains(&release.sha256), "{pinned}");
    }
    assert!(pinned.contains(&format!("cni:\n  version: {}\n", Component::Cni.default_version().unwrap())));
    assert!(cluster.file_server_log().iter().all(|request| request.path.contains(".sha256")));

    cluster.publish("/runc", "a build of our own".to_owned());
    node.write("/own.yaml", "runc: {download: {urls: ['http://files.test/runc']}}\n", 0o644).unwrap();
    node.sh(&format!("{pin} --conf /own.yaml --trust-http")).unwrap();
    assert!(node.read("/own.yaml").unwrap().contains(&sha256("a build of our own")));

    cluster.stop_file_server();
    assert_eq!(node.sh(&format!("{pin} --check")).unwrap(), "Everything is pinned.\n");
}
