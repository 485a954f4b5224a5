//! The envelope of signed claims that kops-controller takes as a token on GCE and on bare metal.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Returns the bytes to sign: the machine's identity, the hash of the request and the time.
pub(crate) fn claims(identity: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let mut claims = json!({
        "audience": "kops.k8s.io/node-bootstrap",
        "requestHash": BASE64_STANDARD.encode(Sha256::digest(body)),
        "timestamp": SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
    });
    for (name, value) in identity {
        claims[name] = Value::from(*value);
    }
    claims.to_string().into_bytes()
}

pub(crate) fn token(scheme: &str, claims: &[u8], signature: &[u8]) -> String {
    let envelope = json!({"data": BASE64_STANDARD.encode(claims), "signature": BASE64_STANDARD.encode(signature)});
    format!("{scheme} {}", BASE64_STANDARD.encode(envelope.to_string()))
}
