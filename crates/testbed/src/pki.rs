//! Certificate authorities that last as long as one cluster.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SignatureAlgorithm, SigningKey,
};

use super::digest::sha256;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl Authority {
    pub fn new(name: &str, algorithm: &'static SignatureAlgorithm) -> Result<Self> {
        let mut params = subject(name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        // rcgen's default is 1975, and so old a CA founds no cluster.
        params.not_before = (SystemTime::now() - Duration::from_secs(24 * 3600)).into();
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate_for(algorithm)?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    /// The pin that kubeadm prints: a hash of the SubjectPublicKeyInfo, not of the certificate.
    pub fn pin(&self) -> String {
        format!("sha256:{}", sha256(self.0.key().subject_public_key_info()))
    }

    /// `hosts` are DNS names and IP addresses.
    pub fn server(&self, name: &str, hosts: Vec<String>) -> Result<Identity> {
        self.issue(subject(name, hosts)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client(&self, user: &str, group: &str) -> Result<Identity> {
        let mut params = subject(user, Vec::new())?;
        if !group.is_empty() {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client's certificate as OpenSSL 3.0 signs one that has no extensions, and its key, both in PEM.
    pub fn client_of_version_1(&self, user: &str, group: &str) -> Result<[String; 2]> {
        let items = |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|item| item.read_der()));
        let sequence = |items: &[Vec<u8>]| {
            yasna::construct_der(|der| {
                der.write_sequence(|der| items.iter().for_each(|item| der.next().write_der(item)))
            })
        };
        let Identity { certificate, key } = self.client(user, group)?;
        let mut parts = items(certificate.der())?;
        // Without the version, which comes first, and the extensions, which come last.
        parts[0] = sequence(&items(&parts[0])?[1..7]);
        let signature = self.0.key().sign(&parts[0])?;
        parts[2] = yasna::construct_der(|der| der.write_bitvec_bytes(&signature, signature.len() * 8));
        let lines: String = sequence(&parts).chunks(48).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
        Ok([format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"), key.serialize_pem()])
    }

    fn issue(&self, params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Result<Identity> {
        let key = KeyPair::generate()?;
        Ok(Identity { certificate: self.certify(params, purpose, &key)?, key })
    }

    pub(crate) fn certify(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
        key: &impl PublicKeyData,
    ) -> Result<Certificate> {
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.0)?)
    }
}

fn subject(name: &str, hosts: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // rcgen's default, the year 4096, is more than a Go duration can span.
    params.not_after = rcgen::date_time_ymd(2200, 1, 1);
    Ok(params)
}
