//! Sends single requests to the API server. Callers decide whether to retry.

use std::sync::Arc;
use std::time::Duration;

use nodeup_fetch::{RequestError, Tls, describe, read_body};
use nodeup_types::Version;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::json::{items, text};
use crate::{CaBundle, Credential, Endpoint, Error, Hosts, User, client};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// This time is shared among a name's addresses, so that a dead one leaves time for the others.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Api {
    client: Client,
    /// The server's URL as it is shown in errors.
    server: String,
    /// What the URL of each request starts with.
    base: String,
    credential: Credential,
    /// What the token is for, as errors say it. It is None for a bootstrap token.
    purpose: Option<&'static str>,
    /// What it takes to connect again, with a certificate that a plugin has given.
    route: Option<Arc<(Endpoint, CaBundle, Hosts)>>,
}

/// A stream of watch events.
pub(crate) struct Watch {
    response: Response,
    unread: Vec<u8>,
}

impl Watch {
    /// Waits for at least one event, and returns all that have arrived. Returns None once the watch has ended.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Option<Vec<T>> {
        loop {
            self.unread.extend(self.response.chunk().await.ok()??);
            if let Some(end) = self.unread.iter().rposition(|byte| *byte == b'\n') {
                let events =
                    serde_json::Deserializer::from_slice(&self.unread[..end]).into_iter().map(Result::ok).collect();
                self.unread.drain(..=end);
                return events;
            }
        }
    }
}

impl Api {
    /// Returns a client that trusts only `ca`, and uses no proxy but the endpoint's.
    pub fn new(endpoint: &Endpoint, ca: &CaBundle, credential: Credential, hosts: &Hosts) -> Result<Self, Error> {
        let tls = Tls { roots: ca.pem(), identity: credential.identity(), ..Tls::default() };
        let has_plugin = matches!(credential, Credential::Plugin(_));
        let api = Self::build(endpoint.route(client::direct(), tls, hosts, false)?, endpoint, credential)?;
        Ok(Self { route: has_plugin.then(|| Arc::new((endpoint.clone(), ca.clone(), hosts.clone()))), ..api })
    }

    /// Returns a client that trusts any server. It sends no credential, and the caller must verify what it reads.
    pub(crate) fn unverified(endpoint: &Endpoint) -> Result<Self, Error> {
        let tls = Tls { skips_verify: true, ..Tls::default() };
        Self::build(endpoint.route(client::direct(), tls, &Hosts::new(), false)?, endpoint, Credential::Anonymous)
    }

