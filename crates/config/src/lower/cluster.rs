//! The `cluster` key.

use std::mem::take;

use nodeup_plan::{Bootstrap, KubeContext, Source, Trust};
use nodeup_render::settings;
use nodeup_types::{BootstrapToken, Invalid, Located, Origin, redact_url};
use serde_json::Value;

use super::checks::checked;
use crate::document::Cluster;
use crate::field::KeyValue;
use crate::findings::Findings;
use crate::values::JoinBy;

pub(super) fn lower(
    Located { value: mut cluster, origin }: Located<Cluster>,
    control_plane: Option<&mut Located<settings::ControlPlane>>,
    problems: &mut Findings,
) -> settings::Cluster {
    if let Some(section) = &control_plane {
        check_way_to_join(&cluster, section, problems);
    }
    let is_unknown = cluster.join_by.is_invalid();
    let bootstrap = match take(&mut cluster.join_by).or_default() {
        _ if is_unknown => None,
        JoinBy::Bootstrap if cluster.kubeconfig.is_absent() => by_token(&mut cluster, &origin, control_plane, problems),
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
    let networks = cluster.networks.or_default().into_iter().map(|network| network.0).collect();
    settings::Cluster { bootstrap, networks, ..cluster.plain }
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

fn check_way_to_join(cluster: &Cluster, section: &Located<settings::ControlPlane>, problems: &mut Findings) {
    if let KeyValue::Given(Located { value: JoinBy::Kubeconfig | JoinBy::Kubeadm, origin }) = &cluster.join_by {
        problems.error(origin, "with `controlPlane`, nodeup has kubeadm join the node", "remove one of the two");
    } else if let Some(origin) = cluster.kubeconfig.origin().filter(|_| section.init) {
        let cause = "a cluster that is yet to be founded has no kubeconfig";
        problems.error(origin, cause, "give `cluster.apiServer` in its place, or remove `controlPlane.init`");
    }
}

fn by_token(
    cluster: &mut Cluster,
    origin: &Origin,
    mut control_plane: Option<&mut Located<settings::ControlPlane>>,
    problems: &mut Findings,
) -> Option<Bootstrap> {
    let from_kubeadm = "`kubeadm token create --print-join-command` prints it";
    cluster.ca.refuse_beside("caHash", &cluster.ca_hash, problems);

    let server = take(&mut cluster.api_server).required("apiServer", origin, from_kubeadm, problems);
    let server = server.and_then(|server| problems.check(&server.origin, server_url(&server)));
    let own_ca = control_plane.as_ref().and_then(|control_plane| control_plane.ca_files.get("ca.crt")).cloned();
    let names_a_ca = !cluster.ca.is_absent() || !cluster.ca_hash.is_absent();
    control_plane.take_if(|control_plane| !control_plane.init);
    if let Some(founder) = control_plane.take_if(|_| names_a_ca && own_ca.is_none()) {
        let cause = "the config names a CA whose key it lacks, so that cluster exists, and `init` founds none";
        problems.warn(&founder.origin, cause, "remove `init`, or give that CA in `controlPlane.caFiles`");
        founder.value.init = false;
    }
    let is_founder = control_plane.is_some();
    let token = match take(&mut cluster.bootstrap_token) {
        token if is_founder => token.located(),
        token => token.required("bootstrapToken", origin, from_kubeadm, problems),
    };
    let token = token.map(|token| checked(token, |text| BootstrapToken::parse(text).map(drop), problems));
    if let Some(founder) = control_plane {
        founder.value.token.clone_from(&token);
        if own_ca.is_none() || token.is_none() {
            return Some(Bootstrap::Founder { server: server? });
        }
    }
    let trust = if !names_a_ca && own_ca.is_some() {
        own_ca.map(Trust::Bundle)
    } else if cluster.ca.is_absent() {
        let remedy = format!("{from_kubeadm}; or give the CA itself as `ca`");
        take(&mut cluster.ca_hash).required("caHash", origin, &remedy, problems).map(|pins| Trust::Pins(pins.value.0))
    } else {
        take(&mut cluster.ca).located().map(|ca| Trust::Bundle(checked(ca, check_pem, problems)))
    };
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
