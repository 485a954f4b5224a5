//! The kubelet's config file: kOps' defaults, and the fields whose type differs between kOps and the kubelet.

use std::net::IpAddr;

use nodeup_plan::{Cloud, Instance};
use nodeup_types::{Invalid, Version, go_boolean};
use serde_json::{Map, Value, json};

use super::builder::Builder;
use crate::distribution::Project;
use crate::options::Settings;

const MAX_PODS: u32 = 110;
/// The fields that kOps gives as a list of pairs, each with the character between a name and its value.
const PAIR_LISTS: [(&str, char); 4] =
    [("evictionHard", '<'), ("evictionSoft", '<'), ("evictionSoftGracePeriod", '='), ("evictionMinimumReclaim", '=')];

pub(super) fn document(builder: &mut Builder<'_>, settings: &mut Settings, version: &Version) -> Value {
    add_defaults(builder, settings, version);
    let mut config = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    settings.add_to(&mut config);
    config["containerRuntimeEndpoint"] = format!("unix://{}", builder.containerd_socket()).into();
    config["clusterDNS"] = dns_addresses(builder, settings);
    let Instance { zone, instance_id, azure_resource_id, .. } = &builder.facts.instance;
    match builder.boot.cloud {
        Cloud::Aws => config["providerID"] = format!("aws:///{zone}/{instance_id}").into(),
        Cloud::Azure => config["providerID"] = format!("azure://{azure_resource_id}").into(),
        Cloud::DigitalOcean => config["providerID"] = format!("digitalocean://{instance_id}").into(),
        _ => {}
    }

    let mut convert = |field: &str, key: &str, converted: Result<Value, Invalid>| {
        if settings.list(field).iter().any(|item| !item.is_empty()) {
            config[key] = builder.problems.check(&settings.origin(field), converted).unwrap_or_default();
        }
    };
    for (field, separator) in PAIR_LISTS {
        convert(field, field, pairs(settings.text(field), separator));
    }
    let enforced = settings.text("enforceNodeAllocatable").split(',').collect();
    convert("enforceNodeAllocatable", "enforceNodeAllocatable", Ok(enforced));
    convert("featureGates", "featureGates", feature_gates(&settings.list("featureGates")));
    convert("taints", "registerWithTaints", settings.list("taints").iter().map(|text| taint(text)).collect());
    config
}

/// Parses `clusterDNS` as the kubelet parses `--cluster-dns`. An item that is not an address is left out, as it is by
/// the kubelet that kOps 1.36 passes it to.
fn dns_addresses(builder: &mut Builder<'_>, settings: &Settings) -> Value {
    let (text, mut addresses) = (settings.text("clusterDNS").replace(['"', '\'', '`'], ""), Vec::new());
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        match item.parse::<IpAddr>() {
            Ok(address) => addresses.push(address.to_canonical().to_string()),
            Err(_) => builder.problems.warn(
                &settings.origin("clusterDNS"),
                format!("{item:?} is no IP address, so it is left out"),
                "write addresses, with commas between",
            ),
        }
    }
    addresses.into()
}

fn add_defaults(builder: &Builder<'_>, settings: &mut Settings, version: &Version) {
    settings.set_default("authorizationMode", "Webhook");
    settings.set_default("authenticationTokenWebhook", true);
    settings.set_default("volumePluginDirectory", builder.os.volume_plugins());
    // Pods cannot reach the stub resolver that /etc/resolv.conf names there.
    let has_stub = builder.facts.systemd_resolved || matches!(builder.os.project, Project::Ubuntu | Project::Flatcar);
    if has_stub && settings.get("resolvConf").is_none() {
        settings.set("resolvConf", "/run/systemd/resolve/resolv.conf");
    }
    if builder.is_control_plane() && version.line() >= (1, 35) {
        settings.set("crashLoopBackOffMaxContainerRestartPeriod", "1m0s");
    }
    if builder.node.networking.uses_enis() {
        settings.set_default("maxPods", pods_that_fit(&builder.facts.instance));
    }
}

/// Each interface keeps one address for itself, and two pods use the host's network.
fn pods_that_fit(instance: &Instance) -> u32 {
    match (instance.max_enis, instance.ipv4_per_eni) {
        (0, _) | (_, 0) => MAX_PODS,
        (interfaces, addresses) => interfaces.saturating_mul(addresses - 1).saturating_add(2).min(MAX_PODS),
    }
}

fn pairs(text: &str, separator: char) -> Result<Value, Invalid> {
    let pair = |pair: &str| match pair.split_once(separator) {
        Some((name, value)) => Ok((name.trim().to_owned(), value.trim().into())),
        None => Err(Invalid::new(
            format!("{pair:?} has no `{separator}`"),
            format!("write NAME{separator}VALUE, with commas between"),
        )),
    };
    text.split(',').map(pair).collect::<Result<Map<_, _>, _>>().map(Value::Object)
}

fn feature_gates(pairs: &[String]) -> Result<Value, Invalid> {
    let gate = |pair: &String| {
        let (name, value) = pair.split_once('=').unwrap_or_default();
        let invalid = |_| Invalid::new(format!("the feature gate {name} is {value:?}"), "write \"true\" or \"false\"");
        Ok((name.to_owned(), go_boolean(value).map_err(invalid)?.into()))
    };
    pairs.iter().map(gate).collect::<Result<Map<_, _>, _>>().map(Value::Object)
}

fn taint(text: &str) -> Result<Value, Invalid> {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    // As in kOps, a taint without an effect is not split at `=`.
    let (key, value) = if pair == text { (pair, "") } else { pair.split_once('=').unwrap_or((pair, "")) };
    if effect.contains(':') || value.contains('=') {
        return Err(Invalid::new(format!("{text:?} is not a taint"), "write key=value:NoSchedule"));
    }
    Ok(json!({"key": key, "value": value, "effect": effect}))
}
