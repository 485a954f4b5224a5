//! The contents of the files that hold certificates and keys.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_cluster::{Keypair, PrivateKey};
use nodeup_plan::{Content, Lookup, Reach};
use nodeup_types::NodePath;

use super::on_disk::OnDisk;
use crate::Request;

#[derive(Default)]
pub(crate) struct Certificates {
    files: BTreeMap<NodePath, Lookup<Vec<u8>>>,
    /// The files of each certificate that the disk had no good copy of.
    unusable: BTreeSet<NodePath>,
}

impl Certificates {
    pub(crate) fn content(&self, path: &NodePath) -> Lookup<Vec<u8>> {
        self.files.get(path).cloned().unwrap_or_default()
    }

    pub(crate) fn replaces_unusable(&self, path: &NodePath) -> bool {
        self.unusable.contains(path)
    }

    /// Where the store was not read, a dry run goes by what the last generation took from it.
    pub(super) fn add_stored(&mut self, request: &Request<'_>) {
        for (path, file) in &request.plan.files {
            let Content::Stored(stored) = &file.content else { continue };
            let last = request.previous.and_then(|plan| plan.files.get(path));
            let is_current = request.root.exists(path) && last.is_none_or(|last| last.content == file.content);
            let content = match &stored.value {
                Some(value) => {
                    // kOps encodes a key anew as it writes it, and that is no reason to restart a pod.
                    let key = PrivateKey::parse(value.expose());
                    let on_disk = request.root.read(path).ok().flatten().and_then(PrivateKey::parse);
                    let kept = on_disk.filter(|on_disk| Some(on_disk) == key.as_ref());
                    Lookup::Known(kept.as_ref().map_or(value.expose(), PrivateKey::pem).to_vec())
                }
                None if is_current => Lookup::Skipped,
                None if request.reach == Reach::Disk => Lookup::Pending,
                None => {
                    (request.warn)(format!("{path} was not written, since the store was not read"));
                    Lookup::Skipped
                }
            };
            self.files.insert(path.clone(), content);
        }
    }

    pub(super) fn add(&mut self, on_disk: &OnDisk<'_>, keypair: Lookup<&Keypair>) {
        for location in &on_disk.locations {
            self.files
                .insert(location.path.clone(), keypair.clone().map(|keypair| location.content(on_disk.name, keypair)));
            self.unusable.extend(on_disk.usable().is_none().then(|| location.path.clone()));
        }
    }
}
