//! The kOps dialect: its documents, and the builders that only it needs. No I/O.
//!
//! A [`Boot`] says where the node's config is. With that it becomes a [`Config`], which says what else it needs from
//! the store and the cloud, and then renders.

mod assets;
mod boot;
mod build;
mod distribution;
mod go;
mod node;
mod options;
mod store;
mod support;

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodeup_config::{Diagnostics, Documents, Input};
use nodeup_plan::{Cloud, Facts, InstanceNeeds, Plan};
use nodeup_types::{Invalid, NodePath, Problems, Sha256Digest};

use boot::Role;
use distribution::Distribution;
use go::Decode;
use node::NodeConfig;
pub use store::{Object, Supplies};

/// The unit that `--install-systemd-unit` makes.
pub const AGENT_UNIT: &str = "kops-configuration.service";
pub const AGENT_ENVIRONMENT: &str = "/etc/sysconfig/kops-configuration";
const CLUSTER_CA: &str = "kubernetes-ca";

/// Where kOps' units go on this machine, if it is one that kOps supports.
pub fn unit_directory(facts: &Facts) -> Result<NodePath, Invalid> {
    Distribution::of(facts, &mut Problems::default()).map(Distribution::units)
}

/// A BootConfig that has no errors.
pub struct Boot {
    document: boot::Document,
    cloud: Cloud,
    role: Role,
    files: Documents,
    problems: Problems,
}

/// The kops-controllers that serve a node's config.
pub struct ConfigServer<'a> {
    pub urls: &'a [String],
    /// What their certificates must name, if not the host of each URL.
    pub tls_name: Option<&'a str>,
    pub ca: &'a str,
}

impl Boot {
    /// None if this is no document of kOps'.
    pub fn read(input: &Input) -> Option<Result<Self, Diagnostics>> {
        let (mut files, mut problems) = (Documents::default(), Problems::default());
        let data = files.read(input, &mut problems).filter(boot::is_boot_config)?;
        Some(match boot::read(&data, &mut problems) {
            Some((document, cloud, role)) => Ok(Self { document, cloud, role, files, problems }),
            None => Err(files.diagnostics(&problems)),
        })
    }

    pub fn cloud(&self) -> Cloud {
        self.cloud
    }

    pub fn cluster_name(&self) -> &str {
        &self.document.cluster_name
    }

    pub fn has_api_server(&self) -> bool {
        self.role.has_api_server()
    }

    /// If there is one, a node asks it and not the store.
    pub fn server(&self) -> Option<ConfigServer<'_>> {
        let server = &self.document.server;
        let tls_name = Some(server.name.as_str()).filter(|name| !name.is_empty());
        (!server.urls.is_empty()).then_some(ConfigServer { urls: &server.urls, tls_name, ca: &server.ca })
    }

    /// In a cluster without DNS, only this resolves the controller's name.
    pub fn controller_hosts(&self) -> BTreeMap<String, Vec<IpAddr>> {
        let addresses: Vec<IpAddr> = self.document.api_addresses.iter().filter_map(|text| text.parse().ok()).collect();
        let name = format!("kops-controller.internal.{}", self.cluster_name());
        (!addresses.is_empty()).then_some((name, addresses)).into_iter().collect()
    }

    /// The cluster's folder in the state store.
    pub fn config_base(&self) -> Option<&str> {
        Some(self.document.config_base.trim_end_matches('/')).filter(|base| !base.is_empty())
    }

    /// The node's config, beneath the cluster's folder.
    pub fn node_config_path(&self) -> String {
        format!("igconfig/{}/{}/nodeupconfig.yaml", self.role.folder(), self.document.group)
    }

    /// Whether it names one config, and would not take any.
    pub fn is_pinned(&self) -> bool {
        !self.document.hash.is_empty()
    }

    pub fn check_hash(&self, node_config: &Input) -> Result<(), Invalid> {
        self.document.check_hash(&node_config.name, &node_config.bytes)
    }

    /// Reads the NodeupConfig, whatever its hash.
    pub fn with(mut self, node_config: &Input) -> Result<Config, Diagnostics> {
        let data = self.files.read(node_config, &mut self.problems);
        let mut node = data.map(|data| NodeConfig::decode(&data, &mut self.problems)).unwrap_or_default();
        support::check(&node, &mut self.problems);
        if self.problems.has_errors() {
            return Err(self.files.diagnostics(&self.problems));
        }
        if let Some(server) = self.server() {
            node.authorities.insert(CLUSTER_CA.into(), server.ca.into());
        }
        Ok(Config { boot: self, node, digest: Sha256Digest::of(&node_config.bytes), supplies: Supplies::default() })
    }
}

