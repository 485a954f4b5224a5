//! kops-controller, which gives a worker its config and its certificates once the cloud has vouched for it.

mod challenge;
mod error;
mod grpc;
mod route;

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nodeup_cloud::{Provider, TokenForm};
use nodeup_fetch::{Retryable, retry};
use nodeup_plan::Signer;
use nodeup_types::Secret;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use self::challenge::Listener;
pub use self::error::ControllerError;
use self::error::Fault;
use self::route::Route;
use crate::{CaBundle, Error, Hosts, Keypair, PrivateKey, certificate};

const API_VERSION: &str = "bootstrap.kops.k8s.io/v1alpha1";
const CHALLENGE_PORT: u16 = 3987;
/// The head start that each server has on the next.
const STAGGER: Duration = Duration::from_millis(300);

/// Where the controller is, and what it is known by.
#[derive(Clone, Debug)]
pub struct ControllerSettings {
    pub cluster_name: String,
    /// Base URLs, any of which will do.
    pub servers: Vec<String>,
    /// The name in the servers' certificate, if that is not the host of each URL.
    pub tls_server_name: Option<String>,
    /// The PEM bundle of the cluster's CA. Nothing else is trusted.
    pub ca: String,
    pub hosts: Hosts,
    /// How long one call keeps trying.
    pub patience: Duration,
}

pub struct Controller<'a> {
    provider: &'a Provider,
    cluster_name: String,
    routes: Vec<Route>,
    ca: CaBundle,
    patience: Duration,
    challenge_address: SocketAddr,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeConfig {
    /// The NodeupConfig, byte for byte as it was hashed.
    #[serde(default, rename = "nodeupConfig")]
    pub text: String,
    #[serde(default, rename = "nodeSecrets")]
    pub secrets: BTreeMap<String, Secret>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default, rename = "Certs")]
    certificates: BTreeMap<String, String>,
    #[serde(rename = "nodeConfig")]
    node_config: Option<NodeConfig>,
}

impl<'a> Controller<'a> {
    pub fn new(provider: &'a Provider, settings: ControllerSettings) -> Result<Self, Error> {
        let ca = CaBundle::parse(settings.ca.as_bytes(), "the config, for kops-controller,")?;
        let routes = Route::all(&settings)?;
        let ControllerSettings { cluster_name, patience, .. } = settings;
        let challenge_address = (Ipv6Addr::UNSPECIFIED, CHALLENGE_PORT).into();
        Ok(Self { provider, cluster_name, routes, ca, patience, challenge_address })
    }

    /// Waits for the callback here, and not on the usual port of every address.
    pub fn challenged_at(self, challenge_address: SocketAddr) -> Self {
        Self { challenge_address, ..self }
    }

    pub async fn node_config(&self) -> Result<NodeConfig, Error> {
        let request = json!({"certs": null, "keypairIDs": null, "includeNodeConfig": true});
        let config = self.call(&request).await?.node_config.filter(|config| !config.text.is_empty());
        config.ok_or_else(|| lacking("config"))
    }

    /// A certificate for each key, by the name that it is asked for under. The controller chooses the subjects.
    pub async fn certificates(
        &self,
        wanted: &BTreeMap<&str, (PrivateKey, &Signer)>,
    ) -> Result<BTreeMap<String, Keypair>, Error> {
        // The controller insists on this label, though what it reads is a SubjectPublicKeyInfo.
        let keys: BTreeMap<_, _> = wanted
            .iter()
            .map(|(name, (key, _))| (name, certificate::pem("RSA PUBLIC KEY", key.public_der())))
            .collect();
        let ids: BTreeMap<_, _> = wanted.values().map(|(_, signer)| (&signer.name, &signer.keypair_id)).collect();
        let reply = self.call(&json!({"certs": keys, "keypairIDs": ids, "includeNodeConfig": false})).await?;
        let pair = |name: &str, key: &PrivateKey| {
            let pair = reply.certificates.get(name).and_then(|pem| Keypair::new(pem.as_bytes(), key.clone()));
            Ok((name.to_owned(), pair.ok_or_else(|| lacking(&format!("certificate for the key of {name}")))?))
        };
        wanted.iter().map(|(name, (key, _))| pair(name, key)).collect()
    }

    /// Each server is tried at its own pace, so one that never answers holds up no other.
    async fn call(&self, request: &Value) -> Result<Reply, Error> {
        let listener = match self.provider.needs_challenge() {
            true => Some(Listener::start(self.challenge_address, &self.cluster_name, &self.ca).await?),
            false => None,
        };
        let keep_asking = async |(route, place): (&Route, u32)| {
            tokio::time::sleep(STAGGER * place).await;
            let named = |fault| ControllerError { server: route.to_string(), fault, others: Vec::new() };
            retry(self.patience, async || self.ask(route, request, listener.as_ref()).await.map_err(named)).await
        };
        let mut racing: FuturesUnordered<_> = self.routes.iter().zip(0..).map(keep_asking).collect();
        let mut failures = Vec::new();
        while let Some(outcome) = racing.next().await {
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(error) if error.fault.is_alike_everywhere() && !error.is_retryable() => return Err(error.into()),
                Err(error) => failures.push(error),
            }
        }
        Err(ControllerError::of_all(failures))
    }

    /// A refused token is tried again in the forms that other releases of the controller take.
    async fn ask(&self, route: &Route, request: &Value, listener: Option<&Listener>) -> Result<Reply, Fault> {
        let destination = route.resolve(&self.ca).await?;
        let send = async |form: TokenForm| {
            // The challenge is new each time, since the controller's callback uses it up.
            let challenge = listener.map(Listener::challenge).transpose()?;
            let mut request = request.clone();
            if let Some(fields) = request.as_object_mut() {
                fields.insert("apiVersion".into(), API_VERSION.into());
                fields.extend(challenge.as_ref().map(|challenge| ("challenge".into(), challenge.request())));
            }
            let body = request.to_string();
            let token = self.provider.token_as(form, body.as_bytes()).await.map_err(Fault::Token)?;
            destination.post(&token, body).await
        };
        let mut answer = Err(Fault::Refused);
        for form in self.provider.token_forms() {
            answer = match send(*form).await? {
                (StatusCode::FORBIDDEN, _) => continue,
                (StatusCode::OK, body) => serde_json::from_slice(&body).map_err(|_| Fault::Garbled),
                (status, body) => Err(Fault::of_status(status, &body, self.provider.cloud())),
            };
            break;
        }
        answer
    }
}

fn lacking(what: &str) -> Error {
    Error::Malformed(format!("kops-controller's answer holds no {what}; see its log"))
}
