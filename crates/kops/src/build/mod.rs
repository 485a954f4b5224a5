//! From a config and a machine's facts to a plan. Each module adds one part of the node.

mod builder;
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
mod slices;

use std::collections::BTreeSet;
use std::time::Duration;

pub use builder::Audience;
use builder::Builder;
use nodeup_config::Diagnostics;
use nodeup_plan::{Cloud, Facts, InstanceNeeds, Plan};
use nodeup_types::{GoDuration, Origin, Problems};

use crate::config::Config;
use crate::distribution::Distribution;
use crate::store::Object;

/// This is how long kOps keeps retrying a task.
const TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));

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

impl Config {
    /// Returns the plan, unless there is an error, and all errors and warnings.
    pub fn render(&self, facts: &Facts, audience: Audience) -> (Option<Plan>, Diagnostics) {
        let mut problems = self.boot.problems.clone();
        let plan = self.build(facts, audience, &mut problems).map(|(plan, _)| plan);
        (if problems.has_errors() { None } else { plan }, self.boot.files.diagnostics(&problems))
    }

    /// Lists the objects that [`Self::store_objects`] needs, each with its URLs. The first URL that exists is to be used.
    /// `base` replaces the cluster's folder.
    pub fn objects(&self, base: Option<&str>) -> Vec<(Object, Vec<String>)> {
        // They are the same on every machine, so default facts will do.
        let built = self.build(&Facts::default(), Audience::Node, &mut Problems::default());
        let objects = built.map(|(_, objects)| objects).unwrap_or_default();
        objects.iter().map(|object| (object.clone(), self.urls(object, base))).collect()
    }

    /// Returns which of the facts that take a call to the cloud's API this config uses on this machine.
    pub fn needs(&self, facts: &Facts) -> InstanceNeeds {
        let Self { boot, node, .. } = self;
        let os = Distribution::of(facts, &mut Problems::default());
        if boot.cloud != Cloud::Aws {
            return InstanceNeeds::default();
        }
        let counts_pods = node.networking.uses_enis() && node.kubelet.get("maxPods").is_none();
        InstanceNeeds {
            capacity: counts_pods || node.containerd.nvidia.is_enabled,
            primary_interface: node.networking.uses_enis() && os.is_ok_and(eni::networkd_takes_new_interfaces),
            warming: cloud::has_warm_pool(boot, node),
        }
    }

    /// Returns the plan, and the objects of the state store that it needs.
    fn build(&self, facts: &Facts, audience: Audience, problems: &mut Problems) -> Option<(Plan, BTreeSet<Object>)> {
        let Self { boot, node, store_objects, .. } = self;
        let facts = &identity::with_placeholders(facts, boot.cloud);
        let os = Distribution::of(facts, problems);
        let os = problems.check(&Origin::default(), os)?;
        let mut builder = Builder {
            boot,
            node,
            store_objects,
            audience,
            facts,
            os,
            srv: os.srv().join("kubernetes"),
            assets: downloads::assets(node, facts, problems),
            name_from_cloud: problems
                .check(&Origin::default(), identity::name_from_cloud(boot.cloud, node, facts))
                .unwrap_or_default(),
            plan: Plan { unit_directory: os.units(), config_digest: Some(self.digest()), ..Plan::new(TIMEOUT) },
            objects: BTreeSet::new(),
            problems,
        };
        STEPS.iter().for_each(|step| step(&mut builder));
        Some((builder.plan, builder.objects))
    }
}
