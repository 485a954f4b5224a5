//! How the node presents itself to the cluster: name, address, labels and taints, by Kubernetes' rules for each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use nodeup_plan::{Facts, Taint};
use nodeup_types::{Invalid, Located, Origin, Problems, has_only};

use super::cloud;
use super::template::Expander;
use crate::settings::{Cluster, Settings};

/// The labels of Kubernetes' own domains that a kubelet may set, beside those of two whole subdomains.
const KUBELET_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const NAME_RULE: &str = "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

pub struct Identity {
    pub name: String,
    pub provider_id: Option<String>,
    /// For `--node-ip`: one address, or one of each family.
    pub address: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub(super) is_provisional: bool,
    /// What the node's identity lacks and a booting machine may still get, such as `a host name`.
    pub(super) awaited: Option<String>,
}

impl Identity {
    pub fn new(settings: &Settings, facts: &Facts, problems: &mut Problems) -> Self {
        let (node, kubelet) = (&settings.node, &settings.kubelet);
        let mut expander = Expander::new(facts, node.cloud);
        let default = |key: &str, text: &str| Located { value: text.to_owned(), origin: Origin::key(key) };

        // When an image is built there is no host name yet, and each machine's kubelet will use its own.
        let hostname = (facts.measured || !facts.hostname.is_empty()).then_some("$(hostname)");
        let name = node.cloud.and_then(cloud::node_name).or(hostname).map(|text| default("node.name", text));
        let name = (node.name.clone().or(name).filter(|_| !settings.is_joined_by_kubeadm()))
            .and_then(|name| problems.check(&name.origin, expander.identifier(&name).and_then(node_name)));

        let has_own_id = kubelet.config.contains_key("providerID") || kubelet.flag("provider-id").is_some();
        let provider_id =
            if has_own_id && kubelet.own.is_none() { None } else { node.cloud.and_then(cloud::provider_id) };
        let provider_id = (node.provider_id.clone().or(provider_id.map(|text| default("node.providerID", text))))
            .and_then(|id| problems.check(&id.origin, expander.identifier(&id)));

        let labels = node.labels.iter().filter_map(|pair| problems.check(&pair.origin, label(pair, &mut expander)));
        let pool = settings.rollout.iter().map(|rollout| (nodeup_plan::POOL_LABEL.to_owned(), rollout.pool.clone()));
        let labels = labels.chain(pool).collect();
        let mut seen = BTreeSet::new();
        let taints = node.taints.iter().filter_map(|taint| problems.check(&taint.origin, checked(taint, &mut seen)));
        let taints = taints.collect();

        let mut is_provisional = expander.used_a_placeholder;
        let mut awaited = expander.lacked_the_hostname.then(|| "a host name".to_owned());
        let address = match &node.interface {
            _ if node.address.is_some() => Some(listed(node.addresses())),
            Some(name) if !facts.measured && !facts.interfaces.contains_key(&name.value) => {
                is_provisional = true;
                Some(format!("<address-of-{}>", name.value))
            }
            Some(name) => {
                let found = problems.check(&name.origin, addresses_of(name, &settings.cluster, facts));
                awaited = awaited.or(found.is_none().then(|| format!("the address of {}", name.value)));
                found
            }
            None => None,
        };
        Self { name: name.unwrap_or_default(), provider_id, address, labels, taints, is_provisional, awaited }
    }
}

/// Checks the name and puts it in lower case, as the kubelet does.
fn node_name(text: String) -> Result<String, Invalid> {
    let name = text.to_ascii_lowercase();
    // The name is also the value of the label kubernetes.io/hostname.
    if is_dns_name(&name) && name.len() <= 63 {
        return Ok(name);
    }
    let remedy = "set `node.name` to at most 63 letters, digits, `-` and `.`, with a letter or digit at each end";
    Err(Invalid::new(format!("{text:?} cannot be the name of a node"), remedy))
}

/// An RFC 1123 subdomain, in lower case.
pub fn is_dns_name(text: &str) -> bool {
    let is_letter = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_letter) && label.ends_with(is_letter) && label.chars().all(|c| is_letter(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn label(pair: &(String, String), expander: &mut Expander<'_>) -> Result<(String, String), Invalid> {
    let (key, value) = (&pair.0, expander.label_value(&pair.1)?);
    check_pair("label", key, &value)?;
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |top: &str| domain.strip_suffix(top).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_allowed =
        is_under("node.kubernetes.io") || is_under("kubelet.kubernetes.io") || KUBELET_LABELS.contains(&&**key);
    if (is_under("kubernetes.io") || is_under("k8s.io")) && !is_allowed {
        return Err(Invalid::new(
            format!("a node may not give itself the label {key}, and the kubelet would not start"),
            "use node.kubernetes.io/ or a domain of your own, or set it with `kubectl label node`",
        ));
    }
    Ok((key.clone(), value))
}

fn checked<'a>(taint: &'a Located<Taint>, seen: &mut BTreeSet<(&'a str, &'a str)>) -> Result<Taint, Invalid> {
    check_pair("taint", &taint.key, &taint.value.value)?;
    if !seen.insert((&taint.key, &taint.effect)) {
        let cause = format!("the API server refuses a Node with two {} taints for {}", taint.effect, taint.key);
        return Err(Invalid::new(cause, "keep one"));
    }
    Ok(taint.value.clone())
}

pub(super) fn check_pair(kind: &str, key: &str, value: &str) -> Result<(), Invalid> {
    let is_name = |text: &str| {
        let is_letter = |letter: char| letter.is_ascii_alphanumeric();
        text.len() <= 63 && text.starts_with(is_letter) && text.ends_with(is_letter) && has_only(text, "-_.")
    };
    if !key.split_once('/').map_or(is_name(key), |(domain, name)| is_dns_name(domain) && is_name(name)) {
        let remedy = format!("after an optional lower-case `domain/`, {NAME_RULE}");
        return Err(Invalid::new(format!("{key:?} cannot be the key of a {kind}"), remedy));
    }
    if !value.is_empty() && !is_name(value) {
        return Err(Invalid::new(format!("{value:?} cannot be the value of a {kind}"), NAME_RULE));
    }
    Ok(())
}

fn listed(addresses: &[IpAddr]) -> String {
    addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(",")
}

/// Returns the interface's first address of each family in the cluster's networks, in their order. If the config names
/// no networks, IPv4 is preferred.
fn addresses_of(name: &str, cluster: &Cluster, facts: &Facts) -> Result<String, Invalid> {
    let Some(addresses) = facts.interfaces.get(name).filter(|addresses| !addresses.is_empty()) else {
        let others: Vec<&str> = facts.interfaces.keys().map(String::as_str).collect();
        let remedy = format!("bring it up, or name one that has: {}", others.join(", "));
        return Err(Invalid::new(format!("the interface {name} has no address"), remedy));
    };
    let mut families: Vec<bool> = cluster.networks.iter().map(|network| !network.contains(':')).collect();
    families.dedup();
    families.truncate(2);
    if families.is_empty() {
        families.push(addresses.iter().any(IpAddr::is_ipv4));
    }
    let first_of = |is_ipv4: bool| {
        addresses.iter().copied().find(|address| address.is_ipv4() == is_ipv4).ok_or_else(|| {
            let family = if is_ipv4 { "IPv4" } else { "IPv6" };
            let cause = format!("the interface {name} has no {family} address, and `cluster.networks` has that family");
            Invalid::new(cause, "give it one, or set `node.address` instead")
        })
    };
    Ok(listed(&families.into_iter().map(first_of).collect::<Result<Vec<_>, _>>()?))
}
