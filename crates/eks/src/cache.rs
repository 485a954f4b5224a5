//! The file of `--config-cache`: the merged spec, and what was found out about the instance.

use nodeup_config::Input;
use nodeup_plan::Facts;
use nodeup_types::mask_credentials;
use serde_json::{Value, json};

use crate::Config;
use crate::spec::{API_VERSION, KIND};

#[derive(Clone, PartialEq)]
pub struct Cache(Value);

impl Cache {
    /// nodeadm's own file is read too.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|cache: &Value| cache["spec"].is_object()).map(Self)
    }

    pub fn of(config: &Config, facts: &Facts) -> Self {
        let (instance, mut document) = (&facts.instance, config.to_json());
        document["status"] = json!({
            "instance": {
                "id": instance.instance_id,
                "region": instance.region,
                "type": instance.instance_type,
                "availabilityZone": instance.zone,
                "mac": instance.mac,
                "privateDnsName": instance.private_dns_name,
            },
            "default": {"sandboxImage": crate::machine::sandbox_image(facts)},
            "kubeletVersion": config.kubelet_version(facts).map(|version| format!("v{version}")),
        });
        Self(document)
    }

    pub fn text(&self) -> String {
        format!("{:#}\n", self.0)
    }

    /// Whether only root may read it.
    pub fn is_secret(&self) -> bool {
        self.config().holds_secret() || mask_credentials(&self.text()).is_some()
    }

    /// The spec as a document, for a run whose sources give none.
    pub fn document(&self, name: &str) -> Input {
        let document = json!({"apiVersion": API_VERSION, "kind": KIND, "spec": self.0["spec"]});
        Input { name: name.into(), bytes: format!("{document:#}").into() }
    }

    pub fn has_spec_of(&self, config: &Config) -> bool {
        self.config().to_json() == config.to_json()
    }

    /// The name that EC2 has given this instance, which spares a call to its API.
    pub fn private_dns_name(&self, instance_id: &str) -> Option<&str> {
        let instance = &self.0["status"]["instance"];
        instance["privateDnsName"].as_str().filter(|name| !name.is_empty() && instance["id"] == instance_id)
    }

    fn config(&self) -> Config {
        Config::read(&crate::Layers { node_configs: vec![self.document("")], ..Default::default() })
    }
}
