//! Expands `$(fact)` in a node's name, provider ID and labels.

use nodeup_plan::{Cloud, Facts, Instance};
use nodeup_types::Invalid;

use super::cloud;
use crate::schema::suggest;

const OS_FACTS: [&str; 4] = ["architecture", "hostname", "osId", "osVersionId"];

type Read = fn(&Instance) -> &String;

/// Each fact, how to read it, and its placeholder for when the cloud has not been asked.
const CLOUD_FACTS: [(&str, Read, &str); 12] = [
    ("azureResourceId", |instance| &instance.azure_resource_id, "/subscriptions/unknown"),
    ("cloudHostname", |instance| &instance.cloud_hostname, "unknown-hostname"),
    ("gceInstanceName", |instance| &instance.gce_instance_name, "unknown-instance-name"),
    ("gceProject", |instance| &instance.gce_project, "unknown-project"),
    ("instanceId", |instance| &instance.instance_id, "unknown-instance-id"),
    ("instanceType", |instance| &instance.instance_type, "unknown-instance-type"),
    ("ipv6", |instance| &instance.ipv6, "2001:db8::1"),
    ("privateDnsName", |instance| &instance.private_dns_name, "unknown-private-dns-name"),
    ("privateIpv4", |instance| &instance.private_ipv4, "192.0.2.1"),
    ("publicIpv4", |instance| &instance.public_ipv4, "192.0.2.2"),
    ("region", |instance| &instance.region, "unknown-region"),
    ("zone", |instance| &instance.zone, "unknown-zone"),
];

/// What a machine is called until DHCP or cloud-init names it.
fn is_default_hostname(hostname: &str) -> bool {
    let first_label = hostname.split('.').next().unwrap_or_default().to_ascii_lowercase();
    matches!(first_label.as_str(), "" | "(none)" | "localhost" | "localhost4" | "localhost6")
}

pub(super) struct Expander<'a> {
    facts: &'a Facts,
    cloud: Option<Cloud>,
    pub(super) used_a_placeholder: bool,
    pub(super) lacked_the_hostname: bool,
}

impl<'a> Expander<'a> {
    pub(super) fn new(facts: &'a Facts, cloud: Option<Cloud>) -> Self {
        Self { facts, cloud, used_a_placeholder: false, lacked_the_hostname: false }
    }

    /// Expands a name or an ID. An empty fact is an error here, since many machines would get the same result.
    pub(super) fn identifier(&mut self, text: &str) -> Result<String, Invalid> {
        self.expand(text, false)
    }

    pub(super) fn label_value(&mut self, text: &str) -> Result<String, Invalid> {
        self.expand(text, true)
    }

    fn expand(&mut self, text: &str, may_be_empty: bool) -> Result<String, Invalid> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("$(") {
            let unclosed = || Invalid::new("a `$(` is not closed", "add the `)`");
            let (name, after) = after.split_once(')').ok_or_else(unclosed)?;
            let value = self.fact(name)?;
            if value.is_empty() && !may_be_empty {
                return Err(Invalid::new(format!("this machine has no {name}"), "set this key with another fact"));
            }
            expanded.extend([before, &value]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn fact(&mut self, name: &str) -> Result<String, Invalid> {
        let facts = self.facts;
        match name {
            "architecture" => Ok(facts.architecture.to_string()),
            "hostname" if facts.hostname.is_empty() && !facts.measured => Ok(self.placeholder("unknown")),
            "hostname" if is_default_hostname(&facts.hostname) => {
                self.lacked_the_hostname = true;
                let remedy = "give the machine a name, or set `node.name` and the like without it";
                Err(Invalid::new(format!("the host name is still `{}`", facts.hostname), remedy))
            }
            "hostname" => Ok(facts.hostname.clone()),
            "osId" => Ok(facts.os_id.clone()),
            "osVersionId" => Ok(facts.os_version_id.clone()),
            _ => self.cloud_fact(name),
        }
    }

    fn cloud_fact(&mut self, name: &str) -> Result<String, Invalid> {
        let Some((_, read, placeholder)) = CLOUD_FACTS.iter().find(|fact| fact.0 == name) else {
            let known: Vec<_> = OS_FACTS.into_iter().chain(CLOUD_FACTS.map(|fact| fact.0)).collect();
            let remedy = suggest(name, known.iter().copied(), &format!("use one of {}", known.join(", ")));
            return Err(Invalid::new(format!("`{name}` is not a known fact"), remedy));
        };
        let instance = &self.facts.instance;
        match self.cloud {
            None => Err(Invalid::new(format!("`{name}` comes from a cloud, and none is named"), "set `node.cloud`")),
            Some(cloud) if !cloud::has_fact(cloud, name) => {
                Err(Invalid::new(format!("{cloud} does not tell a machine its {name}"), "use another fact"))
            }
            // Every cloud gives an instance ID, so an empty one means that the cloud has not been asked.
            Some(_) if read(instance).is_empty() && instance.instance_id.is_empty() => {
                Ok(self.placeholder(placeholder))
            }
            Some(_) => Ok(read(instance).clone()),
        }
    }

    fn placeholder(&mut self, value: &str) -> String {
        self.used_a_placeholder = true;
        value.into()
    }
}
