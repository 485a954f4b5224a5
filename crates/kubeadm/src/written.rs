//! The manifests as kubeadm has written them, so that a later edit can be told from those.

use nodeup_host::Root;
use nodeup_types::{Mode, NodePath};

use crate::manifest::Manifests;
use crate::{Error, Manifest};

const DIRECTORY: &str = "/var/lib/nodeup/written-manifests";

pub(crate) fn read(root: &Root) -> Manifests {
    Manifest::read_all_in(root, &NodePath::fixed(DIRECTORY))
}

pub(crate) fn save(root: &Root, manifests: &Manifests) -> Result<(), Error> {
    for (component, manifest) in manifests {
        let path = Manifest::path_in(&NodePath::fixed(DIRECTORY), component);
        root.write(&path, manifest.pod.to_string().as_bytes(), Mode::PRIVATE)?;
    }
    Ok(())
}
