//! TLS for a client, by the rules of Go's `crypto/tls`, so that what works for the kubelet, containerd and kOps works
//! here too.
//!
//! rustls alone is stricter in two ways. It refuses a server's certificate that is itself a trusted root, as
//! `openssl req -x509` makes them, and a client's certificate of X.509 version 1.

use std::sync::Arc;

use reqwest::ClientBuilder;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use x509_parser::parse_x509_certificate;

/// The CAs that a client trusts, and its own certificate. By default it trusts none.
#[derive(Clone, Copy, Default)]
pub struct Tls<'a> {
    /// Certificates in PEM.
    pub roots: &'a [u8],
    pub trusts_os: bool,
    pub skips_verify: bool,
    /// The name that the server's certificate must have, in place of the host that is dialled.
    pub server_name: Option<&'a str>,
    /// A certificate, any that it chains through, and its key, in PEM.
    pub identity: Option<&'a [u8]>,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("a CA to trust is not a certificate; give it in PEM")]
    Roots,
    #[error("the client certificate and key are not a pair in PEM; give a certificate and the key that it is for")]
    Identity,
    #[error("the server's name {0:?} is no host name or address; write it as its certificate has it")]
    ServerName(String),
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
}

impl Tls<'_> {
    /// Replaces all of the builder's own TLS settings with these.
    pub fn apply(self, builder: ClientBuilder) -> Result<ClientBuilder, TlsError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(Verifier::new(self, &provider)?));
        let mut config = match self.identity {
            Some(pem) => {
                let identity = identity(pem, &provider).ok_or(TlsError::Identity)?;
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(builder.tls_backend_preconfigured(config))
    }
}

/// Only the server judges our certificate, so all that is checked here is that the key belongs to it.
fn identity(pem: &[u8], provider: &CryptoProvider) -> Option<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(pem).ok()?).ok()?;
    let is_pair = parse_x509_certificate(chain.first()?).ok()?.1.public_key().raw == key.public_key()?.as_ref();
    is_pair.then(|| CertifiedKey::new(chain, key))
}

#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    /// Verifies a chain. It is None if there is no CA at all, since such a machine can still use plain HTTP.
    chains: Option<Arc<dyn ServerCertVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    trusts_os: bool,
    skips_verify: bool,
    server_name: Option<ServerName<'static>>,
}

impl Verifier {
    fn new(tls: Tls<'_>, provider: &Arc<CryptoProvider>) -> Result<Self, TlsError> {
        let roots = CertificateDer::pem_slice_iter(tls.roots).collect::<Result<Vec<_>, _>>();
        let roots = roots.ok().filter(|roots| roots.is_empty() == tls.roots.is_empty()).ok_or(TlsError::Roots)?;
        let mut store = RootCertStore::empty();
        roots.iter().try_for_each(|root| store.add(root.clone())).map_err(|_| TlsError::Roots)?;
        let chains: Option<Arc<dyn ServerCertVerifier>> = if tls.skips_verify {
            None
        } else if tls.trusts_os
            && let Ok(of_os) = rustls_platform_verifier::Verifier::new_with_extra_roots(roots.clone(), provider.clone())
        {
            Some(Arc::new(of_os))
        } else {
            WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build().ok().map(|it| it as _)
        };
        let parse = |name: &str| ServerName::try_from(name.to_owned()).map_err(|_| TlsError::ServerName(name.into()));
        Ok(Self {
            provider: provider.clone(),
            chains,
            roots,
            trusts_os: tls.trusts_os,
            skips_verify: tls.skips_verify,
            server_name: tls.server_name.map(parse).transpose()?,
        })
    }

    /// The OS's roots are read again only here, for a certificate that has no chain.
    fn is_a_root(&self, certificate: &CertificateDer<'_>) -> bool {
        self.roots.contains(certificate)
            || (self.trusts_os && rustls_native_certs::load_native_certs().certs.contains(certificate))
    }
}

/// A certificate that is itself trusted needs no chain, and still has to be for this server and this time.
fn verify_root(certificate: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), rustls::Error> {
    let (_, parsed) = parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < parsed.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > parsed.validity().not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth && !purposes.value.any) {
        Err(CertificateError::InvalidPurpose.into())
    } else {
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let name = self.server_name.as_ref().unwrap_or(dialled);
        let chained = match &self.chains {
            _ if self.skips_verify => return Ok(ServerCertVerified::assertion()),
            Some(chains) => chains.verify_server_cert(certificate, intermediates, name, ocsp, now),
            None => Err(CertificateError::UnknownIssuer.into()),
        };
        if chained.is_err() && self.is_a_root(certificate) {
            return verify_root(certificate, name, now).map(|()| ServerCertVerified::assertion());
        }
        chained
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skips_verify {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skips_verify {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