    pub(crate) fn build(
        (builder, base): (ClientBuilder, String),
        endpoint: &Endpoint,
        credential: Credential,
    ) -> Result<Self, Error> {
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).build();
        let unusable = |error| Error::Malformed(format!("cannot set up TLS for the API server: {}", describe(error)));
        Ok(Self {
            client: client.map_err(unusable)?,
            server: endpoint.server.clone(),
            base,
            credential,
            purpose: None,
            route: None,
        })
    }

    pub fn with_token_for(self, purpose: &'static str) -> Self {
        Self { purpose: Some(purpose), ..self }
    }

    pub async fn version(&self) -> Result<Version, Error> {
        let answer: Value = self.get("/version").await?;
        let version = answer["gitVersion"].as_str().and_then(Version::find_in);
        version.ok_or_else(|| Error::Malformed(format!("{}/version names no version", self.server)))
    }

    /// Who the server takes this client for. None if it does not tell, as before Kubernetes 1.28.
    pub async fn user(&self) -> Result<Option<User>, Error> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let answer = match self.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await {
            Err(Error::Status { status, .. }) if status.is_client_error() => return Ok(None),
            answer => answer?,
        };
        let user = &answer["status"]["userInfo"];
        Ok(Some(User { name: text(&user["username"]), groups: items(&user["groups"]).map(text).collect() }))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.get_as("application/json", path).await
    }

    /// `accept` is a list of media types, the preferred one first.
    pub(crate) async fn get_as<T: DeserializeOwned>(&self, accept: &str, path: &str) -> Result<T, Error> {
        self.send(self.client.get(format!("{}{path}", self.base)).header(ACCEPT, accept), path).await
    }

    /// Asks `/readyz`. A server that refuses anonymous requests does not tell, and is taken to be ready.
    async fn is_starting(&self) -> bool {
        let answer = self.client.get(format!("{}/readyz", self.base)).send().await;
        !answer.is_ok_and(|answer| matches!(answer.status(), StatusCode::OK | StatusCode::UNAUTHORIZED))
    }

    pub(crate) async fn merge_patch(&self, path: &str, patch: &Value) -> Result<Value, Error> {
        self.patch("application/merge-patch+json", path, patch).await
    }

    pub(crate) async fn patch(&self, media_type: &str, path: &str, patch: &Value) -> Result<Value, Error> {
        let request = self.client.patch(format!("{}{path}", self.base));
        self.send(request.header(CONTENT_TYPE, media_type).body(patch.to_string()), path).await
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<(), Error> {
        self.post(path, object).await.map(drop)
    }

    pub(crate) async fn post(&self, path: &str, object: &Value) -> Result<Value, Error> {
        self.send(self.client.post(format!("{}{path}", self.base)).json(object), path).await
    }

    pub(crate) async fn create_if_absent(&self, path: &str, object: &Value) -> Result<(), Error> {
        match self.create(path, object).await {
            Err(error) if error.has_status(StatusCode::CONFLICT) => Ok(()),
            created => created,
        }
    }

    pub(crate) async fn create_own_namespace(&self) -> Result<(), Error> {
        self.create_if_absent("/api/v1/namespaces", &serde_json::json!({"metadata": {"name": "nodeup-system"}})).await
    }

    pub(crate) async fn delete(&self, path: &str, options: &Value) -> Result<(), Error> {
        self.send::<IgnoredAny>(self.client.delete(format!("{}{path}", self.base)).json(options), path).await.map(drop)
    }

    /// Starts a watch. `path` must already have a query string.
    pub(crate) async fn watch(&self, path: &str, duration: Duration) -> Result<Watch, Error> {
        let url = format!("{}{path}&watch=1&timeoutSeconds={}", self.base, duration.as_secs() + 1);
        let response = self.dispatch(self.client.get(url).timeout(duration + REQUEST_TIMEOUT)).await?;
        if !response.status().is_success() {
            self.read::<IgnoredAny>(response, path).await?;
            return Err(Error::Malformed(format!("{path} cannot be watched")));
        }
        Ok(Watch { response, unread: Vec::new() })
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder, path: &str) -> Result<T, Error> {
        let (again, attempt) =
            (request.try_clone(), async |request| self.read(self.dispatch(request).await?, path).await);
        match (attempt(request).await, again) {
            // Until it has read its tokens and roles, a server that is starting refuses everyone.
            (Err(refusal), Some(again)) if refusal.is_denial() => {
                if self.is_starting().await {
                    Err(Error::Starting(Box::new(refusal)))
                } else {
                    attempt(again).await
                }
            }
            (outcome, _) => outcome,
        }
    }

    async fn dispatch(&self, mut request: RequestBuilder) -> Result<Response, Error> {
        let credential = match &self.credential {
            Credential::Plugin(plugin) => &Box::pin(plugin.credential()).await?,
            credential => credential,
        };
        match (credential, self.route.as_deref()) {
            (Credential::Token(token), _) => request = request.bearer_auth(String::from_utf8_lossy(token.expose())),
            (Credential::Certificate(_), Some((endpoint, ca, hosts))) => {
                let built = request.build().map_err(|error| self.unreachable(error))?;
                request = RequestBuilder::from_parts(Self::new(endpoint, ca, credential.clone(), hosts)?.client, built);
            }
            _ => {}
        }
        request.send().await.map_err(|error| self.unreachable(error))
    }

    async fn read<T: DeserializeOwned>(&self, response: Response, path: &str) -> Result<T, Error> {
        let status = response.status();
        let body = read_body(response, client::MAX_RESPONSE_SIZE).await.map_err(|error| self.unreachable(error))?;
        let body = body.ok_or_else(|| Error::Malformed(format!("the answer for {path} is too large")))?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|error| {
                Error::Malformed(format!("the answer for {path} is not what an API server sends: {error}"))
            });
        }
        let credential = match (status, &self.credential, self.purpose) {
            (StatusCode::UNAUTHORIZED, Credential::Token(_), Some(purpose)) => {
                &format!("the token for {purpose}; check that it is this cluster's, and has not expired")
            }
            (StatusCode::UNAUTHORIZED, Credential::Token(_), None) => {
                "the bootstrap token, which has expired or is not this cluster's; make one with `kubeadm token create`"
            }
            (StatusCode::UNAUTHORIZED, Credential::Certificate(_), _) => {
                "the client certificate; check the clock, and that this is the cluster that issued it"
            }
            (StatusCode::UNAUTHORIZED, Credential::Plugin(plugin), _) => &match plugin.eks_cluster() {
                Some(name) => format!(
                    "this machine's IAM role, which most likely has no access entry; run `aws eks create-access-entry \
                     --cluster-name {name} --type EC2_LINUX --principal-arn ROLE`, and check that name and the clock"
                ),
                None => format!(
                    "what the exec plugin {plugin:?} gives; check the clock, and that the cluster knows this user"
                ),
            },
            _ => {
                let answer = serde_json::from_slice::<Value>(&body).unwrap_or_default();
                let message = answer["message"].as_str().map(|text| format!(" ({text})")).unwrap_or_default();
                let cause = answer["details"]["causes"][0]["message"].as_str().map(str::to_owned);
                return Err(Error::Status { path: path.to_owned(), status, message, cause });
            }
        };
        Err(Error::Unauthorized { server: self.server.clone(), credential: credential.into() })
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let server = self.server.clone();
        match error.into() {
            RequestError::Invalid(cause) => Error::Malformed(format!("cannot make a request to {server}: {cause}")),
            RequestError::Untrusted(cause) => Error::Untrusted { server, cause },
            RequestError::ProxyLogin(cause) | RequestError::Unreachable(cause) => Error::Unreachable { server, cause },
        }
    }
}
