//! The pods that the kubelet runs from a plan's manifests, and which of them a change restarts.
//!
//! The kubelet replaces a pod whose manifest has changed. It does not notice a change to a file that the pod mounts.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_types::{NodePath, items};
use serde::Serialize;
use serde_json::Value;

use crate::{Body, Change, ClusterConfiguration, Content, Plan, Upkeep, View};

#[derive(Clone, Debug)]
pub struct StaticPod {
    pub manifest: NodePath,
    pub namespace: String,
    /// The kubelet appends the node's name.
    pub name: String,
    /// The host's paths that each container mounts.
    mounts: BTreeMap<String, Vec<String>>,
    /// None if kubeadm writes the manifest.
    document: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodRestart {
    pub name: String,
    pub because: BTreeSet<NodePath>,
}

impl PodRestart {
    pub fn reason(&self) -> String {
        format!("{} changed", self.because.iter().map(NodePath::as_str).collect::<Vec<_>>().join(", "))
    }
}

impl Plan {
    pub fn static_pods(&self) -> Vec<StaticPod> {
        let manifests = self.files.iter().filter(|(path, _)| path.is_manifest());
        let pods = manifests.filter_map(|(path, file)| match &file.content {
            Content::Text(text) => StaticPod::parse(path, text.as_bytes()),
            Content::Binary(bytes) => StaticPod::parse(path, &bytes.0),
            Content::Secret(secret) => StaticPod::parse(path, secret.expose()),
            _ => None,
        });
        let configuration = self.control_plane.as_ref().map(|it| it.configuration.clone().unwrap_or_default());
        pods.chain(configuration.iter().flat_map(StaticPod::of_kubeadm)).collect()
    }

    /// By a manifest of the plan's own, and not by one that kubeadm writes.
    pub fn runs_api_server(&self) -> bool {
        self.static_pods().iter().any(|pod| pod.name == "kube-apiserver" && pod.document.is_some())
    }
}

impl StaticPod {
    /// Those that its manifest names, if the plan has that.
    pub fn images(&self) -> Vec<String> {
        let lists = self.document.iter().flat_map(|pod| [&pod["spec"]["initContainers"], &pod["spec"]["containers"]]);
        lists.flat_map(items).filter_map(|container| Some(container["image"].as_str()?.into())).collect()
    }

    fn parse(manifest: &NodePath, text: &[u8]) -> Option<Self> {
        let document = meaning(text)?;
        let (metadata, spec) = (&document["metadata"], &document["spec"]);
        let host_path = |mount: &Value| {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"])?;
            let path = volume["hostPath"]["path"].as_str()?.trim_end_matches('/');
            let path = format!("{path}/{}", mount["subPath"].as_str().unwrap_or_default());
            // What mounts the whole host, as etcd-manager does, is not taken to read all of it.
            Some(path.trim_end_matches('/').to_owned()).filter(|path| !path.is_empty())
        };
        let mounts = items(&spec["containers"]).filter_map(|container| {
            let paths = items(&container["volumeMounts"]).filter_map(host_path).collect();
            Some((container["name"].as_str()?.to_owned(), paths))
        });
        Some(Self {
            manifest: manifest.clone(),
            namespace: metadata["namespace"].as_str().unwrap_or("default").into(),
            name: metadata["name"].as_str()?.into(),
            mounts: mounts.collect(),
            document: Some(document),
        })
    }

    /// Those that may mount a file of the plan. The API server mounts all of `pki`.
    fn of_kubeadm(configuration: &ClusterConfiguration) -> [Self; 3] {
        let pod = |name: &str, section: &str, always: Option<&str>| {
            let volumes = configuration.get(&format!("/{section}/extraVolumes")).into_iter().flat_map(items);
            let paths = volumes.filter_map(|volume| volume["hostPath"].as_str()).chain(always);
            Self {
                manifest: NodePath::fixed("/etc/kubernetes/manifests").join(format!("{name}.yaml")),
                namespace: "kube-system".into(),
                name: name.into(),
                mounts: [(name.into(), paths.map(|path| path.trim_end_matches('/').into()).collect())].into(),
                document: None,
            }
        };
        [
            pod("kube-apiserver", "apiServer", Some("/etc/kubernetes/pki")),
            pod("kube-controller-manager", "controllerManager", None),
            pod("kube-scheduler", "scheduler", None),
        ]
    }

    /// The containers that mount any of these paths.
    pub fn readers_of(&self, paths: &BTreeSet<NodePath>) -> Vec<&str> {
        let readers = self.mounts.iter().filter(|(_, mounts)| paths.iter().any(|path| covers(mounts, path)));
        readers.map(|(name, _)| name.as_str()).collect()
    }

    /// None if the pod is new, or nothing that it reads changes. Seeded files, such as its log, do not count.
    pub fn restart_for(&self, plan: &Plan, changes: &[Change]) -> Option<PodRestart> {
        let mut because = BTreeSet::new();
        if let Some(change) = changes.iter().find(|change| change.path == self.manifest && change.rewrites) {
            let is_respelled = matches!(change.before.as_ref()?, View::File { body: Body::Text(old), .. }
                if meaning(old.as_bytes()) == self.document);
            because.extend((!is_respelled).then(|| self.manifest.clone()));
        }
        let is_read = |change: &&Change| {
            // kubeadm replaces its pod for the flag that names a new file, and for one that no longer does.
            let is_edit = change.before.is_some() && change.after.is_some();
            change.rewrites
                && (is_edit || self.document.is_some())
                && change.after != Some(View::Directory)
                && plan.files.get(&change.path).is_none_or(|file| file.upkeep != Upkeep::Seed)
                && self.mounts.values().any(|mounts| covers(mounts, &change.path))
        };
        because.extend(changes.iter().filter(is_read).map(|change| change.path.clone()));
        (!because.is_empty()).then(|| PodRestart { name: self.name.clone(), because })
    }
}

fn covers(mounts: &[String], path: &NodePath) -> bool {
    mounts.iter().any(|mount| path.as_str() == mount || path.beneath(mount).is_some())
}

/// A manifest less its zero values, most of which the kubelet cannot tell from absent ones.
fn meaning(text: &[u8]) -> Option<Value> {
    serde_saphyr::from_slice(text).ok().and_then(without_zeros)
}

fn without_zeros(value: Value) -> Option<Value> {
    let pruned = match value {
        Value::Array(list) => list.into_iter().map(|item| without_zeros(item).unwrap_or_default()).collect(),
        Value::Object(map) => map.into_iter().filter_map(|(key, item)| Some((key, without_zeros(item)?))).collect(),
        scalar => scalar,
    };
    let is_zero = match &pruned {
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.is_empty(),
        scalar => scalar.is_null() || *scalar == false || *scalar == 0 || *scalar == "",
    };
    (!is_zero).then_some(pruned)
}
