//! The `cluster` key.

use nodeup_plan::{Bootstrap, Trust};
use nodeup_render::settings;
use nodeup_types::{BootstrapToken, Invalid, Located, Origin, redact_url};
use serde_json::Value;

use super::checks::checked;
use crate::document::Cluster;
use crate::findings::Findings;

pub(super) fn lower(
    Located { value: mut cluster, origin }: Located<Cluster>,
    problems: &mut Findings,
) -> settings::Cluster {
    let bootstrap = if cluster.kubeconfig.is_absent() {
        by_token(&mut cluster, &origin, problems)
    } else {
        cluster.api_server.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
        cluster.ca_hash.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
        cluster.ca.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
        cluster.bootstrap_token.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
        cluster.kubeconfig.located().map(|it| Bootstrap::Kubeconfig(checked(it, check_kubeconfig, problems)))
    };
    settings::Cluster {
        bootstrap,
        dns: cluster.dns.or_default(),
        domain: cluster.domain.located(),
        networks: cluster.networks.or_default().into_iter().map(|network| network.0).collect(),
    }
}

fn by_token(cluster: &mut Cluster, origin: &Origin, problems: &mut Findings) -> Option<Bootstrap> {
    use std::mem::take;
    let from_kubeadm = "`kubeadm token create --print-join-command` prints it";
    cluster.ca.refuse_beside("caHash", &cluster.ca_hash, problems);

    let server = take(&mut cluster.api_server).required("apiServer", origin, from_kubeadm, problems);
    let server = server.and_then(|server| problems.check(&server.origin, server_url(&server)));
    let trust = if cluster.ca.is_absent() {
        let remedy = format!("{from_kubeadm}; or give the CA itself as `ca`");
        take(&mut cluster.ca_hash).required("caHash", origin, &remedy, problems).map(|pins| Trust::Pins(pins.value.0))
    } else {
        take(&mut cluster.ca).located().map(|ca| Trust::Bundle(checked(ca, check_pem, problems)))
    };
    let token = take(&mut cluster.bootstrap_token).required("bootstrapToken", origin, from_kubeadm, problems);
    let token = token.map(|token| checked(token, |text| BootstrapToken::parse(text).map(drop), problems));
    Some(Bootstrap::Token { server: server?, trust: trust?, token: token? })
}

fn check_pem(pem: &[u8]) -> Result<(), Invalid> {
    let text = String::from_utf8_lossy(pem);
    if text.contains("PRIVATE KEY-----") {
        Err(Invalid::new("this holds a private key, and the CA's file is public", "give only the certificate"))
    } else if !text.contains("-----BEGIN CERTIFICATE-----") {
        Err(Invalid::new("this holds no PEM certificate", "give the PEM itself, or write {file: PATH} or {base64: …}"))
    } else {
        Ok(())
    }
}

/// The node picks the current context's cluster. What is wrong with every cluster is wrong with that one too.
fn check_kubeconfig(text: &[u8]) -> Result<(), Invalid> {
    let document: Value =
        serde_saphyr::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).unwrap_or_default();
    let clusters = document["clusters"].as_array().into_iter().flatten();
    let not_one =
        Invalid::new("this is not a kubeconfig", "give the YAML itself, or write {file: PATH} or {base64: …}");
    clusters.map(|entry| check_cluster(&entry["cluster"])).reduce(Result::or).unwrap_or(Err(not_one))
}

fn check_cluster(cluster: &Value) -> Result<(), Invalid> {
    let setting = |key: &str| cluster[key].as_str().unwrap_or_default();
    let is_proxy = |url: &str| ["http://", "https://", "socks5://"].iter().any(|scheme| url.starts_with(scheme));
    let (cause, remedy) = if !setting("server").starts_with("https://") {
        ("has no https server", "write server: https://HOST:PORT")
    } else if cluster["insecure-skip-tls-verify"] == true {
        ("sets insecure-skip-tls-verify", "give the cluster's CA in its place")
    } else if setting("certificate-authority-data").is_empty() && !setting("certificate-authority").starts_with('/') {
        ("has no CA", "embed it as certificate-authority-data, or write its path from / as certificate-authority")
    } else if !setting("proxy-url").is_empty() && !is_proxy(setting("proxy-url")) {
        ("has a proxy-url that is no http, https or socks5 URL", "write http://HOST:PORT")
    } else {
        return Ok(());
    };
    Err(Invalid::new(format!("this kubeconfig {cause}"), remedy))
}

/// kubeadm prints the address without a scheme, so one is not needed.
fn server_url(text: &str) -> Result<String, Invalid> {
    let with_scheme = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let cause = match url::Url::parse(&with_scheme) {
        Ok(url) if url.scheme() != "https" => "it is not https, so the token would travel in the clear".into(),
        Ok(url) if url.authority().contains('@') || url.query().or(url.fragment()).is_some() => {
            "it has a login, a query or a fragment".into()
        }
        Ok(url) => return Ok(url.as_str().trim_end_matches('/').to_owned()),
        Err(error) => error.to_string(),
    };
    Err(Invalid::new(format!("`{}` cannot be the API server: {cause}", redact_url(text)), "write https://HOST:PORT"))
}
