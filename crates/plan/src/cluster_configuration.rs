//! kubeadm's ClusterConfiguration, reduced to what it says beyond kubeadm's defaults, so that two can be compared.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use nodeup_types::{GoDuration, Invalid, Version, names_a_secret};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Inherited;

pub const KUBEADM_API: &str = "kubeadm.k8s.io/v1beta4";
/// nodeup gives these from other keys of the config.
const OF_OTHER_KEYS: [&str; 4] = ["/apiVersion", "/controlPlaneEndpoint", "/kind", "/kubernetesVersion"];
const DEFAULTS: [(&str, &str); 9] = [
    ("/caCertificateValidityPeriod", "87600h"),
    ("/certificateValidityPeriod", "8760h"),
    ("/certificatesDir", "/etc/kubernetes/pki"),
    ("/clusterName", "kubernetes"),
    ("/encryptionAlgorithm", "RSA-2048"),
    ("/etcd/local/dataDir", "/var/lib/etcd"),
    ("/imageRepository", "registry.k8s.io"),
    ("/networking/dnsDomain", "cluster.local"),
    ("/networking/serviceSubnet", "10.96.0.0/12"),
];
/// kubeadm would write these into the manifests, and the cluster would not work with what it has stored.
const FIXED: [&str; 7] = [
    "caCertificateValidityPeriod",
    "clusterName",
    "encryptionAlgorithm",
    "etcd.local.dataDir",
    "networking.dnsDomain",
    "networking.podSubnet",
    "networking.serviceSubnet",
];
const SECTIONS: [&str; 4] = ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"];
/// Each list of names, with kubeadm's name for the certificate that has them.
const NAMES: [(&str, &str); 3] = [
    ("/apiServer/certSANs", "apiserver"),
    ("/etcd/local/peerCertSANs", "etcd-peer"),
    ("/etcd/local/serverCertSANs", "etcd-server"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClusterConfiguration(Map<String, Value>);

impl ClusterConfiguration {
    pub fn new(document: Value) -> Self {
        match without_defaults(document, "") {
            Some(Value::Object(fields)) => Self(fields),
            _ => Self::default(),
        }
    }

    /// As kubeadm reads it. `endpoint` is None for a cluster that has none.
    pub fn document(&self, version: &Version, endpoint: Option<&str>) -> Value {
        let mut document = self.0.clone();
        document.insert("apiVersion".into(), KUBEADM_API.into());
        document.insert("kind".into(), "ClusterConfiguration".into());
        document.insert("kubernetesVersion".into(), format!("v{version}").into());
        document.extend(endpoint.map(|endpoint| ("controlPlaneEndpoint".into(), endpoint.into())));
        let mut document = Value::from(document);
        document.sort_all_objects();
        document
    }

    /// The value at a JSON pointer such as `/etcd/external`.
    pub fn get(&self, place: &str) -> Option<&Value> {
        place.split('/').skip(2).try_fold(self.0.get(place.split('/').nth(1)?)?, |value, key| value.get(key))
    }

    /// The text there, or kubeadm's default.
    pub fn text(&self, place: &str) -> &str {
        self.get(place).and_then(Value::as_str).or(default_at(place)).unwrap_or_default()
    }

    /// Whether a variable that it gives a component is named like a secret.
    pub fn holds_secret(&self) -> bool {
        let mut variables = SECTIONS.iter().flat_map(|section| self.entries(section, "extraEnvs"));
        variables.any(|it| it.get("value").is_some() && it["name"].as_str().is_some_and(names_a_secret))
    }

    /// Each flag whose value is a path, with that path as the host has it.
    pub fn named_files(&self) -> Vec<(String, String)> {
        let text = |entry: &Value, field: &str| entry[field].as_str().unwrap_or_default().to_owned();
        let mut files = Vec::new();
        for section in SECTIONS {
            for flag in self.entries(section, "extraArgs").filter(|flag| text(flag, "value").starts_with('/')) {
                let path = text(flag, "value");
                let on_host = |it: &Value| Some(text(it, "hostPath") + path.strip_prefix(&text(it, "mountPath"))?);
                files.push((
                    text(flag, "name"),
                    self.entries(section, "extraVolumes").find_map(on_host).unwrap_or(path.clone()),
                ));
            }
        }
        files
    }

    fn entries(&self, section: &str, list: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.get(&format!("{section}/{list}")).and_then(Value::as_array).into_iter().flatten()
    }

    pub fn certificate_lifetime(&self) -> Duration {
        self.text("/certificateValidityPeriod").parse::<GoDuration>().map_or(Duration::ZERO, |lifetime| lifetime.0)
    }

    /// The keys at which the two differ, such as `apiServer.extraArgs`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        differences(Some(&self.0), Some(&other.0))
    }

    pub fn check_change_from(&self, old: &Self) -> Result<(), Invalid> {
        let mut keys = old.differences(self);
        keys.retain(|key| FIXED.contains(&key.as_str()));
        if old.get("/etcd/external").is_some() != self.get("/etcd/external").is_some() {
            keys.push("etcd.external".into());
        }
        if keys.is_empty() {
            return Ok(());
        }
        let cause = format!("{} cannot change in a cluster that runs", keys.join(", "));
        Err(Invalid::new(cause, "put that back in `controlPlane.clusterConfiguration`, or build a new cluster"))
    }

    pub(crate) fn renamed_certificates<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = &'static str> + 'a {
        NAMES.into_iter().filter(|(place, _)| self.get(place) != new.get(place)).map(|(_, certificate)| certificate)
    }

    /// What `kubeadm init` is going to publish for the cluster's kubelets.
    pub fn inherited(&self, version: &Version) -> Inherited {
        let subnet = self.text("/networking/serviceSubnet").split(',').next().and_then(|it| it.trim().parse().ok());
        let dns = subnet.map(|subnet: IpNet| match subnet.network() {
            IpAddr::V4(first) => IpAddr::V4(first.to_bits().saturating_add(10).into()),
            IpAddr::V6(first) => IpAddr::V6(first.to_bits().saturating_add(10).into()),
        });
        let kubelet = json!({
            "authentication": {"anonymous": {"enabled": false}, "webhook": {"enabled": true}},
            "authorization": {"mode": "Webhook"},
            "cgroupDriver": "systemd",
            "clusterDNS": dns.as_slice(),
            "clusterDomain": self.text("/networking/dnsDomain"),
            "healthzBindAddress": "127.0.0.1",
            "healthzPort": 10248,
            "rotateCertificates": true,
        });
        Inherited::new(kubelet, &self.document(version, None), version)
    }
}

fn default_at(place: &str) -> Option<&'static str> {
    DEFAULTS.into_iter().find(|(known, _)| *known == place).map(|(_, default)| default)
}

