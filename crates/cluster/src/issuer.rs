//! Signs certificates on the node, with the extensions that kOps gives them.
//!
//! They are encoded here because rcgen keeps one value for each attribute of a name. A CA such as
//! `DC=example,DC=com` would be named wrongly as the issuer, and nothing would trust what it signed.

use std::time::Duration;

use nodeup_plan::{Authority, Leaf, Usage};
use time::OffsetDateTime;
use tokio_rustls::rustls::SignatureScheme;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use x509_parser::extensions::ParsedExtension;
use x509_parser::parse_x509_certificate;
use x509_parser::prelude::X509Certificate;
use yasna::models::{GeneralizedTime, ObjectIdentifier, UTCTime};
use yasna::{DERWriter, DERWriterSeq, Tag, construct_der};

use crate::certificate::{self, AlternateName};
use crate::{Error, Keypair, PrivateKey};

/// Certificates are backdated so that a machine whose clock is behind accepts them too.
const BACKDATING: Duration = Duration::from_secs(48 * 60 * 60);

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const ALTERNATE_NAMES: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_ENCIPHERMENT: u8 = 0x20;
const ALGORITHMS: [(SignatureScheme, &[u64]); 3] = [
    (SignatureScheme::RSA_PKCS1_SHA256, &[1, 2, 840, 113549, 1, 1, 11]),
    (SignatureScheme::ECDSA_NISTP256_SHA256, &[1, 2, 840, 10045, 4, 3, 2]),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &[1, 2, 840, 10045, 4, 3, 3]),
];

/// A CA's certificate with its private key.
pub struct Issuer {
    name: String,
    own: Keypair,
}

impl Issuer {
    pub fn new(name: &str, authority: &Authority) -> Result<Self, Error> {
        let unusable =
            |what: &str| Error::Malformed(format!("{name} cannot sign, since {what}; see `kops get keypairs {name}`"));
        let key = PrivateKey::parse(authority.key.expose())
            .ok_or_else(|| unusable("its key is neither RSA of 2048 bits or more nor ECDSA"))?;
        let own = Keypair::new(authority.certificate.as_bytes(), key)
            .ok_or_else(|| unusable("its certificate is not for its key"))?;
        Ok(Self { name: name.into(), own })
    }

    pub fn issue(&self, leaf: &Leaf, key: PrivateKey, lifetime: Duration) -> Result<Keypair, Error> {
        let issued = self.sign(leaf, &key, lifetime).and_then(|der| {
            let chain = self.chain(leaf).into_iter().chain([der.as_slice()]).rev();
            Keypair::new(chain.map(|der| certificate::pem("CERTIFICATE", der)).collect::<String>().as_bytes(), key)
        });
        issued.ok_or_else(|| Error::Malformed(format!("{} cannot sign for {}", self.name, leaf.common_name)))
    }

    /// Whether this CA signed the certificate, and its PEM has the chain that `leaf` asks for.
    pub fn has_issued(&self, keypair: &Keypair, leaf: &Leaf) -> bool {
        let chain: Vec<_> = certificate::certificates(keypair.certificate_pem()).map(|block| block.contents).collect();
        let is_signer = parse_x509_certificate(&self.own.der).is_ok_and(|(_, ca)| keypair.is_signed_by(&ca));
        is_signer && chain.iter().skip(1).map(Vec::as_slice).eq(self.chain(leaf))
    }

    fn chain(&self, leaf: &Leaf) -> Option<&[u8]> {
        leaf.has_chain.then_some(&self.own.der)
    }

