//! What `kubeadm init` leaves in a cluster for joining nodes.

use std::net::Ipv4Addr;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::ClusterOptions;
use super::api::Api;
use crate::network::{API_HOST, API_PORT};
use crate::wait::{TIMEOUT, wait_for};

const RBAC: &str = "rbac.authorization.k8s.io";
pub(super) const BOOTSTRAPPERS: &str = "system:bootstrappers:kubeadm:default-node-token";
const NODES: &str = "system:nodes";
const CSR_ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests";

/// What a joining node learns from the cluster.
pub(super) struct JoinSettings {
    pub(super) api_server: String,
    pub(super) ca_pem: String,
    pub(super) cluster_dns: Ipv4Addr,
    pub(super) version: String,
    pub(super) options: ClusterOptions,
}

impl JoinSettings {
    /// Creates the ConfigMaps, and the roles that let a node read them and join.
    pub(super) fn publish(&self, api: &Api) -> Result<()> {
        let joiners = [subject("Group", NODES), subject("Group", BOOTSTRAPPERS)];
        let anyone = [subject("User", "system:anonymous")];
        let mut objects = vec![
            json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": "ClusterRole",
                "metadata": {"name": "kubeadm:get-nodes"},
                "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}],
            }),
            cluster_binding("kubeadm:get-nodes", "kubeadm:get-nodes", BOOTSTRAPPERS),
            cluster_binding("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", BOOTSTRAPPERS),
            cluster_binding("kubeadm:node-autoapprove-bootstrap", &format!("{CSR_ROLE}:nodeclient"), BOOTSTRAPPERS),
            cluster_binding(
                "kubeadm:node-autoapprove-certificate-rotation",
                &format!("{CSR_ROLE}:selfnodeclient"),
                NODES,
            ),
        ];
        objects.extend(readable_config_map(
            ("kube-public", "cluster-info"),
            json!({"kubeconfig": self.cluster_info()}),
            "kubeadm:bootstrap-signer-clusterinfo",
            &anyone,
        ));
        objects.extend(readable_config_map(
            ("kube-system", "kubelet-config"),
            json!({"kubelet": self.kubelet_config()}),
            "kubeadm:kubelet-config",
            &joiners,
        ));
        objects.extend(readable_config_map(
            ("kube-system", "kubeadm-config"),
            json!({"ClusterConfiguration": self.cluster_configuration()}),
            "kubeadm:nodes-kubeadm-config",
            &joiners,
        ));
        // The API server makes its own namespaces in the background.
        wait_for("the API server to take kubeadm's objects", TIMEOUT, || api.apply(&objects))
    }

    fn cluster_info(&self) -> String {
        let (ca, server) = (STANDARD.encode(&self.ca_pem), &self.api_server);
        format!(
            "\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: {server}
  name: \"\"
contexts: null
current-context: \"\"
kind: Config
users: null
"
        )
    }

    fn cluster_configuration(&self) -> String {
        let (version, ClusterOptions { service_range, cluster_domain, .. }) = (&self.version, &self.options);
        format!(
            "\
apiVersion: kubeadm.k8s.io/v1beta4
controlPlaneEndpoint: {API_HOST}:{API_PORT}
imageRepository: registry.k8s.io
kind: ClusterConfiguration
kubernetesVersion: v{version}
networking:
  dnsDomain: {cluster_domain}
  serviceSubnet: {service_range}
"
        )
    }

    fn kubelet_config(&self) -> String {
        let (dns, domain) = (self.cluster_dns, &self.options.cluster_domain);
        format!(
            "\
apiVersion: kubelet.config.k8s.io/v1beta1
authentication:
  anonymous:
    enabled: false
  webhook:
    cacheTTL: 0s
    enabled: true
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
authorization:
  mode: Webhook
cgroupDriver: systemd
clusterDNS:
- {dns}
clusterDomain: {domain}
containerRuntimeEndpoint: \"\"
healthzBindAddress: 127.0.0.1
healthzPort: 10248
kind: KubeletConfiguration
memorySwap: {{}}
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
syncFrequency: 0s
"
        )
    }
}

fn subject(kind: &str, name: &str) -> Value {
    json!({"apiGroup": RBAC, "kind": kind, "name": name})
}

fn cluster_binding(name: &str, role: &str, group: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": subject("ClusterRole", role),
        "subjects": [subject("Group", group)],
    })
}

fn readable_config_map((namespace, name): (&str, &str), data: Value, role: &str, readers: &[Value]) -> [Value; 3] {
    let metadata = |name: &str| json!({"namespace": namespace, "name": name});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(name), "data": data}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "Role",
            "metadata": metadata(role),
            "rules": [{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}],
        }),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata(role),
            "roleRef": subject("Role", role),
            "subjects": readers,
        }),
    ]
}
