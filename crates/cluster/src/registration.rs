//! Publishes the service accounts' public keys to kOps' discovery service, which serves them as OIDC keys.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nodeup_fetch::{RequestError, Retryable, Tls};
use nodeup_plan::Registration;
use nodeup_types::redact_url;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use x509_parser::public_key::PublicKey;

use crate::{Error, Keypair, certificate, client};

const GROUP_VERSION: &str = "discovery.kops.k8s.io/v1alpha1";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Makes one attempt to register. The service identifies a cluster by its CA, so `client` must include its chain.
pub async fn register(registration: &Registration, client: &Keypair) -> Result<(), Error> {
    let Registration { url, namespace, name, keys, .. } = registration;
    let keys = keys.iter().filter_map(|(id, pem)| json_web_key(id, pem).transpose()).collect::<Result<Vec<_>, _>>()?;
    let endpoint = json!({
        "apiVersion": GROUP_VERSION,
        "kind": "DiscoveryEndpoint",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"oidc": {"keys": keys}},
    });
    let failure = |cause: String, is_retryable| Error::Unregistered { url: redact_url(url), cause, is_retryable };
    // It is outside the cluster, so the OS's roots and proxy apply.
    let identity = [client.certificate_pem(), client.key.pem()].join(&b'\n');
    let tls = Tls { trusts_os: true, identity: Some(&identity), ..Tls::default() };
    let builder = tls.apply(client::builder().https_only(true)).map_err(|error| failure(error.to_string(), false))?;
    let send = async {
        let request = builder.timeout(REQUEST_TIMEOUT).build()?.patch(format!(
            "{}/apis/{GROUP_VERSION}/namespaces/{namespace}/discoveryendpoints/{name}?fieldManager=nodeup-register",
            url.trim_end_matches('/')
        ));
        request.header(CONTENT_TYPE, "application/apply-patch+yaml").body(endpoint.to_string()).send().await
    };
    match send.await.map(|response| response.status()).map_err(RequestError::from) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) => Err(failure(format!("it answered {status}"), status.is_retryable())),
        Err(error) => Err(failure(error.to_string(), error.is_retryable())),
    }
}

/// Returns a certificate's key as a JWK. It skips one with another name, such as the API server's, whose key early
/// clusters signed tokens with.
fn json_web_key(id: &str, pem: &str) -> Result<Option<Value>, Error> {
    let unusable = || {
        let remedy = "see `kops get keypairs service-account`";
        Error::Malformed(format!("the service accounts' keypair {id} has no certificate for an RSA key; {remedy}"))
    };
    let block = certificate::certificates(pem.as_bytes()).next().ok_or_else(unusable)?;
    if certificate::common_name(&block.contents).is_none_or(|name| name != "service-account") {
        return Ok(None);
    }
    let parsed = block.parse_x509().map_err(|_| unusable())?;
    let Ok(PublicKey::RSA(key)) = parsed.public_key().parsed() else { return Err(unusable()) };
    // DER puts a zero before a number whose first bit is set.
    let [n, e] = [key.modulus, key.exponent].map(|it| URL_SAFE_NO_PAD.encode(it.strip_prefix(&[0]).unwrap_or(it)));
    Ok(Some(json!({"use": "sig", "kty": "RSA", "kid": id, "alg": "RS256", "n": n, "e": e})))
}
