//! Sharing a cluster's CAs with kubeadm, or taking the administrator's credentials from it.

use std::fs;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Cluster;
use crate::node::Node;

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