/// Who a plan is rendered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Someone who can mend the config, so a bad mirror is refused.
    Engineer,
    /// A node, which cannot. It drops a bad mirror loudly and goes on.
    Node,
}

pub struct Config {
    boot: Boot,
    node: NodeConfig,
    /// Of the NodeupConfig.
    digest: Sha256Digest,
    pub supplies: Supplies,
}

impl Config {
    pub fn boot(&self) -> &Boot {
        &self.boot
    }

    /// What [`Self::supplies`] is to be given, each with its URLs, of which the first that exists counts.
    /// `base` stands for the cluster's folder.
    pub fn objects(&self, base: Option<&str>) -> Vec<(Object, Vec<String>)> {
        let own_base = self.boot.config_base();
        let relocate = |url: &str| match (base, own_base.and_then(|own| url.strip_prefix(own))) {
            (Some(base), Some(rest)) if rest.starts_with('/') => format!("{base}{rest}"),
            _ => url.to_owned(),
        };
        let beneath = |folder: &str, usual: &str, path: String| match folder.trim_end_matches('/') {
            "" => base.or(own_base).map(|base| format!("{base}/{usual}/{path}")),
            folder => Some(relocate(&format!("{folder}/{path}"))),
        };
        let store = &self.node.store;
        let locate = |object: Object| {
            let urls = match &object {
                Object::Manifest(url) => vec![relocate(url)],
                Object::Secret(name) => Vec::from_iter(beneath(&store.secrets, "secrets", name.clone())),
                Object::Keyset(name) => {
                    let formerly = [(CLUSTER_CA, "ca"), ("service-account", "master")];
                    let former = formerly.into_iter().find_map(|(now, former)| (now == name).then_some(former));
                    let url = |name| beneath(&store.keypairs, "pki", format!("private/{name}/keyset.yaml"));
                    [name.as_str()].into_iter().chain(former).filter_map(url).collect()
                }
            };
            (object, urls)
        };
        build::objects(self).into_iter().map(locate).collect()
    }

    /// The account that the cluster's spec has Azure make.
    pub fn azure_admin(&self) -> Option<&str> {
        Some(self.node.azure_admin.as_str()).filter(|name| self.boot.cloud() == Cloud::Azure && !name.is_empty())
    }

    /// Which of the costly facts this config uses on this machine.
    pub fn needs(&self, facts: &Facts) -> InstanceNeeds {
        build::needs(self, facts)
    }

    /// The plan, unless there is an error, and everything that is wrong.
    pub fn render(&self, facts: &Facts, audience: Audience) -> (Option<Plan>, Diagnostics) {
        let mut problems = self.boot.problems.clone();
        let Supplies { manifests, secrets, .. } = &self.supplies;
        let supplied = manifests.values().map(Vec::as_slice).chain(secrets.iter().flatten().map(|(_, it)| it.expose()));
        let digests = supplied.map(Sha256Digest::of).chain([self.digest]).map(|digest| digest.to_string());
        let config_digest = Some(Sha256Digest::of(digests.collect::<String>()));
        let plan = build::plan(self, facts, audience, &mut problems).map(|plan| Plan { config_digest, ..plan });
        (plan.filter(|_| !problems.has_errors()), self.boot.files.diagnostics(&problems))
    }
}
