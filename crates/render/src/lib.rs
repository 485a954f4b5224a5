//! Turns settings and facts into a plan. Pure: a boot, a dry run and a golden test all run this same code.

mod agent;
mod component;
mod containerd;
mod data;
mod downloads;
mod environment;
mod files;
mod hooks;
mod images;
pub mod in_effect;
mod inheritance;
mod kernel;
mod keys;
mod kubeadm;
mod kubelet;
mod logins;
mod network;
mod os;
mod packages;
mod proxy;
pub mod quote;
mod renderer;
mod rollout;
mod schema;
pub mod settings;
mod systemd;
mod trust;
mod volumes;

use nodeup_plan::{Facts, Plan};
use nodeup_types::Problems;

pub use agent::{agent_download, own_version};
pub use component::Component;
pub use containerd::{check_containerd_import, has_registry_login, merge_toml, sandbox_image_in, without_login};
pub use downloads::expand_url;
pub use environment::sets_a_secret;
pub use images::needed_images;
pub use keys::KeyList;
pub use kubeadm::patch_holds_secret;
pub use kubelet::{awaited, is_dns_name, kubelet_config_guard, look_up};
pub use os::{Os, bin_directory};
pub use renderer::AGENT_UNIT;
use renderer::Renderer;
pub use schema::{nearest, suggest};
use settings::Settings;

/// The parts that a dialect with builders of its own puts together.
pub mod parts {
    pub use crate::containerd::{
        CONTAINERD_DROP_IN, ConfigFormat, DEFAULT_SOCKET, RUNC, clean_path, dotted, full_image_name, mirror_files, set,
    };
    pub use crate::data::fields_from_json;
    pub use crate::downloads::{program, use_mirror};
    pub use crate::environment::{container_secret, move_secrets};
    pub use crate::kubelet::LOGIND_DROP_IN;
    pub use crate::kubelet::{Identity, quantity, typed_kubelet_fields};
    pub use crate::network::NETWORKD_DROP_IN;
    pub use crate::os::OsLayout;
    pub use crate::renderer::{BANNER, CONTAINERD_UNIT, KUBELET_UNIT, file_with_banner};
    pub use crate::systemd::check_unit;
}

/// The plan is fit to use only if `problems` has no error afterwards.
pub fn render(settings: &Settings, facts: &Facts, problems: &mut Problems) -> Plan {
    // What the node inherits is not the config's decision.
    let decided_settings = in_effect::decided_settings(&mut Renderer::new(settings, facts, problems));
    let mut settings = settings.clone();
    // kubeadm gives the cluster's settings to a node that it joins.
    let inherited = facts.inherited.clone().filter(|_| !settings.is_joined_by_kubeadm());
    let inherited = inherited.or_else(|| kubeadm::expected_settings(&settings));
    if let Some(inherited) = &inherited {
        inheritance::use_as_defaults(&mut settings, inherited);
    }
    logins::restrict_mirrors(&mut settings, problems);
    let mut renderer = Renderer::new(&settings, facts, problems);
    renderer.plan.decided_settings = Some(decided_settings);
    renderer.plan.inherited = inherited;
    os::check(settings.node.os, facts, renderer.problems);
    kernel::render(&mut renderer);
    network::keep_routes(&mut renderer);
    let runtime = containerd::render(&mut renderer);
    kubelet::render(&mut renderer, &runtime);
    kubeadm::render(&mut renderer);
    let hooks = hooks::render(&mut renderer, &runtime);
    volumes::render(&mut renderer);
    images::render(&mut renderer, &runtime);
    proxy::render(&mut renderer);
    trust::render(&mut renderer);
    files::render(&mut renderer, &runtime);
    packages::render(&mut renderer);
    network::check_firewall(&mut renderer);
    rollout::render(&mut renderer);
    agent::render(&mut renderer);
    systemd::check(&mut renderer, &hooks);
    downloads::use_mirror(&settings, &mut renderer.plan, renderer.problems);
    renderer.plan
}
