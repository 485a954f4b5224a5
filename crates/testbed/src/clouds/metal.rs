//! kOps' verifier for hosts that were enrolled with a key.

use anyhow::{Result, ensure};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};

use super::signed::Envelope;
use super::state::State;

pub(super) fn verify(state: &State, proof: &str, body: &[u8]) -> Result<String> {
    let Envelope { claims, data, signature } = Envelope::open(proof, body)?;
    ensure!(claims["instance"] == *state.machine.name, "the host {} is not enrolled", claims["instance"]);
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, state.machine_key.public_key_raw());
    ensure!(key.verify(&data, &signature).is_ok(), "the signature is not by the host's key");
    Ok(state.machine.name.clone())
}
