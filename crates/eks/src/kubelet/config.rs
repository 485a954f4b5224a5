//! config.json, which has EKS' defaults, and the drop-in that has the config's own fields.

use nodeup_plan::{File, Taint};
use nodeup_render::parts::{Identity, fields_from_json, typed_kubelet_fields};
use nodeup_render::settings::{Data, Fields, Settings};
use nodeup_types::Problems;
use serde_json::{Map, Value, json};

use super::kubeconfig::CA;
use super::max_pods;
use crate::files::json_file;
use crate::machine::is_eks_image;
use crate::node::Node;
use crate::soci;
use crate::spec::merge;

pub(super) const CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
pub(super) const DROP_INS: &str = "/etc/kubernetes/kubelet/config.json.d";
const DROP_IN: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";
pub(super) const TAINTS: &str = "registerWithTaints";
const CIPHERS: [&str; 8] = [
    "ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "ECDHE_RSA_WITH_CHACHA20_POLY1305",
    "RSA_WITH_AES_128_GCM_SHA256",
    "RSA_WITH_AES_256_GCM_SHA384",
];

pub(super) fn defaults(node: Node<'_>, problems: &mut Problems) -> Map<String, Value> {
    let (facts, max_pods) = (node.facts, max_pods::of(node, problems));
    let mut config = json!({
        "address": "0.0.0.0",
        "authentication": {
            "anonymous": {"enabled": false},
            "webhook": {"enabled": true, "cacheTTL": "2m0s"},
            "x509": {"clientCAFile": CA},
        },
        "authorization": {"mode": "Webhook", "webhook": {"cacheAuthorizedTTL": "5m0s", "cacheUnauthorizedTTL": "30s"}},
        "cgroupDriver": "systemd",
        "cgroupRoot": "/",
        "clusterDNS": [node.cluster.dns],
        "clusterDomain": "cluster.local",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "featureGates": {"RotateKubeletServerCertificate": true},
        "hairpinMode": "hairpin-veth",
        "kubeReserved": {
            "cpu": format!("{}m", reserved_millicores(facts.eks.cpus)),
            "ephemeral-storage": "1Gi",
            "memory": format!("{}Mi", 11 * max_pods + 255),
        },
        "kubeReservedCgroup": "/runtime",
        "logging": {"verbosity": 2},
        "maxPods": max_pods,
        "protectKernelDefaults": true,
        "readOnlyPort": 0,
        "serializeImagePulls": false,
        "serverTLSBootstrap": true,
        "systemReservedCgroup": "/system",
        "tlsCipherSuites": CIPHERS.map(|name| format!("TLS_{name}")),
    });
    if node.release >= (1, 33) {
        config["featureGates"]["DynamicResourceAllocation"] = true.into();
    }
    if node.release >= (1, 34) {
        config["featureGates"]["MutableCSINodeAllocatableCount"] = true.into();
        config["shutdownGracePeriod"] = "2m30s".into();
        config["shutdownGracePeriodCriticalPods"] = "30s".into();
    }
    if soci::is_used(node) {
        config["imageServiceEndpoint"] = format!("unix://{}", soci::SOCKET).into();
    }
    // The EKS image's /etc/resolv.conf has the real servers. Others have a stub that pods cannot reach.
    if facts.systemd_resolved && !is_eks_image(facts) {
        config["resolvConf"] = "/run/systemd/resolve/resolv.conf".into();
    }
    if node.os().read_only_usr {
        config["volumePluginDir"] = "/var/lib/kubelet/volumeplugins".into();
    }
    config.as_object().cloned().unwrap_or_default()
}

/// 6% of the first CPU, 1% of the second, 0.5% of the next two, and 0.25% of the rest.
fn reserved_millicores(cpus: u32) -> u32 {
    let tenths = |cpu: u32| [600, 100, 50, 50].get(cpu as usize).copied().unwrap_or(25);
    (0..cpus.min(4)).map(tenths).sum::<u32>().saturating_add(cpus.saturating_sub(4).saturating_mul(25)) / 10
}

/// The NodeConfig's fields, with those over them that the native layers state or imply.
pub(super) fn stated(Node { spec, native, release, .. }: Node<'_>, problems: &mut Problems) -> Fields {
    let mut implied = Map::new();
    if !native.cluster.dns.is_empty() {
        implied.insert("clusterDNS".into(), json!(native.cluster.dns));
    }
    implied.extend(native.cluster.domain.iter().map(|domain| ("clusterDomain".into(), json!(domain.value))));
    implied.extend(native.node.swap.iter().filter(|swap| swap.value).map(|_| ("failSwapOn".into(), json!(false))));

    let mut fields = spec.kubelet_config.clone();
    merge(&mut fields, &typed_kubelet_fields(&native.kubelet.config, release, problems));
    merge(&mut fields, &fields_from_json(&implied, "kubelet.config."));
    fields
}

pub(super) fn files(settings: &Settings, identity: &Identity) -> Vec<(&'static str, File)> {
    let with_header = |mut fields: Map<String, Value>| {
        fields.entry("kind").or_insert("KubeletConfiguration".into());
        fields.entry("apiVersion").or_insert("kubelet.config.k8s.io/v1beta1".into());
        json_file(fields.into())
    };
    let mut defaults = settings.kubelet.own.as_ref().map(|own| own.defaults.clone()).unwrap_or_default();
    defaults.extend(identity.provider_id.iter().map(|id| ("providerID".into(), json!(id))));
    let mut files = vec![(CONFIG, with_header(defaults))];

    let mut stated = Data::Map(settings.kubelet.config.clone()).to_json().as_object().cloned().unwrap_or_default();
    // The flag would replace Karpenter's taint, so a native layer's taints join it here.
    if let Some(taints) = stated.get_mut(TAINTS).and_then(Value::as_array_mut) {
        let is_like = |known: &Value, taint: &Taint| known["key"] == *taint.key && known["effect"] == *taint.effect;
        taints.retain(|known| !identity.taints.iter().any(|taint| is_like(known, taint)));
        taints.extend(identity.taints.iter().map(|taint| json!(taint)));
    }
    files.extend((!stated.is_empty()).then(|| (DROP_IN, with_header(stated))));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_further_cpu_reserves_less() {
        assert_eq!([1, 2, 3, 4, 5, 8, 96].map(reserved_millicores), [60, 70, 75, 80, 82, 90, 310]);
    }
}
