//! The key pairs that a cluster's control planes share, and the credentials of its administrator.

use std::fs;
use std::path::Path;

use anyhow::Result;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::json;

use super::api::SERVER_NAME;
use crate::network::{API_PORT, GATEWAY};
use crate::pki::Authority;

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
