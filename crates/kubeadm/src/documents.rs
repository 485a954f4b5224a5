//! The configuration files that kubeadm is given.

use std::collections::BTreeMap;

use nodeup_plan::{ClusterConfiguration, ControlPlane, Founding, KUBEADM_API, KUBEADM_PATCHES, Plan};
use nodeup_types::{GoDuration, Secret, Version};
use serde_json::{Value, json};

use crate::Applied;

/// nodeup runs the kubelet, which may have started and joined before kubeadm does.
const ALWAYS_IGNORED_CHECKS: [&str; 3] = [
    "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
    "FileAvailable--etc-kubernetes-kubelet.conf",
    "Port-10250",
];

/// What the control plane's sources give. They are read only for an init or a join.
#[derive(Default)]
pub struct Secrets {
    pub token: Option<Secret>,
    pub certificate_key: Option<Secret>,
    pub ca_files: BTreeMap<String, Secret>,
}

pub(crate) struct Documents<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) wanted: &'a ControlPlane,
    pub(crate) secrets: &'a Secrets,
}

impl Documents<'_> {
    pub(crate) fn cri_socket(&self) -> String {
        self.plan.cri_socket.iter().map(|socket| format!("unix://{socket}")).collect()
    }

    pub(crate) fn founding(&self, founding: &Founding) -> Vec<Value> {
        let mut init = self.init(self.wanted.address.map(|address| address.to_string()), self.wanted.port);
        init["certificateKey"] = text(&self.secrets.certificate_key);
        if self.secrets.token.is_some() {
            init["bootstrapTokens"] =
                json!([{"token": text(&self.secrets.token), "ttl": duration(founding.token_lifetime)}]);
        }
        let configuration = self.wanted.configuration.clone().unwrap_or_default();
        let kube_proxy = founding.kube_proxy.clone().map(|mut fields| {
            fields["apiVersion"] = "kubeproxy.config.k8s.io/v1alpha1".into();
            fields["kind"] = "KubeProxyConfiguration".into();
            fields
        });
        [init, configuration.document(&self.wanted.version, Some(&founding.endpoint))]
            .into_iter()
            .chain(kube_proxy)
            .collect()
    }

    /// For a phase of `kubeadm init` on a node whose API server is at `address`.
    pub(crate) fn of_member(
        &self,
        (address, port): (&str, u16),
        configuration: &ClusterConfiguration,
        version: &Version,
        endpoint: Option<&str>,
    ) -> Vec<Value> {
        vec![self.init(Some(address.into()), port), configuration.document(version, endpoint)]
    }

    pub(crate) fn join(&self, kubeconfig: &str) -> Value {
        let endpoint = json!({"advertiseAddress": self.wanted.address, "bindPort": self.wanted.port});
        json!({
            "apiVersion": KUBEADM_API,
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": kubeconfig}},
            "controlPlane": {"localAPIEndpoint": endpoint, "certificateKey": text(&self.secrets.certificate_key)},
            "nodeRegistration": self.registration(),
            "patches": self.patches(),
            "timeouts": self.timeouts(),
        })
    }

    /// A new version gets new certificates, as kubeadm has it. A changed flag does not, and restarts etcd only if it is
    /// one of etcd's, or `with_etcd`.
    pub(crate) fn upgrade(
        &self,
        applied: &Applied,
        new: &ClusterConfiguration,
        has_ca_key: bool,
        with_etcd: bool,
    ) -> Value {
        let (old, is_new_version) = (&applied.configuration, applied.version != self.wanted.version);
        let changes_etcd = ["/etcd", "/featureGates", "/imageRepository"].iter().any(|it| old.get(it) != new.get(it));
        let mut ignored = self.wanted.ignored_preflight_errors.clone();
        // kubeadm checks a CoreDNS that it has been told to leave alone, and fails if there is none.
        if old.get("/dns/disabled").is_some() {
            ignored.extend(["CoreDNSMigration", "CoreDNSUnsupportedPlugins"].map(String::from));
        }
        let node = json!({
            "certificateRenewal": is_new_version && has_ca_key,
            "etcdUpgrade": with_etcd || is_new_version || changes_etcd || applied.patches != self.wanted.patches,
            "ignorePreflightErrors": ignored,
            "imagePullSerial": false,
            "patches": self.patches(),
        });
        let mut apply = node.clone();
        apply["kubernetesVersion"] = format!("v{}", self.wanted.version).into();
        let timeouts = self.timeouts();
        json!({"apiVersion": KUBEADM_API, "kind": "UpgradeConfiguration", "apply": apply, "node": node, "timeouts": timeouts})
    }

    fn init(&self, address: Option<String>, port: u16) -> Value {
        json!({
            "apiVersion": KUBEADM_API,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address, "bindPort": port},
            "nodeRegistration": self.registration(),
            "patches": self.patches(),
            "timeouts": self.timeouts(),
        })
    }

    /// The kubelet registers the taints itself, so that no pod gets in before them.
    fn registration(&self) -> Value {
        let ignored = self.wanted.ignored_preflight_errors.iter().map(String::as_str).chain(ALWAYS_IGNORED_CHECKS);
        json!({
            "name": self.plan.node_name(),
            "criSocket": self.cri_socket(),
            "taints": [],
            "ignorePreflightErrors": Vec::from_iter(ignored),
            "imagePullSerial": false,
        })
    }

    fn patches(&self) -> Value {
        self.wanted.patches.map(|_| json!({"directory": KUBEADM_PATCHES})).unwrap_or_default()
    }

    fn timeouts(&self) -> Value {
        let limit = duration(Some(self.plan.timeout));
        json!({"controlPlaneComponentHealthCheck": limit, "discovery": limit, "upgradeManifests": limit})
    }
}

fn text(secret: &Option<Secret>) -> Value {
    secret.as_ref().map(|secret| String::from_utf8_lossy(secret.expose().trim_ascii())).into()
}

fn duration(duration: Option<GoDuration>) -> Value {
    duration.map(|duration| format!("{}ms", duration.0.as_millis())).into()
}
