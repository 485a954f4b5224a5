//! A copy of the manifests and certificates from before an upgrade or a renewal. kubeadm moves and rewrites them in
//! place, and restores nothing if it is killed.

use nodeup_host::{Root, teardown};
use nodeup_types::{Mode, NodePath};

use crate::files::{Leaf, kubernetes};
use crate::manifest::{COMPONENTS, ETCD, Manifests};
use crate::{Error, Manifest, written};

const DIRECTORY: &str = "/var/lib/nodeup/control-plane";

fn copy_of(path: &NodePath) -> NodePath {
    NodePath::fixed(DIRECTORY).join(path.beneath("/etc/kubernetes").unwrap_or(path.name()))
}

pub(crate) fn save(root: &Root) -> Result<(), Error> {
    teardown::remove_tree(root, &NodePath::fixed(DIRECTORY))?;
    for path in COMPONENTS.map(Manifest::path).into_iter().chain(Leaf::all().flat_map(|leaf| leaf.files)) {
        root.read(&path)?.map(|bytes| root.write(&copy_of(&path), &bytes, Mode::PRIVATE)).transpose()?;
    }
    let earlier = Vec::from_iter(kubeadms_copies(root).map(|path| path.to_string()));
    Ok(root.write(&earlier_copies(), earlier.join("\n").as_bytes(), Mode::PRIVATE).map(drop)?)
}

/// Keeps the manifests that kubeadm is about to write. A config may change between two attempts, so there may be several.
pub(crate) fn expect(root: &Root, manifests: &Manifests) -> Result<(), Error> {
    for (component, manifest) in manifests {
        let path = expected_in(component).join(manifest.digest.to_string());
        root.write(&path, manifest.pod.to_string().as_bytes(), Mode::PRIVATE)?;
    }
    Ok(())
}

/// What a component's manifest may be while an upgrade is unfinished: the earlier one, or one that was expected.
pub(crate) fn candidates(root: &Root, component: &str) -> Vec<Manifest> {
    let paths = root.list(&expected_in(component)).into_iter().chain([copy_of(&Manifest::path(component))]);
    paths.filter_map(|path| Manifest::parse(&root.read(&path).ok()??)).collect()
}

fn expected_in(component: &str) -> NodePath {
    NodePath::fixed(DIRECTORY).join("expected").join(component)
}

/// Puts back each manifest and certificate that is missing or half written.
pub(crate) fn repair(root: &Root) -> Result<(), Error> {
    let manifests = COMPONENTS.into_iter().filter(|it| Manifest::read(root, it).is_none()).map(Manifest::path);
    let leaves = Leaf::all().filter(|leaf| leaf.expiry(root).is_none()).flat_map(|leaf| leaf.files);
    leaves.chain(manifests).try_for_each(|path| put_back(root, &path))
}

/// Puts back the certificates whose names a configuration gives.
pub(crate) fn restore_named_certificates(root: &Root) -> Result<(), Error> {
    let mut files = ["apiserver", "etcd/peer", "etcd/server"].into_iter().flat_map(|name| Leaf::named(name).files);
    files.try_for_each(|path| put_back(root, &path))
}

/// Puts back every manifest, as kubeadm does after an error.
pub(crate) fn restore(root: &Root, keeps_new_etcd: bool) -> Result<(), Error> {
    repair(root)?;
    restore_named_certificates(root)?;
    let kept = Manifest::read(root, ETCD).filter(|etcd| keeps_new_etcd && has_new_image(root, ETCD, etcd));
    let kept = Manifests::from_iter(kept.map(|etcd| (ETCD, etcd)));
    written::save(root, &kept)?;
    let may_go_back = |component: &&str| !kept.contains_key(component);
    COMPONENTS.into_iter().filter(may_go_back).try_for_each(|component| put_back(root, &Manifest::path(component)))
}

/// Whether a component of Kubernetes has another manifest than before.
pub(crate) fn has_new_manifests(root: &Root) -> bool {
    COMPONENTS.into_iter().any(|component| component != ETCD && has_new_manifest(root, component))
}

pub(crate) fn has_new_manifest(root: &Root, component: &str) -> bool {
    let path = Manifest::path(component);
    root.digest(&path) != root.digest(&copy_of(&path))
}

/// Whether kubeadm has replaced a manifest, though it may have put that back.
pub(crate) fn has_moved_manifests(root: &Root) -> bool {
    let saved = root.changed_at(&earlier_copies());
    let is_moved =
        |path: NodePath| root.exists(&copy_of(&path)) && root.changed_at(&path).is_none_or(|at| Some(at) > saved);
    COMPONENTS.map(Manifest::path).into_iter().any(is_moved)
}

/// Removes the copies of etcd's data that kubeadm has made since [`save`]. kubeadm would keep them for ever.
pub(crate) fn prune(root: &Root) -> Result<(), Error> {
    let Some(earlier) = root.text(&earlier_copies()) else { return Ok(()) };
    for path in kubeadms_copies(root).filter(|path| !earlier.lines().any(|line| line == path.as_str())) {
        teardown::remove_tree(root, &path)?;
    }
    Ok(())
}

fn earlier_copies() -> NodePath {
    NodePath::fixed(DIRECTORY).join("earlier-backups")
}

fn kubeadms_copies(root: &Root) -> impl Iterator<Item = NodePath> {
    root.list(&kubernetes("tmp")).into_iter().filter(|path| path.name().starts_with("kubeadm-"))
}

fn has_new_image(root: &Root, component: &str, new: &Manifest) -> bool {
    let old = root.text(&copy_of(&Manifest::path(component))).and_then(|text| Manifest::parse(text.as_bytes()));
    old.is_some_and(|old| old.image() != new.image())
}

fn put_back(root: &Root, path: &NodePath) -> Result<(), Error> {
    let mode = if path.name().ends_with(".crt") { Mode::PUBLIC } else { Mode::PRIVATE };
    root.read(&copy_of(path))?.map(|bytes| root.write(path, &bytes, mode)).transpose()?;
    Ok(())
}
