//! What `kubeadm init` leaves in a cluster for joining nodes, and its bootstrap tokens.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Cluster;
use crate::digest::random_hex;
use crate::wait::{PATIENCE, wait_for};

const RBAC: &str = "rbac.authorization.k8s.io";
const BOOTSTRAPPERS: &str = "system:bootstrappers:kubeadm:default-node-token";
const NODES: &str = "system:nodes";
const CSR_ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests";

impl Cluster {
    /// Makes a bootstrap token, and returns once `cluster-info` carries its signature.
    pub fn create_token(&self) -> Result<String> {
        let (id, secret) = (random_hex(6)?, random_hex(16)?);
        self.api.apply(&[json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "bootstrap.kubernetes.io/token",
            "metadata": {"namespace": "kube-system", "name": format!("bootstrap-token-{id}")},
            "stringData": {
                "token-id": id,
                "token-secret": secret,
                "usage-bootstrap-authentication": "true",
                "usage-bootstrap-signing": "true",
                "auth-extra-groups": BOOTSTRAPPERS,
            },
        })])?;
        let token = format!("{id}.{secret}");
        wait_for("the new token to work", PATIENCE, || {
            let info = self.api.get("/api/v1/namespaces/kube-public/configmaps/cluster-info")?;
            ensure!(info["data"][format!("jws-kubeconfig-{id}")].is_string(), "cluster-info is not signed with it");
            ensure!(!self.api.refuses(&token)?, "the API server refuses it");
            Ok(())
        })?;
        Ok(token)
    }

    /// Expires a token, and returns once the API server refuses it and `cluster-info` has lost its signature.
    /// That takes up to ten seconds after the token's last use, for which the API server remembers it.
    pub fn expire_token(&self, token: &str) -> Result<()> {
        let (id, _) = token.split_once('.').context("a bootstrap token has the form ID.SECRET")?;
        let patch = json!({"stringData": {"expiration": "2000-01-01T00:00:00Z"}}).to_string();
        self.kubectl(&["--namespace=kube-system", "patch", "secret", &format!("bootstrap-token-{id}"), "-p", &patch])?;
        wait_for("the token to expire", PATIENCE, || {
            let info = self.api.get("/api/v1/namespaces/kube-public/configmaps/cluster-info")?;
            ensure!(info["data"][format!("jws-kubeconfig-{id}")].is_null(), "cluster-info is still signed with it");
            ensure!(self.api.refuses(token)?, "the API server still accepts it");
            Ok(())
        })
    }

    pub(super) fn set_up_for_joining(&self) -> Result<()> {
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
            json!({"ClusterConfiguration": "kind: ClusterConfiguration\nimageRepository: registry.k8s.io\n"}),
            "kubeadm:nodes-kubeadm-config",
            &joiners,
        ));
        // The API server makes its own namespaces in the background.
        wait_for("the API server to take kubeadm's objects", PATIENCE, || self.api.apply(&objects))
    }

    fn cluster_info(&self) -> String {
        let (ca, server) = (STANDARD.encode(self.ca_pem()), self.api_server());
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
