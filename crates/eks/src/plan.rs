//! A node's settings for the shared renderers, and then nodeadm's own files.

use nodeup_plan::{Bootstrap, CONTAINERD_CONFIG, CONTAINERD_UNIT, Cloud, Facts, File, KUBELET_UNIT, Plan};
use nodeup_render::parts::use_mirror;
use nodeup_render::settings::Settings;
use nodeup_types::{NodePath, Problems, Secret, UnitName};

use crate::cluster::Cluster;
use crate::files::Files;
use crate::node::Node;
use crate::spec::Spec;
use crate::{containerd, environment, kubelet, machine, soci, storage};

/// It tells the EKS image's network setup that further interfaces belong to the CNI.
pub const RUN_MARKER: &str = "/run/nodeadm/init";

/// The units of the phases `config` and `run`.
pub const UNITS: [&str; 2] = ["nodeadm-config.service", "nodeadm-run.service"];

impl<'a> Node<'a> {
    pub(crate) fn new(spec: &'a Spec, cluster: &'a Cluster, native: &'a Settings, facts: &'a Facts) -> Self {
        let release = machine::kubelet_version(native, facts).map_or((u64::MAX, 0), |version| version.line());
        Self { spec, cluster, native, facts, release }
    }

    pub(crate) fn settings(self, problems: &mut Problems) -> Settings {
        let (node, mut settings) = (self, self.native.clone());
        settings.node.cloud = Some(Cloud::Aws);
        settings.agent_unit = (!node.facts.has_own_unit).then_some(UNITS[1]);
        settings.cluster.networks.insert(0, node.cluster.services.to_string());
        let bootstrap = node.spec.is_on_outpost.then(|| NodePath::fixed(kubelet::BOOTSTRAP_KUBECONFIG));
        settings.cluster.bootstrap =
            Some(Bootstrap::Iam { bootstrap, instance: node.facts.instance.instance_id.clone() });
        machine::lower(node, &mut settings, problems);
        containerd::lower(node, &mut settings, problems);
        kubelet::lower(node, &mut settings, problems);
        soci::lower(node, &mut settings);
        storage::lower(node, &mut settings, problems);
        settings
    }

    /// Adds to the plan that the shared renderers have made of `settings`.
    pub(crate) fn complete(self, mut plan: Plan, settings: &Settings, problems: &mut Problems) -> Plan {
        let node = self;
        plan.editable.extend([CONTAINERD_CONFIG, kubelet::PROVIDERS].map(NodePath::fixed));
        let files = &mut Files { plan: &mut plan, settings, problems };
        containerd::write(node, files);
        kubelet::write(node, files);
        environment::write(node, files);
        soci::write(node, files);
        machine::write(node, files, soci::is_used(node).then(|| soci::SNAPSHOTTER.to_owned()));

        // Scripts may have started either daemon and then edited its files, so each boot restarts what already runs.
        let daemons = [CONTAINERD_UNIT, KUBELET_UNIT].map(UnitName::fixed);
        files.add(RUN_MARKER, File { restarts: daemons.to_vec(), ..File::text("") });
        for name in daemons {
            plan.units.entry(name).and_modify(|unit| unit.waits_for_agent = !node.facts.lacks_agent_unit);
        }
        if let Some(host) = &node.cluster.outpost_host {
            plan.hosts.insert(host.clone(), node.facts.eks.api_server_addresses.clone());
        }
        let variables = environment::variables(node.spec, &[environment::EVERY_SERVICE]);
        use_mirror(settings, &mut plan, problems);
        plan.environment = variables.map(|(name, value)| (name, Secret::new(value))).collect();
        plan
    }
}
