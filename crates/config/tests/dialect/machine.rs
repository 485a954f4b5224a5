//! Packages, volumes and images.

use nodeup_plan::{Facts, PackageManager, Plan};
use nodeup_types::NodePath;

use crate::{MINIMAL, read};

fn os(id: &str, like: &[&str]) -> Facts {
    Facts { os_id: id.into(), os_id_like: like.iter().map(|id| (*id).into()).collect(), ..Facts::default() }
}

#[track_caller]
fn plan(layer: &str, facts: &Facts) -> Plan {
    let (plan, diagnostics) = read(&[MINIMAL, layer]).render(facts);
    plan.unwrap_or_else(|| panic!("{:#?}", diagnostics.shown))
}

#[track_caller]
fn assert_refused(layer: &str, facts: &Facts, words: &str) {
    let (plan, diagnostics) = read(&[MINIMAL, layer]).render(facts);
    let says = |shown: String| shown.contains(words) && shown.contains("1.yaml:1:");
    assert!(
        plan.is_none() && diagnostics.shown.iter().any(|one| says(one.to_string())),
        "{layer}: {:#?}",
        diagnostics.shown
    );
}

#[test]
fn the_package_manager_follows_the_distribution_and_gets_its_files_first() {
    let layer = "packages: [a]\nfiles: [{path: /etc/yum.repos.d/a.repo, content: ''}, {path: /etc/a, content: ''}]";
    for (facts, manager) in [(os("ubuntu", &[]), PackageManager::Apt), (os("ol", &["fedora"]), PackageManager::Dnf)] {
        let packages = plan(layer, &facts).packages.unwrap();
        assert_eq!((packages.manager, packages.inputs), (manager, [NodePath::fixed("/etc/yum.repos.d/a.repo")].into()));
    }
    assert_refused(layer, &os("flatcar", &[]), "takes no packages");
    assert_refused(layer, &os("arch", &[]), "set `node.os`");
}

#[test]
fn the_sandbox_image_is_pinned_wherever_it_is_set() {
    let by_toml =
        "containerd: {config: \"plugins.'io.containerd.cri.v1.images'.pinned_images.sandbox = 'r.test/b:1'\"}";
    for (layer, name) in [
        ("{}", "registry.k8s.io/pause:3.10.2"),
        ("containerd: {sandboxImage: a}", "docker.io/library/a:latest"),
        (by_toml, "r.test/b:1"),
    ] {
        assert_eq!(plan(layer, &Facts::default()).pinned_images, [name.to_owned()].into());
    }
}

#[test]
fn what_cannot_work_is_refused_at_its_place() {
    for (layer, words) in [
        ("packages: [--force-yes]", "not the name of a package"),
        ("packages: [systemd-]", "not the name of a package"),
        ("packages: [a b]", "not the name of a package"),
        ("volumes: [{path: /a}]", "device"),
        ("volumes: [{device: /a.img, path: /a}]", "is not a device"),
        ("volumes: [{device: /dev/a, path: /}]", "it is the root"),
        ("volumes: [{device: /dev/a, path: /var}]", "would cover files in /var/lib/nodeup"),
        ("volumes: [{device: /dev/a, path: /sys/a}]", "would cover"),
        ("volumes: [{device: /dev/a, path: /a, filesystem: ../a}]", "not the name of a file system"),
        ("volumes: [{device: /dev/a, path: /a, options: [\"a\\n[Unit]\"]}]", "control character"),
        ("volumes: [{device: /dev/a, path: /a}, {device: /dev/b, path: /a/}]", "another volume is mounted at /a"),
        ("volumes: [{device: /dev/a, path: /a}, {device: /dev/a, path: /b}]", "already another volume"),
        ("images: [{pinned: true}]", "or an `archive`"),
        ("images: [{name: A}]", "not an image reference"),
        ("images: [{name: a}, {name: 'docker.io/library/a:latest'}]", "listed twice"),
        ("images: [{name: a, archive: {file: /a}}]", "together with `name`"),
        ("images: [{archive: /a.tar}]", "{file: PATH}"),
    ] {
        assert_refused(layer, &Facts::default(), words);
    }
}
