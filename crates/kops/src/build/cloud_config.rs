//! `cloud.config`, which the cloud's controller manager reads.

use std::fmt::{Display, Write};

use nodeup_plan::{Cloud, File};

use super::builder::Builder;
use crate::node::OpenStack;

const PATH: &str = "/etc/kubernetes/cloud.config";
/// Each key, and the variables that may hold its value.
const OPENSTACK_LOGIN: [(&str, &[&str]); 10] = [
    ("auth-url", &["OS_AUTH_URL"]),
    ("username", &["OS_USERNAME"]),
    ("password", &["OS_PASSWORD"]),
    ("region", &["OS_REGION_NAME"]),
    ("tenant-id", &["OS_TENANT_ID", "OS_PROJECT_ID"]),
    ("tenant-name", &["OS_TENANT_NAME", "OS_PROJECT_NAME"]),
    ("domain-name", &["OS_DOMAIN_NAME"]),
    ("domain-id", &["OS_DOMAIN_ID"]),
    ("application-credential-id", &["OS_APPLICATION_CREDENTIAL_ID"]),
    ("application-credential-secret", &["OS_APPLICATION_CREDENTIAL_SECRET"]),
];

/// An INI file in the syntax of Go's gcfg.
struct Ini(String);

impl Ini {
    fn section(&mut self, name: &str) {
        _ = writeln!(self.0, "\n[{name}]");
    }

    /// Writes one line for each value.
    fn set(&mut self, key: &str, values: impl IntoIterator<Item = impl Display>) {
        for value in values.into_iter().map(|value| value.to_string()) {
            let is_plain = !value.contains([';', '#', '"', '\\', '\n']);
            _ = writeln!(self.0, "{key} = {}", if is_plain { value } else { quoted(&value) });
        }
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

pub(super) fn build(builder: &mut Builder<'_>) {
    let (node, mut ini) = (builder.node, Ini("[global]\n".into()));
    if !builder.has_api_server() && node.kubelet.text("cloudProvider") == "external" {
        return;
    }
    let variable = |name: &&str| builder.store_objects.environment.get(*name).filter(|value| !value.is_empty());
    match builder.boot.cloud {
        Cloud::Azure => return,
        Cloud::Aws => {
            ini.set("DisableSecurityGroupIngress", node.disables_ingress);
            ini.set("ElbSecurityGroup", &node.elb_security_group);
            ini.set("NLBSecurityGroupMode", &node.nlb_security_group_mode);
            ini.set("NodeIPFamilies", &node.ip_families);
        }
        Cloud::Gce => {
            ini.set("node-tags", &node.node_tags);
            ini.set("node-instance-prefix", &node.instance_prefix);
            ini.set("multizone", node.multizone);
        }
        Cloud::OpenStack => {
            for (key, names) in OPENSTACK_LOGIN {
                _ = writeln!(ini.0, "{key} = {}", quoted(names.iter().find_map(variable).map_or("", String::as_str)));
            }
            openstack(&node.openstack, &mut ini);
            if ["OS_PASSWORD", "OS_APPLICATION_CREDENTIAL_SECRET"].iter().any(|name| variable(name).is_some()) {
                return builder.file(PATH, File::secret(ini.0));
            }
        }
        _ => {}
    }
    builder.text(PATH, &ini.0);
}

fn openstack(settings: &OpenStack, ini: &mut Ini) {
    if let Some(balancer) = &settings.load_balancer {
        ini.section("LoadBalancer");
        ini.set("floating-network-id", [&balancer.floating_network_id]);
        ini.set("lb-method", [&balancer.method]);
        ini.set("lb-provider", [&balancer.provider]);
        ini.set("use-octavia", [balancer.uses_octavia]);
        ini.set("manage-security-groups", [balancer.manages_security_groups]);
        ini.set("enable-ingress-hostname", [balancer.has_ingress_hostname]);
        let suffix = balancer.ingress_suffix.as_str();
        ini.set("ingress-hostname-suffix", [if suffix.is_empty() { "nip.io" } else { suffix }]);
        if let Some(monitor) = &settings.monitor {
            ini.set("create-monitor", ["yes"]);
            ini.set("monitor-delay", [&monitor.delay]);
            ini.set("monitor-timeout", [&monitor.timeout]);
            ini.set("monitor-max-retries", [monitor.retries]);
        }
    }
    if let Some(storage) = &settings.block_storage {
        ini.section("BlockStorage");
        ini.set("bs-version", [&storage.version]);
        ini.set("ignore-volume-az", [storage.ignores_zone]);
        ini.set("ignore-volume-microversion", [storage.ignores_microversion]);
    }
    let (network, mut lines) = (&settings.network, Ini(String::new()));
    lines.set("ipv6-support-disabled", network.disables_ipv6);
    lines.set("public-network-name", &network.public_names);
    lines.set("internal-network-name", &network.internal_names);
    lines.set("address-sort-order", &network.address_order);
    if !lines.0.is_empty() {
        ini.section("Networking");
        ini.0 += &lines.0;
    }
}
