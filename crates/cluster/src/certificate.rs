//! CA bundles and the kubelet's client certificate.

use std::collections::BTreeSet;
use std::net::IpAddr;

use nodeup_plan::Leaf;
use nodeup_types::{Date, Sha256Digest};
use pem::{EncodeConfig, LineEnding};
use x509_parser::pem::Pem;

use crate::{Error, User};

pub(crate) fn certificates(pem: &[u8]) -> impl Iterator<Item = Pem> {
    Pem::iter_from_buffer(pem).map_while(Result::ok).filter(|block| block.label == "CERTIFICATE")
}

/// Returns the earliest expiry among these certificates, in seconds since 1970.
pub fn first_expiry(pem: &[u8]) -> Option<i64> {
    certificates(pem).filter_map(|block| Some(block.parse_x509().ok()?.validity().not_after.timestamp())).min()
}

/// Returns the day from which the newest of these certificates is valid.
pub fn last_issued(pem: &[u8]) -> Option<Date> {
    let starts = certificates(pem).filter_map(|block| Some(block.parse_x509().ok()?.validity().not_before));
    starts.map(|start| Date::of(start.to_datetime().into())).max()
}

pub(crate) fn common_name(der: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    certificate.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}

pub(crate) fn pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AlternateName {
    Dns(String),
    Address(Vec<u8>),
}

impl AlternateName {
    pub(crate) fn all_of(leaf: &Leaf) -> BTreeSet<Self> {
        let parse = |name: &str| match name.parse().map(|address: IpAddr| address.to_canonical()) {
            Ok(IpAddr::V4(address)) => Self::Address(address.octets().into()),
            Ok(IpAddr::V6(address)) => Self::Address(address.octets().into()),
            Err(_) => Self::Dns(name.into()),
        };
        leaf.alternate_names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(parse).collect()
    }
}

/// One or more CA certificates.
#[derive(Clone, Debug)]
pub struct CaBundle {
    pem: Vec<u8>,
    /// The hash of each certificate's public key, and the certificate in DER.
    certificates: Vec<(Sha256Digest, Vec<u8>)>,
}

impl CaBundle {
    /// `origin` says where the bundle came from, for errors.
    pub fn parse(pem: &[u8], origin: &str) -> Result<Self, Error> {
        let read = |block: Pem| Some((Sha256Digest::of(block.parse_x509().ok()?.public_key().raw), block.contents));
        match certificates(pem).map(read).collect::<Option<Vec<_>>>() {
            _ if String::from_utf8_lossy(pem).contains("PRIVATE KEY-----") => {
                Err(Error::Malformed(format!("the CA in {origin} holds a private key; give only the certificate")))
            }
            Some(certificates) if !certificates.is_empty() => Ok(Self { pem: pem.to_vec(), certificates }),
            _ => {
                Err(Error::Malformed(format!("the CA in {origin} is not a PEM certificate; copy the cluster's ca.crt")))
            }
        }
    }

    pub fn pem(&self) -> &[u8] {
        &self.pem
    }

    /// Returns the hash of each public key, as kubeadm's `--discovery-token-ca-cert-hash` takes it.
    pub fn pins(&self) -> impl Iterator<Item = Sha256Digest> {
        self.certificates.iter().map(|(pin, _)| *pin)
    }

    /// Returns each certificate's serial number in decimal, which kOps uses as the ID of a CA's keypair.
    pub fn serial_numbers(&self) -> impl Iterator<Item = String> {
        self.certificates().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1.serial.to_string()))
    }

    pub(crate) fn certificates(&self) -> impl Iterator<Item = &[u8]> {
        self.certificates.iter().map(|(_, der)| der.as_slice())
    }

    /// Returns a bundle of only the certificates that have one of these keys, or None if there are none.
    pub(crate) fn pinned(&self, pins: &[Sha256Digest]) -> Option<Self> {
        let certificates: Vec<_> = self.certificates.iter().filter(|(pin, _)| pins.contains(pin)).cloned().collect();
        let text: String = certificates.iter().map(|(_, der)| pem("CERTIFICATE", der)).collect();
        (!certificates.is_empty()).then_some(Self { pem: text.into_bytes(), certificates })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCertificate {
    pub user: User,
    pub has_expired: bool,
    /// When it starts and ends to be valid, in seconds since 1970.
    validity: (i64, i64),
}

impl ClientCertificate {
    /// A certificate that is not valid yet counts as valid, as it does for the kubelet: at boot the clock may be
    /// behind.
    pub fn parse(pem: &[u8]) -> Option<Self> {
        let block = certificates(pem).next()?;
        let certificate = block.parse_x509().ok()?;
        let groups = certificate.subject().iter_organization().filter_map(|it| it.as_str().ok().map(str::to_owned));
        let validity = certificate.validity();
        Some(Self {
            user: User { name: common_name(&block.contents).unwrap_or_default(), groups: groups.collect() },
            has_expired: validity.not_after < x509_parser::time::ASN1Time::now(),
            validity: (validity.not_before.timestamp(), validity.not_after.timestamp()),
        })
    }

    /// Whether it both starts and ends later. Issuers backdate certificates, so the start alone does not tell.
    pub fn supersedes(&self, other: &Self) -> bool {
        self.validity.0 > other.validity.0 && self.validity.1 > other.validity.1
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, KeyPair, PublicKeyData, date_time_ymd};

    use super::*;

    fn issue(common_name: &str, last_year: i32) -> (String, KeyPair) {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_after = date_time_ymd(last_year, 1, 1);
        (params.self_signed(&key).unwrap().pem(), key)
    }

    #[test]
    fn a_pin_selects_only_its_own_certificate_from_a_bundle() {
        let ((ours, key), (other, _)) = (issue("ours", 2200), issue("other", 2200));
        let bundle = CaBundle::parse(format!("{other}{ours}").as_bytes(), "a test").unwrap();
        let pin = Sha256Digest::of(key.subject_public_key_info());
        assert_eq!(bundle.pinned(&[pin]).unwrap().pins().collect::<Vec<_>>(), [pin]);
        assert!(bundle.pinned(&[Sha256Digest::of("")]).is_none());
    }

    #[test]
    fn a_bundle_holds_certificates_and_no_key() {
        let (pem, key) = issue("ca", 2200);
        assert!(CaBundle::parse(b"not PEM", "a test").is_err());
        assert!(CaBundle::parse((pem + &key.serialize_pem()).as_bytes(), "a test").is_err());
    }

    #[test]
    fn a_client_certificate_gives_its_node_and_its_expiry() {
        for (last_year, has_expired) in [(2001, true), (2200, false)] {
            let (pem, key) = issue("system:node:a", last_year);
            let read = ClientCertificate::parse((key.serialize_pem() + &pem).as_bytes()).unwrap();
            assert_eq!((read.user.node_name(), read.has_expired), (Some("a"), has_expired));
        }
    }
}
