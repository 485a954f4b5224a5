//! What a server on loopback sees of a client that a kubeconfig sets up.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use nodeup_cluster::{Api, CaBundle, Credential, Endpoint, Error, Hosts, Kubeconfig};
use nodeup_testbed::Authority;
use nodeup_types::Secret;
use serde_json::json;
use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{self, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use x509_parser::x509::X509Version;

/// It takes any certificate, since rustls would not judge one of version 1.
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

/// A server for `front.test`. Gives its URL, and what it sees of each request before it answers.
fn start(authority: &Authority) -> (String, Receiver<Request>) {
    let own = authority.server("server", vec!["front.test".into()]).unwrap();
    let config =
        ServerConfig::builder_with_provider(Arc::new(default_provider())).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(Arc::new(AnyClient));
    let key = PrivatePkcs8KeyDer::from(own.key.serialize_der()).into();
    let config = Arc::new(config.with_single_cert(vec![own.certificate.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream);
            if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                let presented = &stream.conn.peer_certificates().unwrap()[0];
                let certificate_version = x509_parser::parse_x509_certificate(presented).unwrap().1.version();
                _ = sender
                    .send(Request { certificate_version, server_name: stream.conn.server_name().map(str::to_owned) });
                let body = json!({"gitVersion": "v1.34.3"}).to_string();
                _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        }
    });
    (url, requests)
}

#[tokio::test]
async fn a_certificate_of_version_1_goes_to_the_server_that_has_the_name() {
    let authority = Authority::new("ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let ((server, requests), ca) = (start(&authority), CaBundle::parse(authority.pem().as_bytes(), "").unwrap());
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
