//! The controller's call back to a node. curl makes it, so that the node's TLS and HTTP/2 meet another's code.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{CLUSTER_NAME, Settings};
use crate::clouds::Verified;
use crate::program::Run;

const PORT: u16 = 3987;
const METHOD: &str = "kops.bootstrap.v1.CallbackService/Challenge";

/// This and the response are defined in kOps' `proto/kops/bootstrap/v1/bootstrap.proto`.
#[derive(Message)]
struct ChallengeRequest {
    #[prost(string, tag = "1")]
    challenge_id: String,
    #[prost(bytes, tag = "2")]
    challenge_random: Vec<u8>,
}

#[derive(Message)]
struct ChallengeResponse {
    #[prost(bytes, tag = "1")]
    challenge_response: Vec<u8>,
}

/// It dials the address that the cloud reports, and not the one that the node claims.
pub(super) fn challenge(settings: &Settings, node: &Verified, challenge: &Value) -> Result<()> {
    let field = |name: &str| {
        challenge[name].as_str().filter(|text| !text.is_empty()).with_context(|| format!("it has no {name}"))
    };
    field("endpoint")?;
    let (id, secret) = (field("challengeID")?, STANDARD.decode(field("challengeSecret")?)?);
    let mut nonce = [0; 16];
    aws_lc_rs::rand::fill(&mut nonce).ok().context("no random numbers")?;
    let request = frame(&ChallengeRequest { challenge_id: id.into(), challenge_random: nonce.into() });

    let (directory, caller) = (tempfile::tempdir()?, settings.ca.client(&settings.caller, "")?);
    fs::write(directory.path().join("node.crt"), STANDARD.decode(field("ca")?)?)?;
    fs::write(directory.path().join("caller.pem"), caller.certificate.pem() + &caller.key.serialize_pem())?;
    let (host, address) = (format!("challenge-server.{CLUSTER_NAME}"), node.address.context("it has no address")?);
    let headers = Command::new("curl")
        .current_dir(&directory)
        .args(["--disable", "--silent", "--show-error", "--max-time", "10", "--noproxy", "*", "--http2"])
        .args(["--cacert", "node.crt", "--cert", "caller.pem", "--resolve", &format!("{host}:{PORT}:{address}")])
        .args(["--header", "content-type: application/grpc", "--header", "te: trailers", "--data-binary", "@-"])
        .args(["--dump-header", "-", "--output", "reply", &format!("https://{host}:{PORT}/{METHOD}")])
        .feed(&request)?;
    ensure!(headers.lines().any(|line| line.trim() == "grpc-status: 0"), "the node answered {headers:?}");
    let proof = Sha256::new().chain_update(secret).chain_update(nonce).finalize();
    let expected = frame(&ChallengeResponse { challenge_response: proof.to_vec() });
    ensure!(fs::read(directory.path().join("reply"))? == expected, "the node's proof is wrong");
    Ok(())
}

/// Encodes a message as a gRPC body: a compression flag, four bytes of length, and the message.
fn frame(message: &impl Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}
