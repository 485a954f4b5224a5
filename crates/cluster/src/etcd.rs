//! etcd's members, health and snapshots, through the JSON gateway that it serves beside gRPC.

use std::io::Write;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::{join_all, select_ok};
use nodeup_fetch::{Tls, describe};
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::json::text;
use crate::{Error, client};

/// Longer than etcd takes to say that it has no quorum.
const TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Etcd {
    client: Client,
    endpoints: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EtcdMember {
    /// In decimal.
    #[serde(rename = "ID")]
    id: String,
    /// Empty until it has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
}

impl std::fmt::Display for EtcdMember {
    /// With its ID as etcdctl takes it.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = if self.name.is_empty() { self.peer_urls.join(",") } else { self.name.clone() };
        write!(formatter, "{name} ({:x})", self.id.parse::<u64>().unwrap_or_default())
    }
}

impl Etcd {
    /// `identity` is a client certificate and its key, in PEM.
    pub fn new(endpoints: Vec<String>, ca: &[u8], identity: Option<&[u8]>) -> Result<Self, Error> {
        let unusable = |cause: String| Error::Malformed(format!("cannot set up TLS for etcd: {cause}"));
        let builder = client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).read_timeout(TIMEOUT);
        let builder = Tls { roots: ca, identity, ..Tls::default() }.apply(builder);
        let client = builder.map_err(|error| unusable(error.to_string()))?.build();
        Ok(Self { client: client.map_err(|error| unusable(describe(error)))?, endpoints })
    }

    pub fn at(&self, endpoints: Vec<String>) -> Self {
        Self { client: self.client.clone(), endpoints }
    }

    pub fn endpoints(&self) -> &[String] {
        &self.endpoints
    }

    /// As the first endpoint to answer has them. That takes no quorum.
    pub async fn members(&self) -> Result<Vec<EtcdMember>, Error> {
        let asking = self.endpoints.iter().map(|url| Box::pin(self.call(url, "cluster/member/list", json!({}))));
        let (mut answer, _) = select_ok(asking).await?;
        serde_json::from_value(answer["members"].take()).map_err(|_| Error::Malformed("etcd lists no members".into()))
    }

    /// Says for each member why it cannot serve a read that needs the quorum, if it cannot.
    pub async fn faults(&self, members: &[EtcdMember]) -> Vec<Option<String>> {
        let fault = async |member: &EtcdMember| match member.client_urls.first() {
            None => Some(format!("the etcd member {member} has not started")),
            Some(_) if member.is_learner => Some(format!("the etcd member {member} is still a learner")),
            Some(url) => {
                self.check(url).await.err().map(|error| format!("the member {member} is not healthy: {error}"))
            }
        };
        join_all(members.iter().map(fault)).await
    }

    pub async fn check(&self, url: &str) -> Result<(), Error> {
        let answer = self.json(url, self.client.get(format!("{url}/health"))).await?;
        if answer["health"] == "true" { Ok(()) } else { Err(failed(url, text(&answer["reason"]))) }
    }

    /// Asks the first endpoint. etcd itself refuses a removal that would cost it the quorum.
    pub async fn remove(&self, member: &EtcdMember) -> Result<(), Error> {
        self.call(&self.endpoints[0], "cluster/member/remove", json!({"ID": member.id})).await.map(drop)
    }

    /// The size of the first endpoint's database, in bytes.
    pub async fn size(&self) -> Result<u64, Error> {
        let status = self.call(&self.endpoints[0], "maintenance/status", json!({})).await?;
        Ok(text(&status["dbSize"]).parse().unwrap_or_default())
    }

    /// Writes what `etcdctl snapshot save` would: the first endpoint's database, and then its SHA-256.
    pub async fn snapshot(&self, file: &mut impl Write) -> Result<(), Error> {
        let url = &self.endpoints[0];
        let request = self.client.post(format!("{url}/v3/maintenance/snapshot")).json(&json!({}));
        let mut response = self.send(url, request).await?;
        let (mut unread, mut hasher, mut last) = (Vec::new(), Sha256::new(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(url, describe(error)))? {
            unread.extend(chunk);
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let message: Value = serde_json::from_slice(unread.drain(..=end).as_slice()).unwrap_or_default();
                let blob = STANDARD.decode(text(&message["result"]["blob"])).unwrap_or_default();
                file.write_all(&blob)
                    .map_err(|error| Error::Malformed(format!("cannot write the snapshot: {error}")))?;
                hasher.update(std::mem::replace(&mut last, blob));
            }
        }
        if hasher.finalize()[..] == last[..] { Ok(()) } else { Err(failed(url, "its snapshot is cut short".into())) }
    }

    async fn call(&self, url: &str, method: &str, body: Value) -> Result<Value, Error> {
        self.json(url, self.client.post(format!("{url}/v3/{method}")).json(&body)).await
    }

    async fn json(&self, url: &str, request: RequestBuilder) -> Result<Value, Error> {
        self.send(url, request).await?.json().await.map_err(|error| failed(url, describe(error)))
    }

    async fn send(&self, url: &str, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| failed(url, describe(error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let answer: Value = response.json().await.unwrap_or_default();
        Err(failed(url, format!("{status} {}{}", text(&answer["message"]), text(&answer["reason"]))))
    }
}

fn failed(url: &str, cause: String) -> Error {
    Error::Etcd { url: url.into(), cause }
}
