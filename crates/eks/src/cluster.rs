//! The checks that hold on any machine: of `spec.cluster`, of containerd's TOML, and of what native layers may add.

use std::net::{IpAddr, Ipv4Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use nodeup_plan::Cloud;
use nodeup_render::settings::Settings;
use nodeup_types::{Invalid, Located, Origin, Problems, holds_private_key, redact_url};
use url::{Host, Url};

use crate::spec::{Spec, Text};

const FROM_EKS: &str = "`aws eks describe-cluster` prints it";

pub(crate) struct Cluster {
    /// What a token names: the cluster's name or, on an Outpost, its ID.
    pub(crate) token_name: String,
    pub(crate) server: String,
    pub(crate) ca: Vec<u8>,
    pub(crate) services: IpNet,
    pub(crate) dns: IpAddr,
    /// The API server's host name, for a node that has to find it while its Outpost is cut off from the region.
    pub(crate) outpost_host: Option<String>,
}

impl Cluster {
    pub(crate) fn of(spec: &Spec, problems: &mut Problems) -> Option<Self> {
        let origin = spec.cluster_origin.clone().unwrap_or_default();
        let mut required = |key: &str, text: &Text| {
            if text.is_none() {
                let remedy = format!("add it, or a layer that has it, as Karpenter and EKS do; {FROM_EKS}");
                problems.error(&origin, format!("`spec.cluster.{key}` is missing"), remedy);
            }
            text.clone()
        };
        let name = required("name", &spec.name);
        let endpoint = required("apiServerEndpoint", &spec.endpoint);
        let ca = required("certificateAuthority", &spec.ca);
        let cidr = required("cidr", &spec.cidr);
        let token_name = if spec.is_on_outpost { required("id", &spec.id) } else { name };

        let server = endpoint.and_then(|endpoint| server(&endpoint, problems));
        let ca = ca.and_then(|text| self::ca(&text, problems));
        let networks = cidr.and_then(|cidr| problems.check(&cidr.origin, services(cidr.trim())));
        spec.containerd_config.iter().for_each(|toml| check_toml(toml, problems));
        let ((server, url), (services, dns)) = (server?, networks?);
        let outpost_host = match url.host() {
            Some(Host::Domain(host)) if spec.is_on_outpost => Some(host.to_owned()),
            _ => None,
        };
        Some(Self { token_name: token_name?.value, server, ca: ca?, services, dns, outpost_host })
    }
}

/// The kubelet takes an address without a scheme for https.
fn server(endpoint: &Located<String>, problems: &mut Problems) -> Option<(String, Url)> {
    let text = endpoint.trim();
    let server = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let remedy = format!("write https://HOST; {FROM_EKS}");
    let invalid = |error| Invalid::new(format!("`{}` is not a URL: {error}", redact_url(text)), &remedy);
    let url = problems.check(&endpoint.origin, Url::parse(&server).map_err(invalid))?;
    if url.scheme() != "https" {
        problems.warn(&endpoint.origin, "this is not https, so no node can join with it", remedy);
    }
    Some((server, url))
}

fn ca(text: &Located<String>, problems: &mut Problems) -> Option<Vec<u8>> {
    let remedy = format!("give the base64 of the CA's PEM; {FROM_EKS}");
    let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    let ca = problems.check(&text.origin, decoded.map_err(|_| Invalid::new("this is not base64", &remedy)))?;
    if holds_private_key(&ca) {
        problems.error(&text.origin, "this holds a private key, and the CA's file is public", remedy);
    } else if !String::from_utf8_lossy(&ca).contains("-----BEGIN CERTIFICATE-----") {
        problems.warn(&text.origin, "this holds no PEM certificate, so no node can join with it", remedy);
    }
    Some(ca)
}

/// The network, and the address that EKS gives the cluster's DNS in it.
fn services(cidr: &str) -> Result<(IpNet, IpAddr), Invalid> {
    let invalid = || Invalid::new("this is not a network", format!("write one such as 10.100.0.0/16; {FROM_EKS}"));
    let network: IpNet = cidr.parse().map_err(|_| invalid())?;
    let dns = match network.addr() {
        IpAddr::V4(start) => Ipv4Addr::from_bits(start.to_bits() & !0xff | 10).into(),
        IpAddr::V6(_) => format!("{}a", cidr.split('/').next().unwrap_or_default()).parse().map_err(|_| invalid())?,
    };
    Ok((network, dns))
}

fn check_toml(toml: &Located<String>, problems: &mut Problems) {
    if let Err(error) = toml_edit::Document::parse(toml.as_str()) {
        let line = toml[..error.span().map_or(0, |span| span.start)].matches('\n').count();
        let cause = format!("this is not TOML: {}", error.message().trim().replace('\n', "; "));
        problems.error(&toml.origin.line(line), cause, "write it as in containerd's config.toml");
    }
}

/// Refuses the keys of a native layer that can have no effect on an EKS node.
pub(crate) fn check_native(native: &Settings, problems: &mut Problems) {
    let control_plane = native.control_plane.as_ref().map(|section| section.origin.clone());
    if let Some(origin) = control_plane.or(native.kubeadm.as_ref().map(|_| Origin::key("kubeadm"))) {
        problems.error(&origin, "EKS runs this node's control plane, and kubeadm has no part in it", "remove it");
    }
    if native.node.cloud.is_some_and(|cloud| cloud != Cloud::Aws) {
        problems.error(&Origin::key("node.cloud"), "an EKS node runs on AWS", "remove it");
    }
}