fn without_defaults(value: Value, place: &str) -> Option<Value> {
    let value = match value {
        Value::Object(fields) => {
            let keep = |(name, value): (String, Value)| {
                without_defaults(value, &format!("{place}/{name}")).map(|value| (name, value))
            };
            fields.into_iter().filter_map(keep).collect()
        }
        Value::Array(items) => items.into_iter().filter_map(|item| without_defaults(item, place)).collect(),
        // kubeadm writes `240h` back as `240h0m0s`.
        Value::String(text) if place.ends_with("ValidityPeriod") => {
            text.parse::<GoDuration>().map_or(text, |period| format!("{}s", period.0.as_secs())).into()
        }
        other => other,
    };
    let is_default = match (&value, default_at(place)) {
        (Value::String(text), Some(default)) if place.ends_with("ValidityPeriod") => {
            text.parse::<GoDuration>().ok() == default.parse().ok()
        }
        (Value::String(text), default) => text == default.unwrap_or_default() || text.is_empty(),
        (Value::Bool(is_on), _) => !is_on && !place.starts_with("/featureGates/"),
        (Value::Object(fields), _) => fields.is_empty(),
        (Value::Array(items), _) => items.is_empty(),
        (other, _) => other.is_null(),
    };
    (!is_default && !OF_OTHER_KEYS.contains(&place)).then_some(value)
}

fn differences(left: Option<&Map<String, Value>>, right: Option<&Map<String, Value>>) -> Vec<String> {
    let names: BTreeSet<&String> = left.into_iter().chain(right).flat_map(Map::keys).collect();
    let at = |name: &String| {
        let [left, right] = [left, right].map(|fields| fields?.get(name));
        match [left, right].map(|value| value.and_then(Value::as_object)) {
            [None, None] => Vec::from_iter((left != right).then(|| name.clone())),
            [left, right] => differences(left, right).into_iter().map(|key| format!("{name}.{key}")).collect(),
        }
    };
    names.into_iter().flat_map(at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_kubeadm_writes_back_equals_what_it_was_given() {
        let given = json!({"certificateValidityPeriod": "240h", "apiServer": {"extraArgs": [{"name": "profiling"}]}});
        let written = json!({
            "apiServer": {"extraArgs": [{"name": "profiling", "value": ""}]},
            "caCertificateValidityPeriod": "87600h0m0s",
            "certificateValidityPeriod": "240h0m0s",
            "controlPlaneEndpoint": "api.test:6443",
            "dns": {},
            "etcd": {"local": {"dataDir": "/var/lib/etcd"}},
            "kubernetesVersion": "v1.34.3",
        });
        let (given, written) = (ClusterConfiguration::new(given), ClusterConfiguration::new(written));
        assert_eq!(given, written);
        assert_eq!(given.certificate_lifetime(), Duration::from_secs(240 * 3600));
        let other = ClusterConfiguration::new(json!({"featureGates": {"A": false}}));
        assert_eq!(given.differences(&other), ["apiServer.extraArgs", "certificateValidityPeriod", "featureGates.A"]);
    }

    #[test]
    fn the_dns_address_is_the_tenth_of_the_first_service_subnet() {
        let dns = |subnet: &str| {
            let configuration = ClusterConfiguration::new(json!({"networking": {"serviceSubnet": subnet}}));
            configuration.inherited(&Version::new(1, 34, 0)).kubelet["clusterDNS"][0].clone()
        };
        assert_eq!([dns(""), dns("fd00::/108,10.1.0.0/16")], ["10.96.0.10", "fd00::a"]);
    }
}
