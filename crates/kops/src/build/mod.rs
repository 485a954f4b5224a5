//! From a config and a machine's facts to a plan. Each module adds one part of the node.

mod certificates;
mod cloud;
mod cloud_config;
mod containerd;
mod containerd_config;
mod control_plane;
mod credential_providers;
mod downloads;
mod eni;
mod files;
mod firewall;
mod hooks;
mod identity;
mod kernel;
mod kube_proxy;
mod kubelet;
mod kubelet_config;
mod logins;
mod mounts;
mod network;
mod os;
mod pod;

use std::collections::BTreeSet;
use std::time::Duration;

use nodeup_plan::{Cloud, Facts, File, InstanceNeeds, Packages, Plan, Unit, UnitSource, Wanted};
use nodeup_render::parts::BANNER;
use nodeup_types::{GoDuration, NodePath, Origin, Problems, UnitName};
use serde_json::Value;

use crate::assets::Asset;
use crate::boot::Role;
use crate::distribution::Distribution;
use crate::node::NodeConfig;
use crate::store::{Object, Supplies};
use crate::{Audience, Boot, Config};

/// As long as kOps keeps trying a task.
const TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));
const AS_WRITTEN: &str = "use the file as kOps wrote it";

/// Hooks and file assets come last, so that a clash with one of the node's own parts is found at the config's line.
const STEPS: [fn(&mut Builder<'_>); 15] = [
    mounts::build,
    os::build,
    kernel::build,
    firewall::build,
    containerd::build,
    kubelet::build,
    kube_proxy::build,
    network::build,
    eni::build,
    cloud::build,
    cloud_config::build,
    control_plane::build,
    downloads::build,
    files::build,
    hooks::build,
];

struct Builder<'a> {
    boot: &'a Boot,
    node: &'a NodeConfig,
    supplies: &'a Supplies,
    audience: Audience,
    facts: &'a Facts,
    os: Distribution,
    /// Where keys and certificates go.
    srv: NodePath,
    assets: Vec<Asset>,
    /// What the cloud calls the node. Empty if the host name applies.
    given_name: String,
    plan: Plan,
    /// What the steps have asked the store for.
    objects: BTreeSet<Object>,
    problems: &'a mut Problems,
}

pub(crate) fn plan(config: &Config, facts: &Facts, audience: Audience, problems: &mut Problems) -> Option<Plan> {
    run(config, facts, audience, problems).map(|(plan, _)| plan)
}

/// No machine changes what is read from the store, so a run for any one of them finds it all.
pub(crate) fn objects(config: &Config) -> BTreeSet<Object> {
    let built = run(config, &Facts::default(), Audience::Node, &mut Problems::default());
    built.map(|(_, objects)| objects).unwrap_or_default()
}

pub(crate) fn needs(config: &Config, facts: &Facts) -> InstanceNeeds {
    let (node, os) = (&config.node, Distribution::of(facts, &mut Problems::default()));
    if config.boot.cloud != Cloud::Aws {
        return InstanceNeeds::default();
    }
    let counts_pods = node.networking.uses_enis() && node.kubelet.get("maxPods").is_none();
    InstanceNeeds {
        capacity: counts_pods || node.containerd.nvidia.is_enabled,
        primary_interface: node.networking.uses_enis() && os.is_ok_and(eni::spares_primary_interface),
        warming: cloud::can_warm(&config.boot, node),
    }
}

fn run(
    config: &Config,
    facts: &Facts,
    audience: Audience,
    problems: &mut Problems,
) -> Option<(Plan, BTreeSet<Object>)> {
    let Config { boot, node, supplies, .. } = config;
    let facts = &identity::with_stand_ins(facts, boot.cloud);
    let os = Distribution::of(facts, problems);
    let os = problems.check(&Origin::default(), os)?;
    let mut builder = Builder {
        boot,
        node,
        supplies,
        audience,
        facts,
        os,
        srv: os.srv().join("kubernetes"),
        assets: downloads::assets(node, facts, problems),
        given_name: problems
            .check(&Origin::default(), identity::given_name(boot.cloud, node, facts))
            .unwrap_or_default(),
        plan: Plan { unit_directory: os.units(), ..Plan::new(TIMEOUT) },
        objects: BTreeSet::new(),
        problems,
    };
    STEPS.iter().for_each(|step| step(&mut builder));
    Some((builder.plan, builder.objects))
}

impl Builder<'_> {
    fn is_control_plane(&self) -> bool {
        self.boot.role == Role::ControlPlane
    }

    fn has_api_server(&self) -> bool {
        self.boot.role.has_api_server()
    }

    /// Such as `api.internal.example.com`.
    fn internal_name(&self, service: &str) -> String {
        format!("{service}.internal.{}", self.node.cluster_name)
    }

    /// Part of a path may come from the config, or from the machine.
    fn path(&mut self, path: impl ToString) -> Option<NodePath> {
        self.problems.check(&Origin::default(), path.to_string().parse())
    }

    fn file(&mut self, path: impl ToString, file: File) {
        if let Some(path) = self.path(path) {
            self.plan.files.insert(path, file);
        }
    }

    /// For a format that has `#` comments.
    fn text(&mut self, path: impl ToString, text: &str) {
        self.file(path, commented(text));
    }

    fn yaml(&mut self, document: &Value) -> File {
        commented(&self.yaml_text(document))
    }

    fn yaml_text(&mut self, document: &Value) -> String {
        serde_saphyr::to_string(document).unwrap_or_else(|error| {
            self.problems.error(
                &Origin::default(),
                format!("a setting cannot be written as YAML: {error}"),
                AS_WRITTEN,
            );
            String::new()
        })
    }

    fn directory(&mut self, path: impl ToString) {
        let path = self.path(path);
        self.plan.directories.extend(path);
    }

    fn unit(&mut self, name: &'static str, unit: Unit) {
        self.plan.units.insert(UnitName::fixed(name), unit);
    }

    /// An OS that is an image takes no packages.
    fn packages<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) -> Option<&mut Packages> {
        let manager = self.os.package_manager()?;
        let none = Packages { manager, names: BTreeSet::new(), inputs: BTreeSet::new(), extra_modules: None };
        let packages = self.plan.packages.get_or_insert(none);
        packages.names.extend(names.into_iter().map(str::to_owned));
        Some(packages)
    }
}

fn commented(text: &str) -> File {
    File::text([BANNER, text].concat())
}

fn running(text: &str) -> Unit {
    Unit::new(UnitSource::Text([BANNER, text].concat()), Wanted::Running)
}
