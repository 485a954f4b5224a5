//! Bootstrap tokens, as `kubeadm token` makes them, and a token that is a node's own.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Cluster;
use super::control_plane::NODE_TOKEN_FILE;
use super::kubeadm::BOOTSTRAPPERS;
use crate::digest::random_hex;
use crate::wait::{TIMEOUT, wait_for};

impl Cluster {
    /// A token of the user `system:node:node1`, as an authenticator outside Kubernetes would give one.
    pub fn node_token(&self) -> Result<String> {
        let line = std::fs::read_to_string(self.dir().join("pki").join(NODE_TOKEN_FILE))?;
        Ok(line.split(',').next().unwrap_or_default().into())
    }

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
        wait_for("the new token to work", TIMEOUT, || {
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
        wait_for("the token to expire", TIMEOUT, || {
            let info = self.api.get("/api/v1/namespaces/kube-public/configmaps/cluster-info")?;
            ensure!(info["data"][format!("jws-kubeconfig-{id}")].is_null(), "cluster-info is still signed with it");
            ensure!(self.api.refuses(token)?, "the API server still accepts it");
            Ok(())
        })
    }
}
