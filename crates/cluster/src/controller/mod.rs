//! The client of kops-controller, which gives a worker its config and certificates once it has verified its identity.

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
pub use self::route::ControllerSettings;
use self::route::Route;
use crate::{CaBundle, Error, Keypair, PrivateKey, certificate};

const API_VERSION: &str = "bootstrap.kops.k8s.io/v1alpha1";
const CHALLENGE_PORT: u16 = 3987;
/// The delay between the first requests to one server and to the next.
const STAGGER: Duration = Duration::from_millis(300);

pub struct Controller<'a> {
    provider: &'a Provider,
    cluster_name: String,
    routes: Vec<Route>,
    ca: CaBundle,
    time_limit: Duration,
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
        let ControllerSettings { cluster_name, time_limit, .. } = settings;
        let challenge_address = (Ipv6Addr::UNSPECIFIED, CHALLENGE_PORT).into();
        Ok(Self { provider, cluster_name, routes, ca, time_limit, challenge_address })
    }

    /// Listens for the callback at this address, instead of port 3987 of every address.
    pub fn challenged_at(self, challenge_address: SocketAddr) -> Self {
        Self { challenge_address, ..self }
    }

    pub async fn node_config(&self) -> Result<NodeConfig, Error> {
        let request = json!({"certs": null, "keypairIDs": null, "includeNodeConfig": true});
        let config = self.call(&request).await?.node_config.filter(|config| !config.text.is_empty());
        config.ok_or_else(|| missing("config"))
    }

    /// Requests a certificate for each key, under the key's name. The controller chooses the subjects.
    pub async fn certificates(
        &self,
        wanted: &BTreeMap<&str, (PrivateKey, &Signer)>,
    ) -> Result<BTreeMap<String, Keypair>, Error> {
        // The controller insists on this label, though what it reads is a SubjectPublicKeyInfo.
        let keys: BTreeMap<_, _> =
            wanted.iter().map(|(name, (key, _))| (name, certificate::pem("RSA PUBLIC KEY", &key.public_der))).collect();
        let ids: BTreeMap<_, _> = wanted.values().map(|(_, signer)| (&signer.name, &signer.keypair_id)).collect();
        let reply = self.call(&json!({"certs": keys, "keypairIDs": ids, "includeNodeConfig": false})).await?;
        let pair = |name: &str, key: &PrivateKey| {
            let pair = reply.certificates.get(name).and_then(|pem| Keypair::new(pem.as_bytes(), key.clone()));
            Ok((name.to_owned(), pair.ok_or_else(|| missing(&format!("certificate for the key of {name}")))?))
        };
        wanted.iter().map(|(name, (key, _))| pair(name, key)).collect()
    }

    /// Sends a request to all servers at once, each with its own retries, so one that never answers delays no other.
    async fn call(&self, request: &Value) -> Result<Reply, Error> {
        let listener = match self.provider.needs_challenge() {
            true => Some(Listener::start(self.challenge_address, &self.cluster_name, &self.ca).await?),
            false => None,
        };
        let retry_route = async |(route, position): (&Route, u32)| {
            tokio::time::sleep(STAGGER * position).await;
            let named = |fault| ControllerError { server: route.to_string(), fault, others: String::new() };
            retry(self.time_limit, async || self.attempt(route, request, listener.as_ref()).await.map_err(named)).await
        };
        let mut racing: FuturesUnordered<_> = self.routes.iter().zip(0..).map(retry_route).collect();
        let mut failures = Vec::new();
        while let Some(outcome) = racing.next().await {
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(error) if error.fault.is_same_on_every_server() && !error.is_retryable() => {
                    return Err(error.into());
                }
                Err(error) => failures.push(error),
            }
        }
        let no_server = || Error::Malformed("the config names no address of kops-controller".into());
        Err(ControllerError::of_all(failures).map_or_else(no_server, Error::from))
    }

    /// A refused token is tried again in the forms that other releases of the controller take.
    async fn attempt(&self, route: &Route, request: &Value, listener: Option<&Listener>) -> Result<Reply, Fault> {
        let client = route.client(&self.ca).await?;
        let send = async |form: TokenForm| {
            // The challenge is new each time, since the controller's callback uses it up.
            let challenge = listener.map(Listener::challenge).transpose()?;
            let mut request = request.clone();
            if let Some(fields) = request.as_object_mut() {
                fields.insert("apiVersion".into(), API_VERSION.into());
                fields.extend(challenge.as_ref().map(|challenge| ("challenge".into(), challenge.request())));
            }
            let body = request.to_string();
            let token = self.provider.token(form, body.as_bytes()).await.map_err(Fault::Token)?;
            route.post(&client, &token, body).await
        };
        for form in self.provider.token_forms() {
            match send(*form).await? {
                (StatusCode::FORBIDDEN, _) => {}
                (StatusCode::OK, body) => return serde_json::from_slice(&body).map_err(|_| Fault::BadResponse),
                (status, body) => return Err(Fault::of_status(status, &body, self.provider.cloud())),
            }
        }
        Err(Fault::Refused)
    }
}

fn missing(what: &str) -> Error {
    Error::Malformed(format!("kops-controller's answer holds no {what}; see its log"))
}
