//! The manifests as kubeadm would write them. Its dry run makes those in a scratch directory.

use std::collections::BTreeMap;

use nodeup_cluster::KubeadmConfig;
use nodeup_host::{Lock, Root, teardown};
use nodeup_plan::{ClusterConfiguration, Content, ControlPlane, KUBEADM_PATCHES, Plan};
use nodeup_types::{Mode, NodePath, Version};
use serde_json::{Value, json};

use crate::command::{Command, SCRATCH};
use crate::documents::{Documents, Secrets};
use crate::hand_edits::{Generated, is_edited};
use crate::manifest::{API_SERVER, Manifests};
use crate::{Applied, Error, Manifest, written};

/// A config may move kubeadm in the same change as it upgrades the control plane.
const OTHER_PLACES: [&str; 2] = ["/usr/local/bin/kubeadm", "/usr/bin/kubeadm"];

/// Has an entry for each manifest that is not known to be as kubeadm wrote it. If there is none, it runs no kubeadm.
pub(crate) async fn for_edited(
    root: &Root,
    (plan, wanted): (&Plan, &ControlPlane),
    applied: &Applied,
    cluster: &KubeadmConfig,
) -> Result<BTreeMap<&'static str, Generated>, Error> {
    let (mut written, mut edited) = (written::read(root), Manifest::read_all(root));
    // Someone may have run the upgrade by hand.
    let is_upgraded = edited.get(API_SERVER).and_then(Manifest::version).as_ref() == Some(&wanted.version);
    edited.retain(|component, on_disk| written.get(component).is_none_or(|written| is_edited(on_disk, written)));
    edited.retain(|component, _| !wanted.discards(&format!("manifests.{component}")));
    if edited.is_empty() {
        return Ok(BTreeMap::new());
    }
    let (lock, version) = (Command::lock(root).await?, if is_upgraded { &wanted.version } else { &applied.version });
    let generator = Generator { root, plan, wanted, lock: &lock, version, endpoint: cluster.endpoint.as_deref() };
    let mut plain = generator.run(&applied.configuration, json!({"patches": null})).await.map_err(|error| {
        let remedy = "if they have no edits to keep, list `manifests` under `takeOver.discard`";
        Error::Failed(format!("{error}\nSo the manifests cannot be checked for edits; {remedy}"))
    })?;
    let mut planned = generator.run(wanted.configuration.as_ref().unwrap_or(&cluster.configuration), json!({})).await?;
    let generated = |component: &'static str| {
        let (plain, planned) = plain.remove(component).zip(planned.remove(component))?;
        Some((component, Generated { written: written.remove(component).unwrap_or(plain.clone()), plain, planned }))
    };
    Ok(edited.into_keys().filter_map(generated).collect())
}

pub(crate) struct Generator<'a> {
    pub(crate) root: &'a Root,
    pub(crate) plan: &'a Plan,
    pub(crate) wanted: &'a ControlPlane,
    pub(crate) lock: &'a Lock,
    pub(crate) version: &'a Version,
    pub(crate) endpoint: Option<&'a str>,
}

impl Generator<'_> {
    /// `overrides` replaces fields of the InitConfiguration, which otherwise has the plan's patches and timeouts.
    pub(crate) async fn run(&self, configuration: &ClusterConfiguration, overrides: Value) -> Result<Manifests, Error> {
        let (root, scratch) = (self.root, NodePath::fixed(SCRATCH).join("manifests"));
        let (server, (host, port)) = (Manifest::read(root, API_SERVER), Manifest::own_address(root)?);
        let address = server.as_ref().and_then(Manifest::announced_address).unwrap_or((&host, port));
        let documents = Documents { plan: self.plan, wanted: self.wanted, secrets: &Secrets::default() };
        let mut documents = documents.of_member(address, configuration, self.version, self.endpoint);
        let places = [self.wanted.kubeadm.clone()].into_iter().chain(OTHER_PLACES.map(NodePath::fixed));
        let program = { places }.find(|path| root.exists(path)).unwrap_or(self.wanted.kubeadm.clone());

        let generate = async {
            documents[0]["patches"] = self.copy_patches(&scratch.join("patches"))?;
            overrides.as_object().into_iter().flatten().for_each(|(name, value)| documents[0][name] = value.clone());
            for words in ["init phase control-plane all", "init phase etcd local"] {
                let command = Command::new(root, &program, self.lock, words).with_config(documents.clone());
                command.dry_run_in(&scratch).run().await?;
            }
            // kubeadm may make a directory of its own in there for each call.
            let manifests = Manifests::from_iter(
                root.list(&scratch).iter().chain([&scratch]).flat_map(|it| Manifest::read_all_in(root, it)),
            );
            match manifests.contains_key(API_SERVER) {
                true => Ok(manifests),
                false => Err(Error::Failed(format!("the dry run of {program} has written no manifests"))),
            }
        };
        teardown::remove_tree(root, &scratch)?;
        root.make_directory(&scratch)?;
        let generated = generate.await;
        teardown::remove_tree(root, &scratch)?;
        generated
    }

    /// The plan's patches are not yet in their place. Gives the field that names them.
    fn copy_patches(&self, directory: &NodePath) -> Result<Value, Error> {
        for (path, file) in self.plan.files.iter().filter(|(path, _)| path.beneath(KUBEADM_PATCHES).is_some()) {
            let text = match &file.content {
                Content::Text(text) => text.clone().into_bytes(),
                Content::Secret(text) => text.expose().to_vec(),
                _ => self.root.read(path)?.unwrap_or_default(),
            };
            self.root.write(&directory.join(path.name()), &text, Mode::PRIVATE)?;
        }
        Ok(self.wanted.patches.map(|_| json!({"directory": directory})).unwrap_or_default())
    }
}
