//! A NodeConfig's `spec`, with its layers merged as nodeadm merges them.

mod json;
mod reader;

use std::collections::BTreeMap;

use nodeup_render::settings::{Data, Fields};
use nodeup_types::{Located, Origin, Problems};

use self::reader::{Reader, Section};
pub(crate) use self::reader::{Text, Texts};

pub(crate) const GROUP: &str = "node.eks.aws";
pub(crate) const API_VERSION: &str = "node.eks.aws/v1alpha1";
pub(crate) const KIND: &str = "NodeConfig";

pub(crate) type Variables = BTreeMap<String, Located<String>>;

/// Later layers win. An empty text or list overrides nothing, and the kubelet's flags add up.
#[derive(Clone, Default)]
pub(crate) struct Spec {
    /// Where the last `cluster` is, or else the last document.
    pub(crate) cluster_origin: Option<Origin>,
    pub(crate) name: Text,
    pub(crate) endpoint: Text,
    /// In base64.
    pub(crate) ca: Text,
    pub(crate) cidr: Text,
    pub(crate) is_on_outpost: bool,
    pub(crate) id: Text,

    pub(crate) kubelet_config: Fields,
    pub(crate) kubelet_flags: Texts,
    pub(crate) max_pods_expression: Text,

    /// The TOML of each layer.
    pub(crate) containerd_config: Texts,
    pub(crate) base_runtime_spec: Fields,

    pub(crate) storage_strategy: Text,
    pub(crate) mount_path: Text,
    pub(crate) disabled_mounts: Texts,
    /// By service, or `default` for all.
    pub(crate) environment: BTreeMap<String, Located<Variables>>,
    pub(crate) nameservers: Texts,
    pub(crate) domains: Texts,

    pub(crate) feature_gates: BTreeMap<String, bool>,
}

impl Spec {
    pub(crate) fn has_gate(&self, name: &str) -> bool {
        self.feature_gates.get(name) == Some(&true)
    }

    /// Merges one document over the others.
    pub(crate) fn add(&mut self, document: &Located<Data>, problems: &mut Problems) {
        let mut reader = Reader { problems };
        let top = reader.section(Some(document), &["apiVersion", "kind", "metadata", "spec", "status"]);
        for (key, expected) in [("apiVersion", API_VERSION), ("kind", KIND)] {
            if top.get(key).and_then(|field| field.text()) != Some(expected) {
                let origin = &top.get(key).unwrap_or(document).origin;
                let cause = format!("a NodeConfig of nodeadm's has the {key} {expected}");
                return reader.problems.error(origin, cause, format!("write `{key}: {expected}`"));
            }
        }
        let spec = reader.section(top.get("spec"), &["cluster", "containerd", "featureGates", "instance", "kubelet"]);
        let origin = spec.get("cluster").map(|cluster| cluster.origin.clone()).or(self.cluster_origin.take());
        self.cluster_origin = origin.or(Some(document.origin.clone()));
        self.add_cluster(spec, &mut reader);
        self.add_daemons(spec, &mut reader);
        self.add_instance(spec, &mut reader);

        let gates = reader.section(spec.get("featureGates"), &["FastImagePull", "InstanceIdNodeName"]);
        for (name, gate) in gates.entries() {
            self.feature_gates.extend(reader.boolean(Some(gate)).map(|is_on| (name.clone(), is_on)));
        }
    }

    fn add_cluster(&mut self, spec: Section<'_>, reader: &mut Reader<'_>) {
        let keys = ["apiServerEndpoint", "certificateAuthority", "cidr", "enableOutpost", "id", "name"];
        let cluster = reader.section(spec.get("cluster"), &keys);
        reader.set_text(&mut self.name, cluster.get("name"));
        reader.set_text(&mut self.endpoint, cluster.get("apiServerEndpoint"));
        reader.set_text(&mut self.ca, cluster.get("certificateAuthority"));
        reader.set_text(&mut self.cidr, cluster.get("cidr"));
        reader.set_text(&mut self.id, cluster.get("id"));
        self.is_on_outpost |= reader.boolean(cluster.get("enableOutpost")) == Some(true);
    }

    fn add_daemons(&mut self, spec: Section<'_>, reader: &mut Reader<'_>) {
        let kubelet = reader.section(spec.get("kubelet"), &["config", "flags", "maxPodsExpression"]);
        merge(&mut self.kubelet_config, reader.map(kubelet.get("config")).entries());
        self.kubelet_flags.extend(reader.texts(kubelet.get("flags")));
        reader.set_text(&mut self.max_pods_expression, kubelet.get("maxPodsExpression"));

        let containerd = reader.section(spec.get("containerd"), &["baseRuntimeSpec", "config"]);
        self.containerd_config.extend(reader.text(containerd.get("config")));
        merge(&mut self.base_runtime_spec, reader.map(containerd.get("baseRuntimeSpec")).entries());
    }

    fn add_instance(&mut self, spec: Section<'_>, reader: &mut Reader<'_>) {
        let instance = reader.section(spec.get("instance"), &["environment", "localStorage", "network"]);
        let storage = reader.section(instance.get("localStorage"), &["disabledMounts", "mountPath", "strategy"]);
        reader.set_text(&mut self.storage_strategy, storage.get("strategy"));
        reader.set_text(&mut self.mount_path, storage.get("mountPath"));
        reader.set_texts(&mut self.disabled_mounts, storage.get("disabledMounts"));

        let network = reader.section(instance.get("network"), &["domains", "nameservers"]);
        reader.set_texts(&mut self.nameservers, network.get("nameservers"));
        reader.set_texts(&mut self.domains, network.get("domains"));

        for (service, given) in reader.map(instance.get("environment")).entries() {
            let variables = self.environment.entry(service.clone()).or_default();
            variables.origin = given.origin.clone();
            for (name, value) in reader.map(Some(given)).entries() {
                let text = reader.text(Some(value)).map(|text| text.value).unwrap_or_default();
                variables.value.insert(name.clone(), Located { value: text, origin: value.origin.clone() });
            }
        }
    }
}

/// Maps merge at every depth. Anything else replaces, a null too.
pub(crate) fn merge<'a>(fields: &mut Fields, later: impl IntoIterator<Item = (&'a String, &'a Located<Data>)>) {
    for (name, field) in later {
        match (fields.get_mut(name).map(|known| &mut known.value), &field.value) {
            (Some(Data::Map(known)), Data::Map(inner)) => merge(known, inner),
            _ => _ = fields.insert(name.clone(), field.clone()),
        }
    }
}
