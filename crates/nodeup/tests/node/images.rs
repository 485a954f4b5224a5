//! Images in a real containerd.

use std::io::Write;

use nodeup_testbed::{ARCH, sha256};
use serde_json::json;

use crate::world::{BARE_FACTS, CONTAINERD, KUBELET, World};

/// An image of busybox as `docker save` writes it, with this name. Each mark gives another image.
pub(crate) fn archive(world: &World, name: &str, mark: &str) -> Vec<u8> {
    let tar = |files: &[(&str, &[u8])]| {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, bytes) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o755);
            archive.append_data(&mut header, path, *bytes).unwrap();
        }
        archive.into_inner().unwrap()
    };
    let layer = tar(&[("busybox", &std::fs::read(&world.cluster.prerequisites().busybox.path).unwrap())]);
    let config = json!({
        "architecture": ARCH,
        "os": "linux",
        "config": {"Cmd": ["/busybox", "sleep", "inf"], "Labels": {"mark": mark}},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    tar(&[
        ("layer.tar", &layer),
        ("config.json", config.to_string().as_bytes()),
        ("manifest.json", manifest.to_string().as_bytes()),
    ])
}

fn listed(world: &World, name: &str) -> String {
    world.node.sh(&format!("ctr -n k8s.io images list name=={name} | tail -n +2")).unwrap()
}

fn is_pinned(world: &World, name: &str) -> bool {
    listed(world, name).contains("io.cri-containerd.pinned=pinned")
}

/// systemd may call containerd started long before it serves
/// (<https://github.com/kubernetes-sigs/image-builder/issues/173>), and garbage collection removes a sandbox image that
/// is not pinned (<https://github.com/awslabs/amazon-eks-ami/issues/1597>).
#[test]
#[ignore = "needs root on Linux"]
fn images_are_in_place_before_the_kubelet_and_fetched_only_when_they_differ() {
    let is_slow = crate::world::is_slow_lane();
    for version in ["2.1.9"].into_iter().chain(is_slow.then_some("1.7.24")) {
        let world = World::bare();
        let node = &world.node;
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&archive(&world, "private.test/pause:7", "")).unwrap();
        let sandbox = gzip.finish().unwrap();
        let (hash, url) = (sha256(&sandbox), world.cluster.publish("pause.tgz", sandbox));
        node.write("/opt/app.tar", archive(&world, "app:1", "first"), 0o644).unwrap();

        // systemd calls this containerd started well before it serves. The hook sees what the kubelet would.
        let late = format!(
            "containerd: {{version: {version}, sandboxImage: 'private.test/pause:7'}}\n\
             files:\n- path: /etc/systemd/system/containerd.service.d/late.conf\n  content: |\n    [Service]\n    \
             Type=simple\n    ExecStart=\n    ExecStart=sh -c 'sleep 2; exec containerd'\n\
             - path: /etc/systemd/system/kubelet.service.d/look.conf\n  content: |\n    [Service]\n    \
             ExecStartPre=sh -c 'ctr -n k8s.io images list -q >>/run/seen || echo none >>/run/seen'\n"
        );
        let layer = |pinned: bool, more: &str| {
            format!(
                "{late}images:\n- {{name: 'images.test/busybox:1', pinned: {pinned}}}\n\
                 - {{archive: {{file: /opt/app.tar}}, pinned: true}}\n- archive: {{urls: ['{url}'], sha256: '{hash}'}}\n{more}"
            )
        };
        let predicted = world.run(&layer(true, ""), &["--dry-run", "--facts", BARE_FACTS]);
        let ran = world.apply(&layer(true, ""));
        assert_eq!((&ran.report["effects"], ran.units()), (&predicted.report["effects"], predicted.units()));
        let seen = node.read("/run/seen").unwrap();
        for name in ["images.test/busybox:1", "docker.io/library/app:1", "private.test/pause:7"] {
            assert!(seen.contains(name) && !seen.contains("none"), "{name}: {seen}");
            assert!(is_pinned(&world, name), "{name}");
        }
        assert!(world.cluster.registry_log().unwrap().iter().any(|line| line.contains("/v2/mirror/images/busybox/")));
        world.cluster.wait_ready(node).unwrap();
        world.cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
        let pulls = world.cluster.registry_log().unwrap().len();
        world.assert_idempotent(&layer(true, ""), &[CONTAINERD, KUBELET]);
        assert_eq!(world.cluster.registry_log().unwrap().len(), pulls);

        // A changed archive is imported again, and an image that is no longer to be pinned is unpinned.
        let before = listed(&world, "docker.io/library/app:1");
        node.write("/opt/app.tar", archive(&world, "app:1", "second"), 0o644).unwrap();
        let ran = world.change(&layer(false, ""), &[CONTAINERD, KUBELET]);
        let import = json!({"action": "import", "archive": "/opt/app.tar", "pinned": true});
        assert_eq!(ran.report["effects"], json!([import, {"action": "unpin", "image": "images.test/busybox:1"}]));
        assert_ne!(listed(&world, "docker.io/library/app:1"), before);
        assert!(is_pinned(&world, "docker.io/library/app:1") && !is_pinned(&world, "images.test/busybox:1"));

        // An image that garbage collection has removed is imported again from the cache.
        node.sh("ctr -n k8s.io images remove private.test/pause:7").unwrap();
        world.cluster.stop_file_server();
        world.change(&layer(false, ""), &[CONTAINERD, KUBELET]);
        assert!(is_pinned(&world, "private.test/pause:7"));

        // An image that cannot be fetched leaves a live node as it was.
        let before = world.invocations(&[CONTAINERD, KUBELET]);
        node.write("/opt/broken.tar", "no archive", 0o644).unwrap();
        for (image, words) in [
            ("name: 'registry.k8s.io/absent:1'", "cannot pull registry.k8s.io/absent:1"),
            ("archive: {file: /opt/absent.tar}", "no image archive /opt/absent.tar"),
            ("archive: {file: /opt/broken.tar}", "cannot import /opt/broken.tar"),
        ] {
            let ran = world.run(&layer(false, &format!("- {image}\nkubelet: {{config: {{maxPods: 9}}}}")), &[]);
            ran.assert_fails(1, &[words]);
            assert_eq!(ran.report["changes"], json!([]));
        }
        assert_eq!(world.apply(&layer(false, "")).report["result"], "unchanged");
        assert_eq!(world.invocations(&[CONTAINERD, KUBELET]), before);
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_new_node_pulls_the_images_of_the_daemon_sets_that_fit_it() {
    let world = World::bare();
    let cluster = &world.cluster;
    crate::pool::create(cluster, include_str!("../../../../deploy/prepull-rbac.yaml"));
    // No scheduler runs, so the kubelet pulls none of these.
    for (name, pool) in [("fits", "web"), ("other", "gpu"), ("missing", "web")] {
        if name != "missing" {
            cluster.publish_image(name, &[]).unwrap();
        }
        let selector = json!({"pool": pool, "kubernetes.io/os": "linux"});
        let pod = json!({"nodeSelector": selector, "containers": [{"name": "main", "image": format!("registry.k8s.io/{name}:1")}]});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}});
        let object = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec});
        crate::pool::create(cluster, &object.to_string());
    }
    let ran = world.apply("node: {labels: {pool: web}}");
    let images = world.node.sh("ctr -n k8s.io images list --quiet").unwrap();
    assert!(images.contains("/fits:1") && !images.contains("/other:1"), "{images}");
    assert!(ran.log.contains("leaving an image to the kubelet") && ran.report["warnings"] == json!([]), "{}", ran.log);
}
