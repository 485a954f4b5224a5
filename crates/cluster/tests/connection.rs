//! What a server on loopback sees of a client that a kubeconfig sets up.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use nodeup_cluster::{Api, CaBundle, Credential, Endpoint, Error, Hosts, Kubeconfig};
use nodeup_testbed::Authority;
use nodeup_testbed::http::{Response, Server};
use nodeup_types::Secret;
use serde_json::json;
use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{self, DigitallySignedStruct, DistinguishedName, SignatureScheme};
use x509_parser::x509::X509Version;

/// Accepts any certificate, since rustls refuses those of X.509 version 1.
#[derive(Debug)]
struct AnyClient;

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ClientCertVerifier for AnyClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}

struct Request {
    certificate_version: X509Version,
    server_name: Option<String>,
}

/// A server for `front.test`. It reports what it sees of each request before it answers.
fn start(authority: &Authority) -> (Server, Receiver<Request>) {
    let own = authority.server("server", vec!["front.test".into()]).unwrap();
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let server = Server::start_mutual_tls(listener, &own, Arc::new(AnyClient), move |request| {
        let certificate = x509_parser::parse_x509_certificate(&request.client_certificates[0]).unwrap().1;
        _ = sender
            .send(Request { certificate_version: certificate.version(), server_name: request.server_name.clone() });
        Response::ok(json!({"gitVersion": "v1.34.3"}))
    });
    (server.unwrap(), requests)
}

#[tokio::test]
async fn a_certificate_of_version_1_goes_to_the_server_that_has_the_name() {
    let authority = Authority::new("ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let ((running, requests), ca) = (start(&authority), CaBundle::parse(authority.pem().as_bytes(), "").unwrap());
    let server = running.url();
    let credential = Credential::Certificate(Secret::new(authority.client_of_version_1("u", "g").unwrap().concat()));
    let version = async |name: Option<&str>| {
        let endpoint = Endpoint { tls_server_name: name.map(str::to_owned), ..Endpoint::at(&server) };
        Api::new(&endpoint, &ca, credential.clone(), &Hosts::new()).unwrap().version().await
    };
    version(Some("front.test")).await.unwrap();
    let request = requests.try_recv().unwrap();
    assert_eq!(request.certificate_version, X509Version::V1);
    assert_eq!(request.server_name.as_deref(), Some("front.test"));
    for wrong in [None, Some("other.test"), Some("127.0.0.2")] {
        assert!(matches!(version(wrong).await, Err(Error::Untrusted { server: named, .. }) if named == server));
    }

    // A person's kubeconfig heeds the environment's proxy, so here it is only set up.
    let text = json!({"clusters": [{"name": "c", "cluster": {"server": server, "tls-server-name": "front.test"}}]});
    let personal = Kubeconfig::merge(&[("config".into(), text.to_string().into())], None).unwrap();
    assert!(personal.connect(Some(&ca), credential).is_ok());
}
