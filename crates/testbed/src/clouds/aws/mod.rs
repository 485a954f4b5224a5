//! EC2's instance metadata service with tokens required, and kOps' verifier of STS tokens.

mod account;
mod api;
mod eks;
mod signature;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use self::account::{ACCESS_KEY, ACCOUNT, INTERFACE, ROLE, SECRET_KEY, SESSION_TOKEN};
pub(super) use self::eks::verify_eks_token;
pub use self::eks::{AccessEntry, EksAuthenticator};
use crate::clouds::state::State;
use crate::http::{Request, Response};

pub(super) const API_VARIABLES: [&str; 3] =
    ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_AUTO_SCALING"];

const SESSION_LIFE: &str = "x-aws-ec2-metadata-token-ttl-seconds";

pub(super) fn answer(state: &mut State, request: &Request) -> Response {
    match (request.method.as_str(), request.path.as_str()) {
        ("POST", "/") => {
            let (status, body) = api::answer(&mut state.machine, request);
            Response::new(status, body)
        }
        ("PUT", "/latest/api/token") => {
            let life = request.header(SESSION_LIFE).and_then(|life| life.parse().ok());
            match life {
                _ if request.header("x-forwarded-for").is_some() => Response::status(403),
                Some(life @ 1..=21_600) => Response::ok(state.open_session()).header(SESSION_LIFE, life),
                _ => Response::status(400),
            }
        }
        ("GET", _) if !state.has_session(request.header("x-aws-ec2-metadata-token")) => Response::status(401),
        ("GET", "/latest/user-data") => {
            state.machine.user_data.clone().map_or_else(|| Response::status(404), |bytes| Response::new(200, bytes))
        }
        ("GET", path) => Response::found(path.strip_prefix("/latest/").and_then(|key| metadata(state, key))),
        _ => Response::status(405),
    }
}

fn metadata(State { machine, .. }: &State, key: &str) -> Option<String> {
    if key == "dynamic/instance-identity/document" {
        let document = json!({
            "accountId": ACCOUNT, "architecture": "x86_64", "availabilityZone": machine.zone, "billingProducts": null,
            "imageId": "ami-0abcdef1234567890", "instanceId": machine.id, "instanceType": machine.kind,
            "privateIp": machine.private_ipv4, "region": machine.region, "version": "2017-09-30",
        });
        return Some(format!("{document:#}"));
    }
    let key = key.strip_prefix("meta-data/")?;
    if let Some(key) = key.strip_prefix(&format!("network/interfaces/macs/{}/", machine.mac)) {
        return match key {
            "interface-id" => Some(INTERFACE.into()),
            "ipv6-prefix" => Some(machine.ipv6_prefixes.join("\n")).filter(|list| !list.is_empty()),
            "ipv6s" => machine.ipv6.map(|address| address.to_string()),
            _ => None,
        };
    }
    Some(match key {
        "autoscaling/target-lifecycle-state" => machine.lifecycle_state.clone()?,
        "iam/security-credentials/" => ROLE.into(),
        "instance-id" => machine.id.clone(),
        "instance-type" => machine.kind.clone(),
        "ipv6" => machine.ipv6?.to_string(),
        "local-hostname" => {
            let domains = machine.domains.clone().unwrap_or(format!("{}.compute.internal", machine.region));
            format!("{}.{domains}", machine.first_label())
        }
        "local-ipv4" => machine.private_ipv4?.to_string(),
        "mac" => machine.mac.clone(),
        "placement/availability-zone" => machine.zone.clone(),
        "placement/region" => machine.region.clone(),
        "public-ipv4" => machine.public_ipv4?.to_string(),
        _ if key.strip_prefix("iam/security-credentials/")? == ROLE => json!({
            "Code": "Success", "Type": "AWS-HMAC", "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY,
            "Token": SESSION_TOKEN, "Expiration": "2999-01-01T00:00:00Z",
        })
        .to_string(),
        _ => return None,
    })
}

/// Sends STS the token's headers with the well-known body. The node's name is the role's session name.
pub(super) fn verify(state: &mut State, proof: &str, body: &[u8]) -> Result<String> {
    let headers: BTreeMap<String, Vec<String>> = serde_json::from_slice(&BASE64_STANDARD.decode(proof)?)?;
    // Go finds a header only under its canonical spelling.
    let header = |name: &str| headers.get(name).and_then(|values| values.first()).with_context(|| format!("no {name}"));
    let hash = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(body));
    ensure!(*header("X-Kops-Request-Sha")? == hash, "the token is for another body");
    let parts = header("Authorization")?.strip_prefix("AWS4-HMAC-SHA256 ").context("the algorithm is wrong")?;
    let names = parts.split(", ").find_map(|part| part.strip_prefix("SignedHeaders=")).unwrap_or_default();
    ensure!(names.split(';').any(|name| name == "x-kops-request-sha"), "the body's hash is not signed");

    let body = "Action=GetCallerIdentity&Version=2011-06-15";
    let sent = headers.iter().map(|(name, values)| (name.to_ascii_lowercase(), values.join(",")));
    let added = [("host".into(), state.address.to_string()), ("content-length".into(), body.len().to_string())];
    let (method, path, headers) = ("POST".into(), "/".into(), sent.chain(added).collect());
    let request = Request { method, path, headers, body: body.into(), ..Request::default() };
    let (status, body) = api::answer(&mut state.machine, &request);
    ensure!(status == 200, "STS answered {status}: {body}");
    let session = body.split_once(&format!(":assumed-role/{ROLE}/")).and_then(|(_, rest)| rest.split_once('<'));
    Ok(session.context("the caller has not assumed the nodes' role")?.0.into())
}
