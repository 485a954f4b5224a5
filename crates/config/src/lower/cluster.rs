//! The `cluster` key.

use std::mem::take;

use nodeup_plan::{Bootstrap, KubeContext, Source, Trust};
use nodeup_render::settings;
use nodeup_types::{BootstrapToken, Invalid, Located, Origin, redact_url};
use serde_json::Value;

use super::checks::checked;
use crate::document::Cluster;
use crate::findings::Findings;
use crate::values::JoinBy;

pub(super) fn lower(
    Located { value: mut cluster, origin }: Located<Cluster>,
    problems: &mut Findings,
) -> settings::Cluster {
    let is_unknown = cluster.join_by.is_invalid();
    let bootstrap = match take(&mut cluster.join_by).or_default() {
        _ if is_unknown => None,
        JoinBy::Bootstrap if cluster.kubeconfig.is_absent() => by_token(&mut cluster, &origin, problems),
        JoinBy::Bootstrap => {
            let check = |text: &[u8]| check_kubeconfig(text, |_| Ok(()));
            kubeconfig(&mut cluster, &origin, problems).map(|it| Bootstrap::Kubeconfig(checked(it, check, problems)))
        }
        JoinBy::Kubeconfig => {
            let check = |text: &[u8]| check_kubeconfig(text, KubeContext::check_kubelets_user);
            kubeconfig(&mut cluster, &origin, problems).map(|it| Bootstrap::Direct(checked(it, check, problems)))
        }
        JoinBy::Kubeadm => Some(by_kubeadm(&cluster, problems)),
    };
    settings::Cluster {
        bootstrap,
        dns: cluster.dns.or_default(),
        domain: cluster.domain.located(),
        networks: cluster.networks.or_default().into_iter().map(|network| network.0).collect(),
    }
}

fn kubeconfig(cluster: &mut Cluster, origin: &Origin, problems: &mut Findings) -> Option<Located<Source>> {
    cluster.api_server.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
    cluster.ca_hash.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
    cluster.ca.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
    cluster.bootstrap_token.refuse_beside("kubeconfig", &cluster.kubeconfig, problems);
    take(&mut cluster.kubeconfig).required("kubeconfig", origin, "add the one that the kubelet is to use", problems)
}

fn by_kubeadm(cluster: &Cluster, problems: &mut Findings) -> Bootstrap {
    let Cluster { api_server, ca_hash, ca, bootstrap_token, kubeconfig, .. } = cluster;
    let given = [api_server.origin(), ca_hash.origin(), ca.origin(), bootstrap_token.origin(), kubeconfig.origin()];
    for origin in given.into_iter().flatten() {
        let remedy = "give it to kubeadm instead; a later layer removes a key with `null`";
        problems.error(origin, "with `joinBy: kubeadm`, nodeup joins nothing", remedy);
    }
    Bootstrap::Kubeadm
}

fn by_token(cluster: &mut Cluster, origin: &Origin, problems: &mut Findings) -> Option<Bootstrap> {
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

fn check_kubeconfig(text: &[u8], check_user: fn(&Value) -> Result<(), Invalid>) -> Result<(), Invalid> {
    let check = |KubeContext { cluster, user, .. }| {
        // Only a kubeconfig that comes from a file has a directory for a relative path to start at.
        let has_whole_path =
            KubeContext::setting(&cluster, "certificate-authority").is_some_and(|it| it.starts_with('/'));
        if KubeContext::setting(&cluster, "certificate-authority-data").is_none() && !has_whole_path {
            let remedy = "embed it as certificate-authority-data, or write its path from / as certificate-authority";
            return Err(Invalid::new("has no CA", remedy));
        }
        check_user(&user)
    };
    let named = |invalid: Invalid| Invalid::new(format!("this kubeconfig {}", invalid.cause), invalid.remedy);
    KubeContext::of_node(text).and_then(check).map_err(named)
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
