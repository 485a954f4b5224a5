//! etcd, the API server and the controller manager. There is no scheduler: pods name their node.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::ClusterOptions;
use super::api::{Api, SERVER_NAME};
use crate::digest::random_hex;
use crate::kops::CLUSTER_NAME;
use crate::network::{API_HOST, API_PORT, GATEWAY, TOKEN_WEBHOOK_PORT, nth_address};
use crate::pki::Authority;
use crate::prerequisites::{Prerequisites, Program};
use crate::sandbox::{self, Daemon};
use crate::wait::scaled;

pub(super) const NODE_TOKEN_FILE: &str = "node-token.csv";

pub(super) struct ControlPlane {
    api_server: Mutex<(Command, Option<Daemon>)>,
    _controller_manager: Daemon,
    _etcd: Daemon,
}

impl ControlPlane {
    pub(super) fn start(api: &Api, builds: &Prerequisites, ca: &Authority, options: &ClusterOptions) -> Result<Self> {
        let sandbox = &api.sandbox;
        let pki = sandbox.dir.join("pki");
        write_serving_certificate(&pki, ca, options)?;
        fs::write(pki.join(NODE_TOKEN_FILE), format!("{},system:node:node1,node1,system:nodes\n", random_hex(32)?))?;
        let command = |program: &Program| {
            let mut command = sandbox::clean(&program.path);
            command.current_dir(&pki);
            command
        };

        let mut etcd = command(&builds.etcd);
        // The election timeout is how long even a lone member waits before it leads.
        let heartbeat = scaled(Duration::from_millis(10))?.as_millis();
        etcd.args([format!("--heartbeat-interval={heartbeat}"), format!("--election-timeout={}", heartbeat * 10)]);
        etcd.arg("--data-dir").arg(sandbox.memory().join("etcd"));
        if cfg!(target_arch = "aarch64") {
            etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let mut etcd = Daemon::start(sandbox, "etcd", &mut etcd, None)?;
        etcd.wait_for("etcd", || sandbox.on_network(|| Ok(std::net::TcpStream::connect("127.0.0.1:2379")?)))?;

        let mut api_command = command(&builds.kube_apiserver);
        api_command.args(api_server_flags(options));
        if options.token_webhook {
            api_command.args(token_webhook_flags(&pki)?);
        }
        let api_server = launch_api_server(api, &mut api_command)?;

        let mut manager = command(&builds.kube_controller_manager);
        manager.args(CONTROLLER_MANAGER_FLAGS).arg("--flex-volume-plugin-dir").arg(sandbox.memory().join("flex"));
        let mut manager = Daemon::start(sandbox, "kube-controller-manager", &mut manager, None)?;
        // No pod is admitted without it.
        manager.wait_for("the default service account", || {
            api.get("/api/v1/namespaces/default/serviceaccounts/default")
        })?;

        Ok(Self { api_server: Mutex::new((api_command, Some(api_server))), _controller_manager: manager, _etcd: etcd })
    }

    pub(super) fn stop_api_server(&self) {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner).1 = None;
    }

    pub(super) fn start_api_server(&self, api: &Api) -> Result<()> {
        let (command, running) = &mut *self.api_server.lock().unwrap_or_else(PoisonError::into_inner);
        if running.is_none() {
            *running = Some(launch_api_server(api, command)?);
        }
        Ok(())
    }
}

fn launch_api_server(api: &Api, command: &mut Command) -> Result<Daemon> {
    let mut daemon = Daemon::start(&api.sandbox, "kube-apiserver", command, None)?;
    daemon.wait_for("the API server to be ready", || api.get_text("/readyz"))?;
    Ok(daemon)
}

fn api_server_flags(options: &ClusterOptions) -> Vec<String> {
    let fixed = [
        "--allow-privileged",
        "--authorization-mode=Node,RBAC",
        "--client-ca-file=ca.crt",
        "--enable-admission-plugins=NodeRestriction",
        "--enable-bootstrap-token-auth",
        "--etcd-servers=http://127.0.0.1:2379",
        "--kubelet-client-certificate=admin.crt",
        "--kubelet-client-key=admin.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-key-file=sa.pub",
        "--service-account-signing-key-file=sa.key",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
    ];
    let mut flags = fixed.map(String::from).to_vec();
    flags.extend([
        format!("--token-auth-file={NODE_TOKEN_FILE}"),
        format!("--advertise-address={GATEWAY}"),
        format!("--secure-port={API_PORT}"),
        format!("--service-account-issuer=https://kubernetes.default.svc.{}", options.cluster_domain),
        format!("--service-cluster-ip-range={}", options.service_range),
    ]);
    flags
}

/// Writes the webhook's kubeconfig to `dir`.
fn token_webhook_flags(dir: &Path) -> Result<[&'static str; 3]> {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "webhook", "cluster": {"server": format!("http://{GATEWAY}:{TOKEN_WEBHOOK_PORT}")}}],
        "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
        "current-context": "webhook",
    });
    fs::write(dir.join("webhook.conf"), kubeconfig.to_string())?;
    Ok([
        "--authentication-token-webhook-cache-ttl=0s",
        "--authentication-token-webhook-config-file=webhook.conf",
        "--authentication-token-webhook-version=v1",
    ])
}

const CONTROLLER_MANAGER_FLAGS: &[&str] = &[
    "--cluster-signing-cert-file=ca.crt",
    "--cluster-signing-key-file=ca.key",
    "--controllers=*,bootstrapsigner,tokencleaner",
    "--kube-api-burst=500",
    "--kube-api-qps=500",
    "--kubeconfig=admin.conf",
    "--leader-elect=false",
    "--root-ca-file=ca.crt",
    "--secure-port=0",
    "--service-account-private-key-file=sa.key",
];

fn write_serving_certificate(dir: &Path, ca: &Authority, options: &ClusterOptions) -> Result<()> {
    let hosts = vec![
        API_HOST.into(),
        format!("api.internal.{CLUSTER_NAME}"),
        GATEWAY.to_string(),
        nth_address(&options.service_range, 1)?.to_string(),
        SERVER_NAME.into(),
        format!("kubernetes.default.svc.{}", options.cluster_domain),
    ];
    let server = ca.server("kube-apiserver", hosts)?;
    fs::write(dir.join("apiserver.crt"), server.certificate.pem())?;
    Ok(fs::write(dir.join("apiserver.key"), server.key.serialize_pem())?)
}
