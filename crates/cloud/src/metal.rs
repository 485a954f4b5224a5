//! A bare-metal machine, which signs its tokens with the key that `kops toolbox enroll` has given it.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use nodeup_fetch::Environment;
use pem::{EncodeConfig, LineEnding, Pem};

use crate::{Error, envelope};

const KEY: &str = "/etc/kubernetes/kops/pki/machine/private.pem";
const REMEDY: &str = "enrol this machine with `kops toolbox enroll`";

pub(crate) fn token(environment: &Environment, body: &[u8]) -> Result<String, Error> {
    let path = environment.get("NODEUP_MACHINE_KEY").unwrap_or(KEY);
    let pem = std::fs::read_to_string(path)
        .map_err(|error| Error::permanent(format!("cannot read the machine's key {path}: {error}; {REMEDY}")))?;
    let unusable = || Error::permanent(format!("{path} holds no ECDSA P-256 private key without a password; {REMEDY}"));
    let key = private_key(&pem).ok_or_else(unusable)?;
    let key_id = public_pem(&key).ok_or_else(unusable)?;
    let hostname = nix::unistd::gethostname().unwrap_or_default();
    let claims = envelope::claims(&[("instance", &hostname.to_string_lossy()), ("keyID", &key_id)], body);
    let signature = key.sign(&SystemRandom::new(), &claims).map_err(|_| unusable())?;
    Ok(envelope::token("x-pki-tpm", &claims, signature.as_ref()))
}

/// Reads a key in SEC 1 or PKCS #8 form, which may follow a block of EC parameters.
fn private_key(pem: &str) -> Option<EcdsaKeyPair> {
    let block = pem::parse_many(pem).ok()?.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"))?;
    EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, block.contents()).ok()
}

fn public_pem(key: &EcdsaKeyPair) -> Option<String> {
    let block = Pem::new("PUBLIC KEY", key.public_key().as_der().ok()?.as_ref());
    Some(pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF)))
}
