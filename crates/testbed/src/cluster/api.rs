//! Talking to the API server as its administrator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::network::{API_PORT, GATEWAY};
use crate::program::Run;
use crate::sandbox::Sandbox;

/// The one name that every API server's certificate has, whoever made it.
pub(super) const SERVER_NAME: &str = "kubernetes.default.svc";

#[derive(Clone)]
pub(super) struct Api {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) kubectl: PathBuf,
}

impl Api {
    pub(super) fn kubectl(&self) -> Command {
        as_admin(self.sandbox.command(&self.kubectl), &self.sandbox.dir)
    }

    pub(super) fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.kubectl().args(["apply", "--validate=false", "--filename=-"]).feed(list.to_string().as_bytes()).map(drop)
    }

    /// Polling goes through curl, which costs a fraction of kubectl's start-up.
    pub(super) fn get_text(&self, path: &str) -> Result<String> {
        self.curl(path).args(["--fail", "--cert", "admin.crt", "--key", "admin.key"]).text()
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        serde_json::from_str(&self.get_text(path)?).with_context(|| format!("the API server's {path} is not JSON"))
    }

    pub(super) fn refuses(&self, token: &str) -> Result<bool> {
        let mut curl = self.curl("/api");
        curl.args(["--oauth2-bearer", token, "--output", "/dev/null", "--write-out", "%{http_code}"]);
        Ok(curl.text()? == "401")
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = self.sandbox.command("curl");
        curl.current_dir(self.sandbox.dir.join("pki"));
        curl.args(["--disable", "--silent", "--show-error", "--max-time", "10", "--cacert", "ca.crt"]);
        curl.args(["--connect-to", &format!("::{GATEWAY}:")]);
        curl.arg(format!("https://{SERVER_NAME}:{API_PORT}{path}"));
        curl
    }
}

/// Points a kubectl command at the cluster in `dir`, where it also keeps its cache.
pub(crate) fn as_admin(mut kubectl: Command, dir: &Path) -> Command {
    kubectl.env("KUBECONFIG", dir.join("pki/admin.conf")).env("HOME", dir);
    kubectl
}
