//! Which certificates a client takes from a server, and which it presents.

use std::net::TcpListener;

use nodeup_fetch::{Fetcher, Options, Retryable, Tls, TlsError};
use nodeup_testbed::Identity;
use nodeup_testbed::http::{Response, Server};
use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd};

use crate::{Home, assert_fails, options, read};

/// A certificate for 127.0.0.1 as `openssl req -x509` makes it, the URL of a server that has it, and that server.
fn self_signed(change: fn(&mut CertificateParams)) -> (String, String, Server) {
    let (mut params, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    change(&mut params);
    let certificate = params.self_signed(&key).unwrap();
    let (identity, listener) = (Identity { certificate, key }, TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::start_tls(listener, &identity, |_| Response::ok("content")).unwrap();
    (identity.certificate.pem(), format!("{}/file", server.url()), server)
}

fn trusting(pem: &str) -> Fetcher {
    Fetcher::new(Options { extra_roots: pem.into(), time_limit: std::time::Duration::ZERO, ..options(&[]) })
}

#[tokio::test]
async fn a_certificate_that_is_itself_a_trusted_root_is_accepted() {
    let ((pem, url, _server), (other, ..)) = (self_signed(|_| {}), self_signed(|_| {}));
    assert_eq!(read(&trusting(&format!("{other}{pem}")), &url).await.unwrap(), "content");
    for untrusting in [other.as_str(), ""] {
        assert_fails(&trusting(untrusting), &url, &["invalid peer certificate", "trust.ca"]).await;
    }
}

/// The OS's roots are named by a variable of the process, so the test starts itself again with that.
#[tokio::test]
async fn a_self_signed_certificate_that_the_os_trusts_is_accepted() {
    if let Ok(url) = std::env::var("SELF_SIGNED_URL") {
        return assert_eq!(read(&trusting(""), &url).await.unwrap(), "content");
    }
    let ((pem, url, _server), home) = (self_signed(|_| {}), Home::new());
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.arg("a_self_signed_certificate_that_the_os_trusts_is_accepted")
        .env("SELF_SIGNED_URL", url)
        .env("SSL_CERT_FILE", home.write("ca.pem", pem));
    let printed = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}

#[tokio::test]
async fn a_trusted_self_signed_certificate_must_match_the_server_and_be_valid_now() {
    let cases: [(fn(&mut CertificateParams), _); 4] = [
        (|it| it.subject_alt_names[0] = rcgen::SanType::IpAddress([127, 0, 0, 2].into()), "not valid for name"),
        (|it| it.not_after = date_time_ymd(2001, 1, 1), "Expired"),
        (|it| it.not_before = date_time_ymd(4000, 1, 1), "NotValidYet"),
        (|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth], "InvalidPurpose"),
    ];
    for (change, cause) in cases {
        let (pem, url, _server) = self_signed(change);
        assert_fails(&trusting(&pem), &url, &[cause]).await;
        // Only a certificate from the future can become valid, once the clock is set.
        assert_eq!(read(&trusting(&pem), &url).await.unwrap_err().is_retryable(), cause == "NotValidYet", "{cause}");
    }
}

#[test]
fn a_client_certificate_needs_its_own_key() {
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    let apply = |key: &KeyPair| {
        let pem = ours.cert.pem() + &key.serialize_pem();
        Tls { identity: Some(pem.as_bytes()), ..Tls::default() }.apply(reqwest::Client::builder()).err()
    };
    assert!(apply(&ours.signing_key).is_none());
    assert!(matches!(apply(&other.signing_key), Some(TlsError::Identity)));
}
