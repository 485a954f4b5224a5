//! The kubelet: its binary, config, environment, credentials and unit.

mod beneath_kubeadm;
mod cloud;
mod config;
mod config_guard;
mod drop_ins;
mod effective;
mod fields;
mod flag_fields;
mod flags;
mod gates;
mod identity;
mod named_files;
mod paths;
mod providers;
mod rules;
mod shutdown;
mod swap;
mod template;
mod values;
mod version;

use std::net::IpAddr;

use nodeup_plan::{
    BOOTSTRAP_KUBECONFIG, Bootstrap, Content, Facts, File, Join, KUBEADM_FLAGS, KUBELET_ENVIRONMENT, Unit, UnitSource,
    Upkeep, Wanted,
};
use nodeup_types::{Mode, NodePath, Problems, UnitName};

use crate::component::Component;
use crate::containerd::Runtime;
use crate::downloads;
use crate::environment;
use crate::quote::exec_argument;
use crate::renderer::{BANNER, KUBELET_UNIT, Renderer};
use crate::settings::Settings;
pub(crate) use config::default_thresholds;
pub(crate) use config::to_json;
pub use config_guard::lines as kubelet_config_guard;
pub(crate) use drop_ins::{directory as drop_in_directory, is_drop_in};
pub use fields::typed as typed_kubelet_fields;
pub(crate) use flag_fields::field_of_flag;
pub use identity::{Identity, is_dns_name};
pub use named_files::look_up;
use paths::{CA, CONFIG, KUBECONFIG, MANIFESTS, REGISTRATION};
pub use shutdown::LOGIND_DROP_IN;
pub use values::quantity;
pub(crate) use version::{release, severity_of_unknown};

pub(crate) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    let settings = renderer.settings;
    let binary = binary(renderer);
    let identity = Identity::new(settings, renderer.facts, renderer.problems);
    let (source, healthz_url) = match &settings.kubelet.own {
        Some(own) => {
            let healthz_url = config::check_own(renderer, runtime, own);
            providers::render(renderer);
            flags::check_own(renderer);
            (own.unit.map_or(UnitSource::Os(None), |unit| UnitSource::Text(unit(&binary))), healthz_url)
        }
        None => {
            let healthz_url = config::render(renderer, runtime, &identity);
            (UnitSource::Text(add_files(renderer, &binary, &identity)), healthz_url)
        }
    };
    renderer.plan.units.insert(UnitName::fixed(KUBELET_UNIT), Unit::new(source, Wanted::Running).required());
    renderer.plan.directories.extend(drop_in_directory(settings));
    renderer.plan.kubelet_directory.clone_from(&settings.kubelet.root_dir);

    let version = version::check(settings, renderer.problems);
    renderer.plan.join = settings.cluster.bootstrap.clone().zip(version).map(|(bootstrap, kubelet_version)| Join {
        bootstrap,
        node_name: identity.name,
        is_provisional: identity.is_provisional,
        labels: identity.labels,
        taints: identity.taints,
        kubelet_version,
        allow_skew: settings.kubelet.allow_skew,
        ca_file: NodePath::fixed(CA),
        kubeconfig: settings.kubelet.own.as_ref().map_or(NodePath::fixed(KUBECONFIG), |own| own.kubeconfig.clone()),
        environment: Default::default(),
        healthz_url,
        wait_for_ready: settings.wait_for_ready,
    });
}

/// Adds the files beside the kubelet's config, at kubeadm's paths. Returns the text of the unit.
fn add_files(renderer: &mut Renderer<'_>, binary: &NodePath, identity: &Identity) -> String {
    let settings = renderer.settings;
    let environment = environment::file(&settings.kubelet.environment, renderer.problems);
    providers::render(renderer);
    let arguments = flags::arguments(renderer, identity);

    let unit = UnitName::fixed(KUBELET_UNIT);
    if !settings.is_joined_by_kubeadm() {
        renderer.file(CA, File::new(Content::ClusterCa).restarts(unit.clone()));
    }
    if !matches!(
        settings.cluster.bootstrap,
        Some(Bootstrap::Direct(_) | Bootstrap::Kubeadm | Bootstrap::Founder { .. })
    ) {
        let bootstrap = File::new(Content::BootstrapKubeconfig).mode(Mode::PRIVATE).upkeep(Upkeep::UntilJoined);
        renderer.file(BOOTSTRAP_KUBECONFIG, bootstrap.restarts(unit.clone()));
    }
    renderer.file(KUBELET_ENVIRONMENT, environment);
    renderer.file(REGISTRATION, File::text(flags::registration(identity)).upkeep(Upkeep::UntilJoined));
    renderer.plan.directories.insert(NodePath::fixed(MANIFESTS));

    if settings.is_joined_by_kubeadm() {
        beneath_kubeadm::render(renderer);
    }
    unit_text(renderer, binary, &arguments)
}

fn unit_text(renderer: &Renderer<'_>, binary: &NodePath, arguments: &[String]) -> String {
    let mut words = vec![exec_argument(binary.as_str())];
    words.extend(arguments.iter().map(|word| exec_argument(word)));
    let (mut conditions, mut service_lines) = (String::new(), String::new());
    if renderer.settings.is_joined_by_kubeadm() {
        conditions = format!("ConditionPathExists={CONFIG}\n");
        let paths = [KUBEADM_FLAGS, "/etc/default/kubelet", "/etc/sysconfig/kubelet"];
        service_lines.extend(paths.map(|path| format!("EnvironmentFile=-{path}\n")));
        words.insert(1, "$KUBELET_KUBEADM_ARGS".into());
        words.push("$KUBELET_EXTRA_ARGS".into());
    } else {
        // In any cluster, since a new node's units are loaded before it is rendered with the cluster's settings.
        service_lines = config_guard::lines();
    }
    format!(
        include_str!("kubelet.service.in"),
        BANNER = BANNER,
        conditions = conditions,
        ENVIRONMENT = KUBELET_ENVIRONMENT,
        REGISTRATION = REGISTRATION,
        service_lines = service_lines,
        command = words.join(" \\\n  "),
    )
}

/// Returns what the node's identity lacks and a booting machine may still get, such as `a host name`.
pub fn awaited(settings: &Settings, facts: &Facts) -> Option<String> {
    Identity::new(settings, facts, &mut Problems::default()).awaited
}

/// The node's first address, if the config gives or implies one.
pub(crate) fn node_address(settings: &Settings, facts: &Facts) -> Option<IpAddr> {
    let addresses = Identity::new(settings, facts, &mut Problems::default()).address?;
    addresses.split(',').next()?.parse().ok().filter(|address: &IpAddr| !address.is_unspecified())
}

fn binary(renderer: &mut Renderer<'_>) -> NodePath {
    if let Some(ours) = downloads::install_program(renderer, Component::Kubelet, renderer.os.bin.clone()) {
        return ours;
    }
    if let Some(install) = &renderer.settings.kubelet.program.install
        && renderer.facts.measured
        && renderer.facts.kubelet_path.is_none()
    {
        renderer.problems.error(&install.origin, "this machine has no kubelet of its own", "remove `install: false`");
    }
    renderer.facts.kubelet_path.clone().unwrap_or(NodePath::fixed("/usr/bin/kubelet"))
}
