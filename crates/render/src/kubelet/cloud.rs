//! What `node.cloud` implies, as each cloud's controller manager expects it.

use nodeup_plan::Cloud;

/// Returns None for a cloud on which the node is named after its host name.
pub(super) fn node_name(cloud: Cloud) -> Option<&'static str> {
    match cloud {
        Cloud::Aws => Some("$(instanceId)"),
        Cloud::DigitalOcean => Some("$(privateIpv4)"),
        Cloud::Gce => Some("$(gceInstanceName)"),
        Cloud::Linode => Some("$(cloudHostname)"),
        Cloud::Azure | Cloud::Hetzner | Cloud::Metal | Cloud::OpenStack | Cloud::Scaleway => None,
    }
}

pub(super) fn provider_id(cloud: Cloud) -> Option<&'static str> {
    Some(match cloud {
        Cloud::Aws => "aws:///$(zone)/$(instanceId)",
        Cloud::Azure => "azure://$(azureResourceId)",
        Cloud::DigitalOcean => "digitalocean://$(instanceId)",
        Cloud::Gce => "gce://$(gceProject)/$(zone)/$(gceInstanceName)",
        Cloud::Hetzner => "hcloud://$(instanceId)",
        Cloud::Linode => "linode://$(instanceId)",
        Cloud::Metal => return None,
        Cloud::OpenStack => "openstack:///$(instanceId)",
        Cloud::Scaleway => "scaleway://instance/$(zone)/$(instanceId)",
    })
}

/// Whether any machine of this cloud has the fact.
pub(super) fn has_fact(cloud: Cloud, fact: &str) -> bool {
    match fact {
        "privateDnsName" => cloud == Cloud::Aws,
        "azureResourceId" => cloud == Cloud::Azure,
        "gceInstanceName" | "gceProject" => cloud == Cloud::Gce,
        "instanceType" => !matches!(cloud, Cloud::DigitalOcean | Cloud::Hetzner),
        "region" => cloud != Cloud::OpenStack,
        "zone" => !matches!(cloud, Cloud::DigitalOcean | Cloud::Linode),
        _ => true,
    }
}
