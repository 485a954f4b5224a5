//! The envelope that the tokens of GCE and of metal share.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};

const LARGEST_SKEW_IN_SECONDS: u64 = 300;

pub(super) struct Envelope {
    pub(super) claims: Value,
    pub(super) data: Vec<u8>,
    pub(super) signature: Vec<u8>,
}

impl Envelope {
    /// Decodes a token, and checks everything but its signature.
    pub(super) fn open(proof: &str, body: &[u8]) -> Result<Self> {
        let bytes = |value: &Value| anyhow::Ok(BASE64_STANDARD.decode(value.as_str().context("a field is missing")?)?);
        let token: Value = serde_json::from_slice(&BASE64_STANDARD.decode(proof)?)?;
        let (data, signature) = (bytes(&token["data"])?, bytes(&token["signature"])?);
        let claims: Value = serde_json::from_slice(&data)?;
        ensure!(claims["audience"] == "kops.k8s.io/node-bootstrap", "the audience is wrong");
        let made = claims["timestamp"].as_u64().context("there is no timestamp")?;
        let skew = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().abs_diff(made);
        ensure!(skew <= LARGEST_SKEW_IN_SECONDS, "the timestamp is off by {skew} s");
        ensure!(bytes(&claims["requestHash"])? == Sha256::digest(body).as_slice(), "the token is for another body");
        Ok(Self { claims, data, signature })
    }
}
