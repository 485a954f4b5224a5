//! Turns settings and facts into a plan. Pure: a boot, a dry run and a golden test all run this same code.

mod component;
mod containerd;
mod data;
mod downloads;
mod drop_in_names;
mod environment;
mod files;
mod firewall;
mod hooks;
mod images;
mod inheritance;
mod kernel;
mod kubelet;
mod logins;
mod networkd;
mod os;
mod packages;
mod proxy;
pub mod quote;
mod releases;
mod renderer;
mod restarts;
mod rollout;
mod schema;
pub mod settings;
mod suggest;
mod systemd;
mod trust;
mod unit_names;
mod volumes;

use nodeup_plan::{Facts, Plan};
use nodeup_types::Problems;

pub use component::Component;
pub use containerd::{check_containerd_import, has_registry_login, merge_toml, sandbox_image_in, without_login};
pub use downloads::expand_url;
pub use environment::sets_a_secret;
pub use kubelet::{awaited, look_up};
pub use os::{Os, bin_directory};
use renderer::Renderer;
use settings::Settings;
pub use suggest::nearest;
pub use unit_names::AGENT_UNIT;

/// The parts that a dialect with builders of its own puts together.
pub mod parts {
    pub use crate::containerd::{ConfigFormat, add_mirrors, dotted, full_image_name, set};
    pub use crate::environment::{container_secret, move_secrets};
    pub use crate::kubelet::quantity;
    pub use crate::renderer::BANNER;
    pub use crate::systemd::check_unit;
    pub use crate::unit_names::{CONTAINERD_UNIT, KUBELET_UNIT};
}

/// The plan is fit to use only if `problems` has no error afterwards.
pub fn render(settings: &Settings, facts: &Facts, problems: &mut Problems) -> Plan {
    let mut settings = settings.clone();
    if let Some(inherited) = &facts.inherited {
        inheritance::use_as_defaults(&mut settings, inherited);
    }
    logins::restrict_mirrors(&mut settings, problems);
    let mut renderer = Renderer::new(&settings, facts, problems);
    renderer.plan.inherited.clone_from(&facts.inherited);
    os::check(settings.node.os, facts, renderer.problems);
    kernel::render(&mut renderer);
    networkd::render(&mut renderer);
    let runtime = containerd::render(&mut renderer);
    kubelet::render(&mut renderer, &runtime);
    let hooks = hooks::render(&mut renderer, &runtime);
    volumes::render(&mut renderer);
    images::render(&mut renderer, &runtime);
    proxy::render(&mut renderer);
    trust::render(&mut renderer);
    files::render(&mut renderer);
    drop_in_names::check(&mut renderer);
    restarts::render(&mut renderer, &runtime);
    packages::render(&mut renderer);
    firewall::check(&mut renderer);
    rollout::render(&mut renderer);
    systemd::check(&mut renderer, &hooks);
    renderer.plan
}
