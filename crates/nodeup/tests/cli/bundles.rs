//! `nodeup bundle`, `--bundle` and `downloads.mirror`, beneath `--root`.

use nodeup_testbed::http::{Response, Server};
use nodeup_testbed::sha256;
use serde_json::json;

use crate::releases::Releases;
use crate::workspace::{MINIMAL, Workspace};

/// Every name is an image for amd64 with no layer.
fn registry() -> Server {
    let config = json!({"os": "linux", "architecture": "amd64"}).to_string();
    let manifest = json!({"config": {"digest": format!("sha256:{}", sha256(&config))}, "layers": []});
    Server::on_loopback(move |request| match request.path.contains("/manifests/") {
        true => Response::ok(&manifest),
        false => Response::ok(&config),
    })
    .unwrap()
}

fn elf(machine: u8) -> Vec<u8> {
    [&b"\x7fELF"[..], &[0; 14], &[machine, 0]].concat()
}

#[test]
fn a_bundle_is_repeatable_stands_in_for_every_server_and_is_refused_if_it_does_not_fit() {
    let (releases, registry) = (Releases::start(), registry());
    let sandbox = format!("containerd: {{sandboxImage: '{}/pause:1'}}", registry.url().trim_start_matches("http://"));
    let workspace = Workspace::new(&format!("{}\n---\n{sandbox}", releases.config()));
    workspace.write("amd64", elf(0x3e));
    workspace.write("arm64", elf(0xb7));
    let make = |flags: &str| workspace.run(&format!("bundle --conf base.yaml {flags}"));
    make("--out a --agent amd64 --dry-run")
        .exits(0)
        .says(&["Would write a, for amd64: nodeup, 4 downloads and 1 image"]);
    make("--out a --agent amd64 --arch arm64").exits(2).says(&["amd64 is no program for linux/arm64"]);
    make("--out a --agent arm64 --arch arm64").exits(1).says(&["no image for linux/arm64"]);
    make("--out base.yaml --agent amd64").exits(2).says(&["is no bundle"]);
    assert_eq!(std::fs::read_dir(workspace.path("")).unwrap().count(), 3);
    let bytes = ["a", "b"].map(|name| {
        make(&format!("--out {name} --agent amd64")).exits(0);
        std::fs::read(workspace.path(name)).unwrap()
    });
    assert!(bytes[0] == bytes[1] && workspace.mode("a") == 0o600);

    let requests = releases.requests().len();
    let apply = |flags: &str| workspace.run(&format!("--conf base.yaml --root node {flags}"));
    apply("--bundle a --facts debian-13-arm64").exits(2).says(&["is for amd64", "--arch arm64"]);
    workspace.write("cut", &bytes[0][..bytes[0].len() / 2]);
    for (name, cause) in [("cut", "cut short"), ("base.yaml", "no bundle"), ("absent", "check the path")] {
        apply(&format!("--bundle {name}")).exits(2).says(&[cause]);
    }
    apply("--bundle a --facts debian-13").exits(0);
    assert_eq!((releases.requests().len(), workspace.read("node/usr/local/sbin/runc")), (requests, "runc".into()));
    apply("--bundle a --facts debian-13 --dry-run").exits(0).hides("the bundle lacks");
    let newer = releases.layer("runc", "newer");
    for command in ["--dry-run --bundle a --facts debian-13", "--dry-run --bundle a --facts debian-13 --root node"] {
        workspace.with(&newer, command).exits(0).says(&["the bundle lacks runc"]).hides("lacks kubelet");
    }
    let other = workspace.with(&newer, "--root node --bundle a --facts debian-13");
    other.exits(0).says(&["the bundle lacks"]);
    let with_image = workspace.with("images: [{name: 'a.test/b:1'}]", "--dry-run --bundle a");
    with_image.exits(0).says(&["the bundle lacks the image a.test/b:1"]);
    assert_eq!(workspace.read("node/usr/local/sbin/runc"), "newer");
}

#[test]
fn an_unpinned_download_is_found_in_the_bundle_whatever_the_mirror() {
    let releases = Releases::start();
    let workspace = Workspace::new(&format!("{}\n---\nkubelet: {{download: null}}", releases.config()));
    let kubelet = "near/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet";
    workspace.write(kubelet, "published");
    workspace.write(&format!("{kubelet}.sha256"), sha256("published"));
    workspace.write("agent", elf(0x3e));
    let mirror = |name: &str| {
        let url = format!("file://{}", workspace.path(name).display());
        format!("downloads: {{mirror: '{url}'}}\ncontainerd: {{sandboxImage: 'own.test/pause:1'}}\n")
    };
    workspace.with(&mirror("near"), "bundle --out a --agent agent --without-image own.test/pause:1").exits(0);
    let apply = "--root node --bundle a --facts debian-13";
    workspace.with(&mirror("absent"), apply).exits(0);
    assert_eq!(workspace.read("node/usr/local/bin/kubelet"), "published");
    let newer = mirror("absent") + "kubelet: {version: 1.34.4}";
    workspace.with(&newer, apply).exits(1).says(&["the bundle lacks"]);
}

#[test]
fn one_key_points_every_publisher_at_a_mirror() {
    let listing = Workspace::new(MINIMAL).with("downloads: {mirror: 'https://mirror.test/k8s/'}", "render").exits(0);
    let listing =
        listing.says(&["https://mirror.test/k8s/dl.k8s.io/release/", "https://mirror.test/k8s/github.com/containerd/"]);
    listing.hides("https://dl.k8s.io").hides("https://github.com");
}

#[test]
fn a_bundle_for_arm64_has_that_agent_and_no_image_that_is_left_out() {
    let releases = Releases::start();
    let workspace =
        Workspace::new(&format!("{}\n---\ncontainerd: {{sandboxImage: 'own.test/pause:1'}}", releases.config()));
    workspace.write("arm64", elf(0xb7));
    let make = "bundle --conf base.yaml --out a --arch arm64 --agent arm64 --without-image own.test/pause:1";
    workspace.run(make).exits(0).says(&["for arm64: nodeup, 4 downloads and 0 images"]);
    let mut archive = tar::Archive::new(std::fs::File::open(workspace.path("a")).unwrap());
    archive.entries().unwrap().next().unwrap().unwrap().unpack(workspace.path("unpacked")).unwrap();
    assert!(std::fs::read(workspace.path("unpacked")).unwrap() == elf(0xb7) && workspace.mode("unpacked") == 0o755);
    workspace.run("--conf base.yaml --root node --bundle a --facts debian-13-arm64").exits(0);
}

#[test]
fn a_bundle_leaves_out_the_sandbox_image_of_eks_machines_and_no_other_on_localhost() {
    let list = |config: &str, facts: &str| {
        let workspace = Workspace::new(config);
        workspace.write("agent", elf(0x3e));
        workspace.run(&format!("bundle --conf base.yaml --facts {facts} --out a --dry-run --agent agent"))
    };
    list(crate::eks::USER_DATA, "eks-al2023").exits(0).says(&["0 images"]).hides("localhost");
    let native = format!("{}\n---\ncontainerd: {{sandboxImage: 'localhost/pause:1'}}", Releases::start().config());
    list(&native, "debian-13").exits(0).says(&["localhost/pause:1"]);
}
