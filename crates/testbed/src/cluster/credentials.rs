//! The key pairs that a cluster's control planes share, and the credentials of its administrator.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::json;

use super::Cluster;
use super::api::SERVER_NAME;
use crate::network::{API_PORT, GATEWAY};
use crate::node::Node;
use crate::pki::Authority;

const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";

impl Cluster {
    /// The key pairs that kubeadm takes from `/etc/kubernetes/pki`, in PEM, by their paths below that directory.
    pub fn ca_files(&self) -> Vec<(&'static str, String)> {
        self.ca_files.clone()
    }

    /// Talks to the API server with the CA and the credentials in this node's `admin.conf` from now on.
    /// [`ca_pem`](Self::ca_pem) and [`ca_hash`](Self::ca_hash) do not change.
    pub fn administer(&self, node: &Node) -> Result<()> {
        let kubeconfig = node.read(ADMIN_CONF)?;
        for (file, field) in [
            ("ca.crt", "certificate-authority-data:"),
            ("admin.crt", "client-certificate-data:"),
            ("admin.key", "client-key-data:"),
        ] {
            let data =
                kubeconfig.lines().find_map(|line| STANDARD.decode(line.trim().strip_prefix(field)?.trim()).ok());
            let data = data.with_context(|| format!("{ADMIN_CONF} on {} has no line `{field} BASE64`", node.name()))?;
            fs::write(self.dir().join("pki").join(file), data)?;
        }
        Ok(())
    }
}

/// Makes the shared key pairs, and writes them to `dir` with the administrator's kubeconfig.
pub(super) fn create(dir: &Path, ca: &Authority) -> Result<Vec<(&'static str, String)>> {
    let front_proxy = Authority::new("front-proxy-ca", &PKCS_ECDSA_P256_SHA256)?;
    let etcd = Authority::new("etcd-ca", &PKCS_ECDSA_P256_SHA256)?;
    let service_accounts = KeyPair::generate()?;
    let shared = vec![
        ("ca.crt", ca.pem()),
        ("ca.key", ca.key_pem()),
        ("sa.key", service_accounts.serialize_pem()),
        ("sa.pub", service_accounts.public_key_pem()),
        ("front-proxy-ca.crt", front_proxy.pem()),
        ("front-proxy-ca.key", front_proxy.key_pem()),
        ("etcd/ca.crt", etcd.pem()),
        ("etcd/ca.key", etcd.key_pem()),
    ];
    let admin = ca.client("kubernetes-admin", "system:masters")?;
    let server = format!("https://{GATEWAY}:{API_PORT}");
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "testbed",
            "cluster": {"server": server, "tls-server-name": SERVER_NAME, "certificate-authority": "ca.crt"},
        }],
        "users": [{"name": "admin", "user": {"client-certificate": "admin.crt", "client-key": "admin.key"}}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin"}}],
        "current-context": "testbed",
    });
    let administrator = [
        ("admin.conf", kubeconfig.to_string()),
        ("admin.crt", admin.certificate.pem()),
        ("admin.key", admin.key.serialize_pem()),
    ];
    fs::create_dir_all(dir.join("etcd"))?;
    for (name, text) in shared.iter().chain(&administrator) {
        fs::write(dir.join(name), text)?;
    }
    Ok(shared)
}
