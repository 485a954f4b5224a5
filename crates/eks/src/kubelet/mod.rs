//! The kubelet on EKS: its settings for the shared checks, and its files at nodeadm's paths.

mod arguments;
mod config;
mod expression;
mod kubeconfig;
mod max_pods;
mod providers;

use std::net::IpAddr;

use nodeup_plan::{Content, File, KUBELET_UNIT, Source};
use nodeup_render::parts::{BANNER, Identity};
use nodeup_render::quote::exec_argument;
use nodeup_render::settings::{OneOrMore, OwnKubelet, Settings};
use nodeup_types::{NodePath, Origin, Problems, Secret, UnitName};

pub use self::arguments::follow_arguments;
pub(crate) use self::kubeconfig::BOOTSTRAP_KUBECONFIG;
pub use self::max_pods::is_known_instance_type;
pub use self::providers::ECR_PROVIDER;
pub(crate) use self::providers::PROVIDERS;
use crate::environment::{EVERY_SERVICE, variables};
use crate::files::Files;
use crate::machine::{installs, is_eks_image};
use crate::node::{Node, implied};

pub(crate) fn lower(node: Node<'_>, settings: &mut Settings, problems: &mut Problems) {
    let name = if node.spec.has_gate("InstanceIdNodeName") { "$(instanceId)" } else { "$(privateDnsName)" };
    settings.node.name.get_or_insert(implied("node.name", name.into()));
    if settings.node.address.is_none() && settings.node.interface.is_none() {
        settings.node.address =
            address(node, problems).map(|address| implied("node.address", OneOrMore(vec![address])));
    }
    let uses_images_unit = is_eks_image(node.facts) && !installs(&settings.kubelet.program, false);
    settings.kubelet.own = Some(OwnKubelet {
        defaults: config::defaults(node, problems),
        unit: if uses_images_unit { None } else { Some(unit) },
        kubeconfig: NodePath::fixed(kubeconfig::KUBECONFIG),
        providers: NodePath::fixed(PROVIDERS),
    });
    settings.kubelet.config = config::stated(node, problems);
    arguments::lower(node, settings, problems);
    providers::lower(node, settings);
}

/// The primary interface's address in the family of the cluster's services.
fn address(Node { cluster, facts, .. }: Node<'_>, problems: &mut Problems) -> Option<IpAddr> {
    let instance = &facts.instance;
    let (family, address, placeholder) = match cluster.dns {
        IpAddr::V4(_) => ("IPv4", &instance.private_ipv4, "192.0.2.1"),
        IpAddr::V6(_) => ("IPv6", &instance.ipv6, "2001:db8::1"),
    };
    let address = if address.is_empty() && instance.instance_id.is_empty() { placeholder } else { address };
    let cause = format!("the cluster's services are {family}, and this instance has no such address");
    let missing = |_| problems.error(&Origin::key("node.address"), cause, "launch it in a subnet that gives one");
    address.parse().map_err(missing).ok()
}

fn unit(program: &NodePath) -> String {
    format!(
        include_str!("kubelet.service.in"),
        BANNER = BANNER,
        ENVIRONMENT = arguments::ENVIRONMENT,
        program = exec_argument(program.as_str())
    )
}

pub(crate) fn write(node: Node<'_>, files: &mut Files<'_>) {
    let identity = Identity::new(files.settings, node.facts, &mut Problems::default());
    let ca = File::new(Content::from_source(Source::Inline(Secret::new(&*node.cluster.ca)), false));
    let mut own = vec![(kubeconfig::CA, ca), kubeconfig::file(node, files.problems)];
    own.extend(config::files(files.settings, &identity));
    own.push((arguments::ENVIRONMENT, arguments::file(node, files, &identity)));
    for (path, file) in own {
        files.add_editable(NodePath::fixed(path), file.restarts(UnitName::fixed(KUBELET_UNIT)));
    }
    providers::install(node, files);
    if let Some(join) = &mut files.plan.join {
        let of_native = node.native.kubelet.environment.iter().map(|pair| pair.value.clone());
        let all = variables(node.spec, &[EVERY_SERVICE, "kubelet"]).chain(of_native);
        join.environment = all.map(|(name, value)| (name, Secret::new(value))).collect();
    }
    follow_arguments(files.plan);
}
