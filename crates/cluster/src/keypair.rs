//! A node's own keys, and the certificates that were issued for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use nodeup_plan::{Leaf, Usage};
use nodeup_types::Secret;
use tokio_rustls::rustls::crypto::aws_lc_rs::sign::any_supported_type;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::sign::SigningKey;
use x509_parser::parse_x509_certificate;
use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::certificate::{self, AlternateName};
use crate::{CaBundle, Error};

#[derive(Clone, Debug)]
pub struct PrivateKey {
    pem: Secret,
    /// Its SubjectPublicKeyInfo, in DER.
    pub(crate) public_der: Vec<u8>,
    pub(crate) signing_key: Arc<dyn SigningKey>,
}

/// Two keys are equal if their public keys are, however they are encoded.
impl PartialEq for PrivateKey {
    fn eq(&self, other: &Self) -> bool {
        self.public_der == other.public_der
    }
}

impl PrivateKey {
    /// Generates an RSA-2048 key. That takes a tenth of a second, so it runs on a blocking thread.
    pub async fn generate() -> Result<Self, Error> {
        let generate = || Self::parse(rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).ok()?.serialize_pem());
        let key = tokio::task::spawn_blocking(generate).await.ok().flatten();
        key.ok_or_else(|| Error::Malformed("cannot make an RSA key".into()))
    }

    /// Reads a key in PKCS#1, which kOps writes, or in PKCS#8 or SEC1.
    pub fn parse(pem: impl Into<Vec<u8>>) -> Option<Self> {
        let pem = Secret::new(pem);
        let signing_key = any_supported_type(&PrivateKeyDer::from_pem_slice(pem.expose()).ok()?).ok()?;
        let public_der = signing_key.public_key()?.to_vec();
        Some(Self { pem, public_der, signing_key })
    }

    pub fn pem(&self) -> &[u8] {
        self.pem.expose()
    }
}

/// A certificate and the key that it is for.
#[derive(Clone, Debug)]
pub struct Keypair {
    pem: Vec<u8>,
    pub(crate) der: Vec<u8>,
    pub key: PrivateKey,
    pub common_name: String,
    pub expiry: SystemTime,
}

impl Keypair {
    /// Returns None unless `pem` starts with a certificate for this key.
    pub fn new(pem: &[u8], key: PrivateKey) -> Option<Self> {
        let der = certificate::certificates(pem).next()?.contents;
        let (_, parsed) = parse_x509_certificate(&der).ok().filter(|(_, it)| it.public_key().raw == key.public_der)?;
        let expiry = parsed.validity().not_after.to_datetime().into();
        let common_name = certificate::common_name(&der).unwrap_or_default();
        Some(Self { pem: pem.to_vec(), der, key, common_name, expiry })
    }

    pub fn certificate_pem(&self) -> &[u8] {
        &self.pem
    }

    /// Says how the certificate differs from `leaf`, such as "other names", or returns None if it matches.
    pub fn difference_from(&self, leaf: &Leaf) -> Option<&'static str> {
        let Ok((_, ours)) = parse_x509_certificate(&self.der) else { return Some("another form") };
        let organizations: BTreeSet<_> = ours.subject().iter_organization().filter_map(|it| it.as_str().ok()).collect();
        let names = ours.subject_alternative_name().ok().flatten();
        let names = names.iter().flat_map(|names| &names.value.general_names).map(|name| match name {
            GeneralName::IPAddress(octets) => AlternateName::Address(octets.to_vec()),
            GeneralName::DNSName(name) => AlternateName::Dns((*name).into()),
            other => AlternateName::Dns(other.to_string()),
        });
        let purposes = ours.extended_key_usage().ok().flatten().map(|it| (it.value.client_auth, it.value.server_auth));
        if self.common_name != leaf.common_name || organizations != leaf.organizations.iter().map(|it| &**it).collect()
        {
            Some("another subject")
        } else if names.collect::<BTreeSet<_>>() != AlternateName::all_of(leaf) {
            Some("other names")
        } else {
            (purposes != Some((leaf.usage == Usage::Client, leaf.usage == Usage::Server))).then_some("another usage")
        }
    }

    pub(crate) fn is_signed_by(&self, ca: &X509Certificate<'_>) -> bool {
        parse_x509_certificate(&self.der).is_ok_and(|(_, ours)| {
            ours.issuer().as_raw() == ca.subject().as_raw() && ours.verify_signature(Some(ca.public_key())).is_ok()
        })
    }

    /// The serial number, in decimal, of the CA in `bundle` that signed it.
    pub fn signer_in(&self, bundle: &CaBundle) -> Option<String> {
        let mut authorities = bundle.certificates().filter_map(|der| Some(parse_x509_certificate(der).ok()?.1));
        Some(authorities.find(|ca| self.is_signed_by(ca))?.serial.to_string())
    }
}
