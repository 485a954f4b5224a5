//! kops-controller's `POST /bootstrap`, with its checks in its order.

use std::collections::{BTreeMap, VecDeque};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, SubjectPublicKeyInfo};
use rustls::server::NoClientAuth;
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::{CLUSTER_NAME, CONTROLLER_HOST, callback, serve_https};
use crate::Authority;
use crate::clouds::http::{Response, Server};
use crate::clouds::{Cloud, MockCloud, Request, Verified};

const CHALLENGING: [Cloud; 5] = [Cloud::Azure, Cloud::DigitalOcean, Cloud::Hetzner, Cloud::Linode, Cloud::Scaleway];

/// It stops when it is dropped.
pub struct Controller {
    shared: Arc<Mutex<(Settings, Vec<Call>)>>,
    _server: Server,
}

#[derive(Clone)]
pub struct Settings {
    pub cloud: Cloud,
    pub verifier: Arc<MockCloud>,
    pub ca: Arc<Authority>,
    pub keypair_id: String,
    /// The NodeupConfig. None if the store has none for the node's group.
    pub config: Option<String>,
    pub docker_config: Option<String>,
    pub certificate_names: Vec<&'static str>,
    /// A negative one gives certificates that have expired.
    pub lifetime_days: i64,
    /// The common name under which it calls a node back.
    pub caller: String,
    /// Whether the Node of this name is Ready.
    pub is_ready: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// The next requests get these, whatever they are.
    pub statuses: VecDeque<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub is_for_config: bool,
    pub certificates: Vec<String>,
    pub status: u16,
}

impl Settings {
    pub fn new(cloud: Cloud, verifier: Arc<MockCloud>, ca: Arc<Authority>) -> Self {
        Self {
            cloud,
            verifier,
            ca,
            keypair_id: "1".into(),
            config: None,
            docker_config: None,
            certificate_names: vec!["kubelet", "kubelet-server", "kube-proxy"],
            lifetime_days: 455,
            caller: format!("kops-controller.{CLUSTER_NAME}"),
            is_ready: Arc::new(|_| false),
            statuses: VecDeque::new(),
        }
    }

    fn answer(&self, request: &Request) -> Result<Value, (u16, String)> {
        let bad = |text: &str| (400, text.to_owned());
        if (request.method.as_str(), request.path.as_str()) != ("POST", "/bootstrap") {
            return Err((404, "404 page not found".into()));
        }
        let token = request.header("authorization").unwrap_or_default();
        let node = self.verifier.verify(token, request.body.as_bytes());
        let node = node.map_err(|_| (403, "failed to verify token".to_owned()))?;
        if (self.is_ready)(&node.node_name) {
            return Err((409, "node already registered".into()));
        }
        let body: Value = serde_json::from_str(&request.body).map_err(|_| bad("failed to decode"))?;
        if body["apiVersion"] != "bootstrap.kops.k8s.io/v1alpha1" {
            return Err(bad("unexpected APIVersion"));
        }
        if CHALLENGING.contains(&self.cloud) {
            callback::challenge(self, &node, &body["challenge"]).map_err(|cause| {
                eprintln!("the controller's callback failed: {cause:#}");
                bad("callback failed")
            })?;
        }

        let mut reply = json!({});
        if body["includeNodeConfig"] == true {
            let config = self.config.as_ref().ok_or_else(|| bad("failed to build node config"))?;
            reply["nodeConfig"] = json!({"nodeupConfig": config});
            if let Some(secret) = &self.docker_config {
                reply["nodeConfig"]["nodeSecrets"] = json!({"dockerconfig": STANDARD.encode(secret)});
            }
        }
        for (name, key) in body["certs"].as_object().into_iter().flatten() {
            let issued = self.issue(name, key.as_str().unwrap_or_default(), &node, &body["keypairIDs"]);
            reply["Certs"][name] = issued.map_err(|cause| bad(&format!("failed to issue {name:?}: {cause}")))?.into();
        }
        Ok(reply)
    }

    fn issue(&self, name: &str, key: &str, node: &Verified, keypair_ids: &Value) -> Result<String> {
        let key = key.trim().strip_prefix("-----BEGIN RSA PUBLIC KEY-----").context("unexpected key type")?;
        let key: String = key.lines().filter(|line| !line.starts_with('-')).collect();
        let key = SubjectPublicKeyInfo::from_der(&STANDARD.decode(key)?).context("parsing key")?;
        ensure!(self.certificate_names.contains(&name), "key name not enabled");

        let host = &node.node_name;
        let (mut hosts, mut subject) = (Vec::new(), DistinguishedName::new());
        match name {
            "kubelet" => {
                subject.push(DnType::OrganizationName, "system:nodes");
                subject.push(DnType::CommonName, format!("system:node:{host}"));
            }
            "kubelet-server" => {
                subject.push(DnType::CommonName, host);
                hosts.extend(node.address.map(|address| address.to_string()).into_iter().chain([host.clone()]));
            }
            "kube-proxy" | "kube-router" => subject.push(DnType::CommonName, format!("system:{name}")),
            _ => bail!("unexpected key name"),
        }
        let ids: BTreeMap<String, String> = serde_json::from_value(keypair_ids.clone()).unwrap_or_default();
        let (theirs, ours) = (ids.get("kubernetes-ca").map_or("", String::as_str), &self.keypair_id);
        ensure!(
            ids.is_empty() || theirs == ours,
            "request's keypair ID {theirs:?} for kubernetes-ca didn't match server's {ours:?}"
        );

        let purpose =
            if hosts.is_empty() { ExtendedKeyUsagePurpose::ClientAuth } else { ExtendedKeyUsagePurpose::ServerAuth };
        let (mut params, now) = (CertificateParams::new(hosts)?, OffsetDateTime::now_utc());
        params.distinguished_name = subject;
        (params.not_before, params.not_after) = (now - Duration::days(2), now + Duration::days(self.lifetime_days));
        Ok(self.ca.certify(params, purpose, &key)?.pem())
    }
}

impl Controller {
    /// It calls nodes back from the network of the calling thread.
    pub fn start(listener: TcpListener, settings: Settings) -> Result<Self> {
        let identity = settings.ca.server("kops-controller", vec![CONTROLLER_HOST.into()])?;
        let shared = Arc::new(Mutex::new((settings, Vec::new())));
        let theirs = shared.clone();
        let server = serve_https(listener, identity, Arc::new(NoClientAuth), move |request, _| {
            let forced = lock(&theirs).0.statuses.pop_front();
            let settings = lock(&theirs).0.clone();
            let response = match forced.map_or_else(|| settings.answer(request), |status| Err((status, String::new())))
            {
                Ok(reply) => Response::ok(reply),
                Err((status, body)) => Response { status, body },
            };
            let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
            lock(&theirs).1.push(Call {
                is_for_config: body["includeNodeConfig"] == true,
                certificates: body["certs"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect(),
                status: response.status,
            });
            response
        })?;
        Ok(Self { shared, _server: server })
    }

    pub fn change(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut lock(&self.shared).0);
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut lock(&self.shared).1)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
