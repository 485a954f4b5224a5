//! The KubeletConfiguration: our defaults, with the config's fields merged over them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use nodeup_plan::{Content, File, KUBELET_DIRECTORY};
use nodeup_types::{NodePath, Origin, UnitName};
use serde_json::{Map, Value, json};

use super::fields::HEADER;
use super::identity::{Identity, is_dns_name};
use super::paths::{CA, CONFIG, MANIFESTS};
use super::{beneath_kubeadm, drop_ins, effective, fields, shutdown, swap};
use crate::containerd::Runtime;
use crate::data;
use crate::renderer::{BANNER, KUBELET_UNIT, Renderer};
use crate::settings::{Data, Fields, Kubelet, OwnKubelet};

const DEFAULT_DOMAIN: &str = "cluster.local";
const DEFAULT_HEALTHZ_PORT: u64 = 10248;

/// Adds the config file, and returns the URL of the kubelet's health check if it has one.
pub(super) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime, identity: &Identity) -> Option<String> {
    let (kubelet, release) = (&renderer.settings.kubelet, renderer.release);
    let fields = &fields::typed(&kubelet.config, release, renderer.problems);
    if !identity.taints.is_empty()
        && let Some(field) = fields.get("registerWithTaints")
    {
        let cause = "the kubelet ignores this, since `node.taints` replaces it";
        renderer.problems.warn(&field.origin, cause, "move these to `node.taints`");
    }
    let (mut config, is_drop_in) = (defaults(renderer, runtime), renderer.settings.is_joined_by_kubeadm());
    if is_drop_in {
        beneath_kubeadm::keep_own(&mut config);
    }
    merge(&mut config, fields);
    let effective = effective::merge_and_check(renderer, runtime, fields, &config);
    if effective.is_complete {
        renderer.plan.checkpoints = checkpoints(&effective.fields, kubelet, is_drop_in);
    }
    if let Some(field) = effective.fields.get("rotateCertificates").filter(|field| field.boolean() == Some(true))
        && renderer.settings.cluster.lacks_certificate()
    {
        let cause = "a kubelet that rotates a certificate drops the token or the plugin of `cluster.kubeconfig`";
        renderer.problems.error(&field.origin, cause, "remove it");
    }
    for (name, (key, value)) in from_other_keys(renderer, identity) {
        if let Some(field) = fields.get(name) {
            renderer.problems.error(&field.origin, format!("`{key}` sets this too"), "keep one of the two");
        }
        config.insert(name.into(), value);
    }
    swap::render(renderer, &mut config, &effective);
    shutdown::render(renderer, &config);
    if is_drop_in {
        add_removals(&mut config, fields);
    }

    let mut text = BANNER.to_owned();
    for (name, expected) in HEADER {
        text += &format!("{name}: {expected}\n");
        if let Some(field) = config.remove(name).filter(|given| given != expected).and(fields.get(name)) {
            renderer.problems.error(&field.origin, format!("the kubelet reads only {expected}"), "remove this field");
        }
    }
    if runtime.has_own_cgroup_driver {
        // The kubelet asks containerd for the driver only at its start. This line makes it restart when the driver
        // changes.
        text += "# containerd has the other cgroup driver, which a kubelet that asks it follows.\n";
    }
    let knows_dns = config.contains_key("clusterDNS");
    if knows_dns && !is_drop_in {
        config.entry("clusterDomain").or_insert(DEFAULT_DOMAIN.into());
    }
    match serde_saphyr::to_string(&config) {
        Ok(yaml) => text += &yaml,
        Err(error) => renderer.problems.error(&Origin::key("kubelet.config"), error.to_string(), "simplify it"),
    }
    let domain = !config.contains_key("clusterDomain");
    let content = if knows_dns || is_drop_in { Content::Text(text) } else { Content::AwaitingDns { text, domain } };
    let path = if is_drop_in { beneath_kubeadm::drop_in(renderer) } else { Some(NodePath::fixed(CONFIG)) };
    renderer.plan.files.extend(path.map(|path| (path, File::new(content).restarts(UnitName::fixed(KUBELET_UNIT)))));
    healthz_url(&effective.fields)
}

/// Checks the config that a dialect writes itself, as the kubelet will read it, and adds what it needs of the machine.
pub(super) fn check_own(renderer: &mut Renderer<'_>, runtime: &Runtime, own: &OwnKubelet) -> Option<String> {
    let (kubelet, mut config) = (&renderer.settings.kubelet, own.defaults.clone());
    let stated = fields::typed_as_written(&kubelet.config, renderer.release, renderer.problems);
    let mut fields = data::fields_from_json(&config, "spec.kubelet.config.");
    drop_ins::merge(&mut fields, stated.clone());
    merge(&mut config, &stated);
    let effective = effective::merge_and_check(renderer, runtime, &fields, &config);
    if effective.is_complete {
        renderer.plan.checkpoints = checkpoints(&effective.fields, kubelet, false);
    }
    swap::render(renderer, &mut config, &effective);
    shutdown::render(renderer, &config);
    let mut fields = effective.fields;
    for (flag, field) in [("healthz-port", "healthzPort"), ("healthz-bind-address", "healthzBindAddress")] {
        let value = kubelet.flag(flag).map(|text| serde_json::from_str(text).unwrap_or(json!(text)));
        fields.extend(value.map(|value| (field.into(), data::from_json(&value, flag))));
    }
    healthz_url(&fields)
}

