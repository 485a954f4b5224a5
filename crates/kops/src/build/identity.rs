//! What the node is called, and what its cloud says of it.

use nodeup_plan::{Cloud, Facts, Instance};
use nodeup_types::{Invalid, Origin};

use super::builder::Builder;
use crate::node::NodeConfig;

/// Fills in an obviously made-up instance when there are no facts from the cloud, as in an offline render.
pub(super) fn with_placeholders(facts: &Facts, cloud: Cloud) -> Facts {
    if cloud == Cloud::Metal || facts.instance != Instance::default() {
        return facts.clone();
    }
    let instance = Instance {
        cloud_hostname: "node".into(),
        instance_id: "instance-id".into(),
        region: "region".into(),
        zone: "zone".into(),
        private_ipv4: "192.0.2.1".into(),
        primary_interface: "eth0".into(),
        azure_resource_id: "/resource-id".into(),
        ..Instance::default()
    };
    Facts { instance, ..facts.clone() }
}

/// Returns the node's name as kops-controller derives it for the kubelet's certificate, or "" for the host name.
pub(super) fn name_from_cloud(cloud: Cloud, node: &NodeConfig, facts: &Facts) -> Result<String, Invalid> {
    let Instance { cloud_hostname, instance_id, private_ipv4, region, .. } = &facts.instance;
    let name = match cloud {
        Cloud::Aws if node.names_by_address && cloud_hostname.starts_with(instance_id) => {
            return Err(Invalid::new(
                format!("useIPBasedNodeNames is set, but the host name of {instance_id} is not made from its address"),
                "set the subnet's host name type to ip-name, and replace the instance",
            ));
        }
        Cloud::Aws if node.names_by_address && !private_ipv4.is_empty() => {
            let domain = if region == "us-east-1" { "ec2" } else { &format!("{region}.compute") };
            format!("ip-{}.{domain}.internal", private_ipv4.replace('.', "-"))
        }
        Cloud::Aws if node.names_by_address => String::new(),
        Cloud::Aws => instance_id.clone(),
        Cloud::Gce => cloud_hostname.split('.').next().unwrap_or_default().into(),
        Cloud::DigitalOcean => private_ipv4.clone(),
        Cloud::Linode => cloud_hostname.clone(),
        _ => return Ok(String::new()),
    };
    if name.is_empty() {
        let cause = format!("the facts from {cloud} lack what the node is named after");
        return Err(Invalid::new(
            cause,
            "give cloudHostname, instanceId and privateIpv4, as `nodeup facts` does on a node",
        ));
    }
    Ok(name)
}

/// The address that the cloud knows the instance by, for a node that has several.
pub(super) fn private_address(builder: &mut Builder<'_>) -> Option<String> {
    if !matches!(builder.boot.cloud, Cloud::Aws | Cloud::Hetzner) {
        let cause = format!("kOps cannot tell a node's own address from its pods' on {}", builder.boot.cloud);
        builder.problems.error(&Origin::key("Networking"), cause, "remove usesSecondaryIP, or use another CNI");
    }
    Some(builder.facts.instance.private_ipv4.clone()).filter(|address| !address.is_empty())
}

/// Returns the names in the kubelet's serving certificate. The first is its common name.
pub(super) fn serving_names(builder: &Builder<'_>) -> Vec<String> {
    let (facts, instance) = (builder.facts, &builder.facts.instance);
    if builder.boot.cloud != Cloud::Aws {
        return facts.host_addresses.iter().map(ToString::to_string).chain([facts.hostname.clone()]).collect();
    }
    let known = [
        &instance.instance_id,
        &instance.cloud_hostname,
        &instance.private_ipv4,
        &instance.public_ipv4,
        &instance.ipv6,
    ];
    [builder.node_name()].into_iter().chain(known.map(String::clone)).filter(|name| !name.is_empty()).collect()
}