    fn sign(&self, leaf: &Leaf, key: &PrivateKey, lifetime: Duration) -> Option<Vec<u8>> {
        let (_, ca) = parse_x509_certificate(&self.own.der).ok()?;
        let signer = self.own.key.signing_key.choose_scheme(&ALGORITHMS.map(|(scheme, _)| scheme))?;
        let (scheme, identifier) = ALGORITHMS.into_iter().find(|(scheme, _)| *scheme == signer.scheme())?;
        let algorithm = sequence(|fields| {
            write_oid(fields.next(), identifier);
            if scheme == SignatureScheme::RSA_PKCS1_SHA256 {
                fields.next().write_null();
            }
        });
        let mut serial = [0; 16];
        default_provider().secure_random.fill(&mut serial).ok()?;
        let now = OffsetDateTime::now_utc().replace_nanosecond(0).ok()?;

        let signed = sequence(|fields| {
            // Version 3.
            fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
            fields.next().write_bigint_bytes(&serial, true);
            fields.next().write_der(&algorithm);
            fields.next().write_der(ca.subject().as_raw());
            fields.next().write_sequence(|validity| {
                write_time(validity.next(), now - BACKDATING);
                write_time(validity.next(), now + lifetime);
            });
            fields.next().write_sequence(|subject| write_subject(subject, leaf));
            fields.next().write_der(&key.public_der);
            fields.next().write_tagged(Tag::context(3), |list| {
                list.write_sequence(|list| write_extensions(list, leaf, &ca));
            });
        });
        let signature = signer.sign(&signed).ok()?;
        Some(sequence(|fields| {
            fields.next().write_der(&signed);
            fields.next().write_der(&algorithm);
            fields.next().write_bitvec_bytes(&signature, signature.len() * 8);
        }))
    }
}

fn sequence(write: impl FnOnce(&mut DERWriterSeq<'_>)) -> Vec<u8> {
    construct_der(|writer| writer.write_sequence(write))
}

fn write_oid(writer: DERWriter<'_>, identifier: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(identifier));
}

/// RFC 5280 ties the form to the year.
fn write_time(writer: DERWriter<'_>, time: OffsetDateTime) {
    match UTCTime::from_datetime_opt(time) {
        Some(time) => writer.write_utctime(&time),
        None => writer.write_generalized_time(&GeneralizedTime::from_datetime(time)),
    }
}

fn write_subject(subject: &mut DERWriterSeq<'_>, leaf: &Leaf) {
    let organizations = leaf.organizations.iter().map(|name| (ORGANIZATION, name));
    for (attribute, value) in organizations.chain([(COMMON_NAME, &leaf.common_name)]) {
        subject.next().write_set(|set| {
            set.next().write_sequence(|pair| {
                write_oid(pair.next(), attribute);
                pair.next().write_utf8_string(value);
            });
        });
    }
}

fn write_extensions(list: &mut DERWriterSeq<'_>, leaf: &Leaf, ca: &X509Certificate<'_>) {
    let mut add = |identifier: &[u64], is_critical: bool, value: Vec<u8>| {
        list.next().write_sequence(|fields| {
            write_oid(fields.next(), identifier);
            if is_critical {
                fields.next().write_bool(true);
            }
            fields.next().write_bytes(&value);
        });
    };
    let write_tagged = |writer: DERWriter<'_>, tag: u64, bytes: &[u8]| {
        writer.write_tagged_implicit(Tag::context(tag), |value| value.write_bytes(bytes));
    };
    let (bits, purpose) = match leaf.usage {
        Usage::Client => (DIGITAL_SIGNATURE, CLIENT_AUTH),
        Usage::Server => (DIGITAL_SIGNATURE | KEY_ENCIPHERMENT, SERVER_AUTH),
    };
    add(KEY_USAGE, true, construct_der(|usage| usage.write_bitvec_bytes(&[bits], 8 - bits.trailing_zeros() as usize)));
    add(EXTENDED_KEY_USAGE, false, sequence(|purposes| write_oid(purposes.next(), purpose)));
    add(BASIC_CONSTRAINTS, true, sequence(|_| {}));
    for extension in ca.extensions() {
        if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
            add(AUTHORITY_KEY_ID, false, sequence(|fields| write_tagged(fields.next(), 0, id.0)));
        }
    }
    let names = AlternateName::all_of(leaf);
    if !names.is_empty() {
        let write_names = |list: &mut DERWriterSeq<'_>| {
            for name in &names {
                match name {
                    AlternateName::Dns(name) => write_tagged(list.next(), 2, name.as_bytes()),
                    AlternateName::Address(octets) => write_tagged(list.next(), 7, octets),
                }
            }
        };
        add(ALTERNATE_NAMES, false, sequence(write_names));
    }
}
