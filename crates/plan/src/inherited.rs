//! What a kubeadm cluster gives each node that joins it.

use nodeup_types::{Sha256Digest, Version};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const USUAL_REPOSITORY: &str = "registry.k8s.io";
/// By the first minor version whose kubeadm has it. A mirror of the cluster's images may have no other tag.
const PAUSE_TAGS: [(u64, &str); 4] = [(36, "3.10.2"), (34, "3.10.1"), (31, "3.10"), (0, "3.9")];
/// kubeadm's own paths, and what is one machine's.
const NOT_INHERITED: [&str; 7] = [
    "/apiVersion",
    "/authentication/x509/clientCAFile",
    "/containerRuntimeEndpoint",
    "/imageServiceEndpoint",
    "/kind",
    "/providerID",
    "/staticPodPath",
];
/// kubeadm copies this from the machine that made the cluster.
const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inherited {
    /// Fields of the KubeletConfiguration.
    pub kubelet: Map<String, Value>,
    /// None if the cluster takes its images from the usual place.
    pub sandbox_image: Option<String>,
}

impl Inherited {
    /// From the documents in the ConfigMaps `kubelet-config` and `kubeadm-config`. One that is absent is null.
    pub fn new(kubelet: Value, cluster: &Value, kubelet_version: &Version) -> Self {
        let version = cluster["kubernetesVersion"].as_str().and_then(Version::find_in);
        let (_, minor) = version.as_ref().unwrap_or(kubelet_version).line();
        let tag = PAUSE_TAGS.iter().find(|(first, _)| minor >= *first).map(|(_, tag)| tag);
        let repository = cluster["imageRepository"].as_str().map(|repository| repository.trim_end_matches('/'));
        let repository = repository.filter(|repository| !["", USUAL_REPOSITORY].contains(repository));
        Self {
            kubelet: stated(kubelet, ""),
            sandbox_image: repository.zip(tag).map(|(repository, tag)| format!("{repository}/pause:{tag}")),
        }
    }

    pub fn digest(&self) -> Sha256Digest {
        Sha256Digest::of(serde_json::json!(self).to_string())
    }
}

/// kubeadm writes many fields that nobody has set, with a zero that stands for the default.
fn stated(table: Value, place: &str) -> Map<String, Value> {
    let Value::Object(fields) = table else { return Map::new() };
    let keep = |(name, value): (String, Value)| {
        let place = format!("{place}/{name}");
        let value = if value.is_object() { stated(value, &place).into() } else { value };
        let is_unset = match place.as_str() {
            "/resolvConf" => value == RESOLVED,
            _ if place.starts_with("/logging/") && (value == 0 || value == "0") => true,
            _ => value.is_null() || value == "" || (value == "0s" && !place.starts_with("/evictionSoft")),
        };
        let is_empty = value.as_object().is_some_and(Map::is_empty);
        (!is_unset && !is_empty && !NOT_INHERITED.contains(&place.as_str())).then_some((name, value))
    };
    fields.into_iter().filter_map(keep).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_someone_has_set_carries_over_and_no_path_of_kubeadms() {
        let published = json!({
            "authentication": {"webhook": {"cacheTTL": "0s", "enabled": true}, "x509": {"clientCAFile": "/pki/ca.crt"}},
            "logging": {"flushFrequency": 0, "options": {"json": {"infoBufferSize": "0"}}},
            "memorySwap": {},
            "registryPullQPS": 0,
            "resolvConf": RESOLVED,
            "staticPodPath": "/manifests",
        });
        let inherited = Inherited::new(published, &Value::Null, &Version::new(1, 34, 0));
        let expected = json!({"authentication": {"webhook": {"enabled": true}}, "registryPullQPS": 0});
        assert_eq!((Value::from(inherited.kubelet), inherited.sandbox_image), (expected, None));
    }

    #[test]
    fn the_sandbox_image_has_the_tag_of_the_clusters_kubeadm() {
        let image = |repository: &str, version: Value| {
            let cluster = json!({"imageRepository": repository, "kubernetesVersion": version});
            Inherited::new(Value::Null, &cluster, &Version::new(1, 34, 0)).sandbox_image
        };
        assert_eq!(image("r.test/k8s/", json!("v1.33.2")).unwrap(), "r.test/k8s/pause:3.10");
        assert_eq!(image("r.test", Value::Null).unwrap(), "r.test/pause:3.10.1");
        assert_eq!(image(USUAL_REPOSITORY, json!("v1.33.2")), None);
    }
}
