//! How EKS tells who is calling: the API server's token webhook, with the checks of aws-iam-authenticator and of STS.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::account::{ACCOUNT, ROLE};
use super::signature;
use crate::clouds::machine::Machine;
use crate::http::{Response, Server};
use crate::lock::lock;

const LARGEST_TOKEN: usize = 4096;
const FIXED_PARAMETERS: [(&str, &str); 3] =
    [("Action", "GetCallerIdentity"), ("Version", "2011-06-15"), ("X-Amz-Expires", "60")];
/// Each follows `X-Amz-`.
const SIGNATURE_PARAMETERS: [&str; 6] =
    ["Algorithm", "Credential", "Date", "Security-Token", "Signature", "SignedHeaders"];

/// Who a role is in the cluster.
#[derive(Clone, Debug)]
pub struct AccessEntry {
    pub role: String,
    /// It may hold `{{EC2PrivateDNSName}}` or `{{SessionName}}`, which is the instance's ID.
    pub username: String,
    pub groups: Vec<String>,
}

impl AccessEntry {
    /// An entry for the role of the mock's machine, as the node of this name.
    pub fn node(name: &str) -> Self {
        Self { role: role(), username: format!("system:node:{name}"), groups: vec!["system:nodes".into()] }
    }
}

fn role() -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/{ROLE}")
}

/// The webhook. Dropping it stops it.
pub struct EksAuthenticator {
    state: Arc<Mutex<State>>,
    _server: Server,
}

#[derive(Default)]
struct State {
    entries: Vec<AccessEntry>,
    verdicts: Vec<Result<String, String>>,
}

impl EksAuthenticator {
    pub(crate) fn start(listener: TcpListener, machine: Machine, cluster_name: &str) -> Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let (shared, cluster_name) = (state.clone(), cluster_name.to_owned());
        let server = Server::start(listener, move |request| {
            let review: Value = serde_json::from_str(&request.body).unwrap_or_default();
            let token = review["spec"]["token"].as_str().unwrap_or_default();
            let status = lock(&shared).review(token, &cluster_name, &machine);
            Response::ok(json!({"apiVersion": review["apiVersion"], "kind": "TokenReview", "status": status}))
                .header("Content-Type", "application/json")
        })?;
        Ok(Self { state, _server: server })
    }

    /// The API server goes on trusting a token that it has accepted for up to 10 seconds.
    pub fn set_access_entries(&self, entries: &[AccessEntry]) {
        lock(&self.state).entries = entries.to_vec();
    }

    /// For each token so far, its user or why it was refused.
    pub fn verdicts(&self) -> Vec<Result<String, String>> {
        lock(&self.state).verdicts.clone()
    }
}

impl State {
    fn review(&mut self, token: &str, cluster_name: &str, machine: &Machine) -> Value {
        let entry = verify_eks_token(token, cluster_name, &machine.region)
            .and_then(|()| self.entries.iter().find(|entry| entry.role == role()).context("no access entry"));
        match entry {
            Ok(AccessEntry { username, groups, .. }) => {
                let name = username.replace("{{EC2PrivateDNSName}}", &machine.private_dns_name());
                let name = name.replace("{{SessionName}}", &machine.id);
                self.verdicts.push(Ok(name.clone()));
                json!({"authenticated": true, "user": {"username": name, "groups": groups}})
            }
            Err(error) => {
                self.verdicts.push(Err(format!("{error:#}")));
                json!({"authenticated": false})
            }
        }
    }
}

/// Checks that the nodes' role has made this token for this cluster. It is stricter than EKS, which takes other values
/// for `X-Amz-Expires`, further signed headers, and any region of the partition.
pub(crate) fn verify_eks_token(token: &str, cluster_name: &str, region: &str) -> Result<()> {
    ensure!(token.len() <= LARGEST_TOKEN, "the token is too large");
    let encoded = token.strip_prefix("k8s-aws-v1.").context("the prefix is wrong")?;
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).context("this is not unpadded base64url")?)?;
    let host = format!("sts.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    let pairs = url.strip_prefix(&format!("https://{host}/?")).with_context(|| format!("the URL is not of {host}"))?;

    let mut query = BTreeMap::new();
    for (name, value) in form_urlencoded::parse(pairs.as_bytes()).into_owned() {
        let is_allowed = FIXED_PARAMETERS.iter().any(|(fixed, _)| *fixed == name)
            || name.strip_prefix("X-Amz-").is_some_and(|rest| SIGNATURE_PARAMETERS.contains(&rest));
        ensure!(is_allowed, "the parameter {name} is not allowed");
        ensure!(query.insert(name.clone(), value).is_none(), "the parameter {name} is repeated");
    }
    for (name, value) in FIXED_PARAMETERS {
        ensure!(query.get(name).is_some_and(|given| given == value), "{name} is not {value}");
    }
    signature::check_presigned(&query, &[("host", &host), ("x-k8s-aws-id", cluster_name)], "sts", region)
}
