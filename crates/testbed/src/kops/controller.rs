//! kops-controller's `POST /bootstrap`, with its checks in its order.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, SubjectPublicKeyInfo};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::callback;
use super::names::CONTROLLER_HOST;
use super::settings::Settings;
use crate::clouds::{Cloud, Verified};
use crate::http::{Request, Response, Server};
use crate::lock::lock;

/// The clouds on which the controller calls a node back before it answers.
const CLOUDS_WITH_CHALLENGE: [Cloud; 5] =
    [Cloud::Azure, Cloud::DigitalOcean, Cloud::Hetzner, Cloud::Linode, Cloud::Scaleway];

/// It stops when it is dropped.
pub struct Controller {
    shared: Arc<Mutex<(Settings, Vec<Call>)>>,
    _server: Server,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub is_for_config: bool,
    pub certificates: Vec<String>,
    pub status: u16,
}

fn answer(settings: &Settings, request: &Request) -> Result<Value, (u16, String)> {
    let bad = |text: &str| (400, text.to_owned());
    if (request.method.as_str(), request.path.as_str()) != ("POST", "/bootstrap") {
        return Err((404, "404 page not found".into()));
    }
    let token = request.header("authorization").unwrap_or_default();
    let node = settings.verifier.verify(token, request.body.as_bytes());
    let node = node.map_err(|_| (403, "failed to verify token".to_owned()))?;
    if (settings.is_ready)(&node.node_name) {
        return Err((409, "node already registered".into()));
    }
    let body: Value = serde_json::from_str(&request.body).map_err(|_| bad("failed to decode"))?;
    if body["apiVersion"] != "bootstrap.kops.k8s.io/v1alpha1" {
        return Err(bad("unexpected APIVersion"));
    }
    if CLOUDS_WITH_CHALLENGE.contains(&settings.cloud) {
        callback::challenge(settings, &node, &body["challenge"]).map_err(|cause| {
            eprintln!("the controller's callback failed: {cause:#}");
            bad("callback failed")
        })?;
    }

    let mut reply = json!({});
    if body["includeNodeConfig"] == true {
        let config = settings.config.as_ref().ok_or_else(|| bad("failed to build node config"))?;
        reply["nodeConfig"] = json!({"nodeupConfig": config});
        if let Some(secret) = &settings.docker_config {
            reply["nodeConfig"]["nodeSecrets"] = json!({"dockerconfig": STANDARD.encode(secret)});
        }
    }
    for (name, key) in body["certs"].as_object().into_iter().flatten() {
        let issued = issue(settings, name, key.as_str().unwrap_or_default(), &node, &body["keypairIDs"]);
        reply["Certs"][name] = issued.map_err(|cause| bad(&format!("failed to issue {name:?}: {cause}")))?.into();
    }
    Ok(reply)
}

fn issue(settings: &Settings, name: &str, key: &str, node: &Verified, keypair_ids: &Value) -> Result<String> {
    let key = key.trim().strip_prefix("-----BEGIN RSA PUBLIC KEY-----").context("unexpected key type")?;
    let key: String = key.lines().filter(|line| !line.starts_with('-')).collect();
    let key = SubjectPublicKeyInfo::from_der(&STANDARD.decode(key)?).context("parsing key")?;
    ensure!(settings.certificate_names.contains(&name), "key name not enabled");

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
    let (theirs, ours) = (ids.get("kubernetes-ca").map_or("", String::as_str), &settings.keypair_id);
    ensure!(
        ids.is_empty() || theirs == ours,
        "request's keypair ID {theirs:?} for kubernetes-ca didn't match server's {ours:?}"
    );

    let purpose =
        if hosts.is_empty() { ExtendedKeyUsagePurpose::ClientAuth } else { ExtendedKeyUsagePurpose::ServerAuth };
    let (mut params, now) = (CertificateParams::new(hosts)?, OffsetDateTime::now_utc());
    params.distinguished_name = subject;
    params.not_before = now - Duration::days(2);
    params.not_after = now + Duration::days(settings.lifetime_days);
    Ok(settings.ca.certify(params, purpose, &key)?.pem())
}

impl Controller {
    /// The controller calls nodes back from the network namespace of the calling thread.
    pub fn start(listener: TcpListener, settings: Settings) -> Result<Self> {
        let identity = settings.ca.server("kops-controller", vec![CONTROLLER_HOST.into()])?;
        let shared = Arc::new(Mutex::new((settings, Vec::new())));
        let theirs = shared.clone();
        let server = Server::start_tls(listener, &identity, move |request| {
            let forced = lock(&theirs).0.statuses.pop_front();
            let settings = lock(&theirs).0.clone();
            let outcome = forced.map_or_else(|| answer(&settings, request), |status| Err((status, String::new())));
            let (status, reply) = outcome.map_or_else(|refusal| refusal, |reply| (200, reply.to_string()));
            let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
            lock(&theirs).1.push(Call {
                is_for_config: body["includeNodeConfig"] == true,
                certificates: body["certs"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect(),
                status,
            });
            Response::new(status, reply)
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
