//! A merged spec as JSON, as `nodeadm config dump` prints it.

use nodeup_render::merge_toml;
use nodeup_render::settings::Fields;
use serde_json::{Map, Value, json};

use super::{Spec, Text, Texts};

impl Spec {
    /// Empty values are left out, and sections are not.
    pub(crate) fn to_json(&self) -> Value {
        let text = |text: &Text| json!(text.as_deref());
        let texts = |texts: &Texts| texts.iter().map(|text| text.as_str()).collect::<Value>();
        let fields = |fields: &Fields| fields.iter().map(|(name, it)| (name.as_str(), it.to_json())).collect::<Value>();
        let toml = match &self.containerd_config[..] {
            [only] => only.value.clone(),
            several => merge_toml(several),
        };
        let environment = self.environment.iter().map(|(service, variables)| {
            (service.as_str(), variables.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect::<Value>())
        });
        let cluster = stated([
            ("name", text(&self.name)),
            ("apiServerEndpoint", text(&self.endpoint)),
            ("certificateAuthority", text(&self.ca)),
            ("cidr", text(&self.cidr)),
            ("enableOutpost", json!(self.is_on_outpost.then_some(true))),
            ("id", text(&self.id)),
        ]);
        let kubelet = stated([
            ("config", fields(&self.kubelet_config)),
            ("flags", texts(&self.kubelet_flags)),
            ("maxPodsExpression", text(&self.max_pods_expression)),
        ]);
        let mut instance = stated([("environment", environment.collect())]);
        instance["localStorage"] = stated([
            ("strategy", text(&self.storage_strategy)),
            ("mountPath", text(&self.mount_path)),
            ("disabledMounts", texts(&self.disabled_mounts)),
        ]);
        instance["network"] = stated([("nameservers", texts(&self.nameservers)), ("domains", texts(&self.domains))]);

        let mut spec = stated([("featureGates", json!(self.feature_gates))]);
        spec["cluster"] = cluster;
        spec["containerd"] = stated([("config", toml.into()), ("baseRuntimeSpec", fields(&self.base_runtime_spec))]);
        spec["instance"] = instance;
        spec["kubelet"] = kubelet;
        spec
    }
}

fn stated<const N: usize>(entries: [(&str, Value); N]) -> Value {
    let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    let kept = entries.into_iter().filter(|(_, value)| !is_empty(value));
    kept.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>().into()
}
