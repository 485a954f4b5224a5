//! kube-proxy, as a static pod.

use std::net::IpAddr;

use serde_json::json;

use super::builder::Builder;
use super::certificates::Request;
use super::pod::Pod;
use crate::options::Settings;

const DIRECTORY: &str = "/var/lib/kube-proxy";
const LOCK: &str = "/run/xtables.lock";

pub(super) fn build(builder: &mut Builder<'_>) {
    let Some(settings) = &builder.node.proxy else { return };
    let settings = with_defaults(builder, Settings::clone(settings));
    let (path, kubeconfig) =
        (format!("{DIRECTORY}/kubeconfig"), builder.kubeconfig("kube-proxy", Request::client("system:kube-proxy")));
    builder.file(&path, kubeconfig);

    let flags = [settings.flags(), vec![format!("--kubeconfig={path}"), "--oom-score-adj=-998".into()]].concat();
    let mut pod = Pod::new(builder, "kube-proxy", &settings, flags);
    pod.document["metadata"]["labels"]["tier"] = "node".into();
    pod.document["metadata"]["labels"]["kubernetes.io/managed-by"] = "nodeup".into();
    pod.document["spec"]["priorityClassName"] = "system-node-critical".into();
    pod.container()["securityContext"] = json!({"privileged": true});
    pod.mount_log();
    pod.mount("kubeconfig", DIRECTORY);
    pod.mount("modules", "/lib/modules");
    let roots = json!({"path": "/usr/share/ca-certificates"});
    pod.mount_as("ssl-certs-hosts", roots, json!({"mountPath": "/etc/ssl/certs", "readOnly": true}));
    pod.mount_as("iptableslock", json!({"path": LOCK, "type": "FileOrCreate"}), json!({"mountPath": LOCK}));
    pod.add_to(builder);
}

fn with_defaults(builder: &mut Builder<'_>, mut settings: Settings) -> Settings {
    settings.set("hostnameOverride", builder.name_from_cloud.as_str());
    settings.set_default("conntrackMaxPerCore", 131_072);
    let server = if builder.is_control_plane() { "127.0.0.1".into() } else { builder.internal_name("api") };
    settings.set_default("master", format!("https://{server}"));
    if builder.os.is_nftables_only() && matches!(settings.text("proxyMode"), "" | "iptables") {
        settings.set("proxyMode", "nftables");
    }
    match settings.text("bindAddress") {
        "@aws" => settings.set("bindAddress", builder.facts.instance.private_ipv4.as_str()),
        address if address.is_empty() || address.parse::<IpAddr>().is_ok() => {}
        _ => builder.problems.error(&settings.origin("bindAddress"), "this is not an IP address", "write one, or @aws"),
    }
    settings
}