/// Returns each checkpoint file with the policy that it must have. The kubelet exits on a checkpoint of another policy.
/// A policy that a drop-in does not state is not known.
fn checkpoints(fields: &Fields, kubelet: &Kubelet, is_drop_in: bool) -> BTreeMap<NodePath, String> {
    let directory = kubelet.root_dir.clone().unwrap_or(NodePath::fixed(KUBELET_DIRECTORY));
    let managers =
        [("cpu_manager_state", "cpuManagerPolicy", "none"), ("memory_manager_state", "memoryManagerPolicy", "None")];
    let checkpoint = |(file, field, default): (&str, &str, &str)| {
        let policy = fields.get(field).and_then(|field| field.text()).filter(|policy| !policy.is_empty());
        Some((directory.join(file), policy.or((!is_drop_in).then_some(default))?.to_owned()))
    };
    managers.into_iter().filter_map(checkpoint).collect()
}

fn defaults(renderer: &Renderer<'_>, runtime: &Runtime) -> Map<String, Value> {
    let authentication =
        json!({"anonymous": {"enabled": false}, "webhook": {"enabled": true}, "x509": {"clientCAFile": CA}});
    let mut config = vec![
        ("authentication", authentication),
        ("authorization", json!({"mode": "Webhook"})),
        ("cgroupDriver", json!("systemd")),
        ("containerRuntimeEndpoint", json!(format!("unix://{}", runtime.socket))),
        // These are written out because the kubelet drops all of them once a config sets one.
        ("evictionHard", default_thresholds()),
        ("readOnlyPort", json!(0)),
        ("rotateCertificates", json!(!renderer.settings.cluster.lacks_certificate())),
        ("staticPodPath", json!(MANIFESTS)),
    ];
    if renderer.facts.systemd_resolved {
        config.push(("resolvConf", json!("/run/systemd/resolve/resolv.conf")));
    }
    if renderer.os.read_only_usr {
        config.push(("volumePluginDir", json!("/var/lib/kubelet/volumeplugins")));
    }
    config.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The kubelet's own `evictionHard`.
pub(crate) fn default_thresholds() -> Value {
    json!({
        "imagefs.available": "15%",
        "imagefs.inodesFree": "5%",
        "memory.available": "100Mi",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
    })
}

/// The fields that other keys of the config set, each with that key.
fn from_other_keys(renderer: &mut Renderer<'_>, identity: &Identity) -> Vec<(&'static str, (&'static str, Value))> {
    let cluster = &renderer.settings.cluster;
    let mut fields = Vec::new();
    if !cluster.dns.is_empty() {
        fields.push(("clusterDNS", ("cluster.dns", json!(cluster.dns))));
    }
    if let Some(domain) = &cluster.domain {
        if !is_dns_name(domain.trim_end_matches('.')) {
            let cause = format!("{:?} is not a domain name", domain.value);
            renderer.problems.error(&domain.origin, cause, format!("write it in lower case, such as {DEFAULT_DOMAIN}"));
        }
        fields.push(("clusterDomain", ("cluster.domain", json!(domain.value))));
    }
    fields.extend(identity.provider_id.iter().map(|id| ("providerID", ("node.providerID", json!(id)))));
    fields
}

fn merge(config: &mut Map<String, Value>, fields: &Fields) {
    for (name, field) in fields {
        match (&field.value, config.get_mut(name)) {
            (Data::Null, _) => _ = config.remove(name),
            // An empty map turns hard eviction off.
            (Data::Map(inner), _) if inner.is_empty() && name == "evictionHard" => {
                _ = config.insert(name.clone(), json!({}))
            }
            (Data::Map(inner), Some(Value::Object(default))) => merge(default, inner),
            (data, _) => _ = config.insert(name.clone(), to_json(data)),
        }
    }
}

/// A drop-in is a JSON merge patch, so it takes a null to remove what kubeadm has set.
fn add_removals(config: &mut Map<String, Value>, fields: &Fields) {
    for (name, field) in fields {
        match (&field.value, config.get_mut(name)) {
            (Data::Null, _) => _ = config.insert(name.clone(), Value::Null),
            (Data::Map(inner), Some(Value::Object(written))) if inner.is_empty() && name == "evictionHard" => {
                let defaults = default_thresholds();
                written.extend(
                    defaults.as_object().into_iter().flatten().map(|(signal, _)| (signal.clone(), Value::Null)),
                );
            }
            (Data::Map(inner), Some(Value::Object(written))) => add_removals(written, inner),
            _ => {}
        }
    }
}

pub(crate) fn to_json(data: &Data) -> Value {
    match data {
        Data::Null => Value::Null,
        Data::Scalar { value, .. } => value.clone(),
        Data::List(items) => items.iter().map(|item| to_json(item)).collect(),
        Data::Map(fields) => {
            let mut map = Map::new();
            merge(&mut map, fields);
            Value::Object(map)
        }
    }
}

fn healthz_url(config: &Fields) -> Option<String> {
    let port = config.get("healthzPort").and_then(|port| to_json(port).as_u64()).unwrap_or(DEFAULT_HEALTHZ_PORT);
    let port = u16::try_from(port).ok().filter(|&port| port > 0)?;
    let bound = config.get("healthzBindAddress").and_then(|address| address.text()?.parse::<IpAddr>().ok());
    let address = bound.filter(|address| !address.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    Some(format!("http://{}/healthz", SocketAddr::new(address, port)))
}
