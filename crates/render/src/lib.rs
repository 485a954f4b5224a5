//! Turns settings and facts into a plan. Pure: a boot, a dry run and a golden test all run this same code.

mod containerd;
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
mod readers;
mod release;
mod renderer;
mod rollout;
mod schema;
pub mod settings;
mod suggest;
mod support;
mod systemd;
mod trust;
mod volumes;

use nodeup_plan::{Facts, Plan};
use nodeup_types::Problems;

pub use containerd::{check_containerd_import, holds_login, merge_toml, sandbox_image_in, without_login};
pub use environment::sets_a_secret;
pub use kubelet::{awaited, look_up};
pub use os::{Os, bin_directory};
pub use release::{Component, expand_url};
use renderer::Renderer;
use settings::Settings;
pub use suggest::nearest;

/// The parts that a dialect with builders of its own puts together.
pub mod parts {
    pub use crate::containerd::{Dialect, HOSTS_DIRECTORY, add_mirrors, dotted, full_image_name, set};
    pub use crate::environment::{container_secret, move_secrets};
    pub use crate::kubelet::quantity;
    pub use crate::renderer::BANNER;
    pub use crate::systemd::check_unit;
}

/// The unit that runs nodeup itself.
pub const AGENT_UNIT: &str = "nodeup.service";

/// The plan is fit to use only if `problems` has no error afterwards.
pub fn render(settings: &Settings, facts: &Facts, problems: &mut Problems) -> Plan {
    let mut settings = settings.clone();
    facts.inherited.iter().for_each(|inherited| inheritance::put_beneath(&mut settings, inherited));
    logins::confine(&mut settings, problems);
    let mut renderer = Renderer::new(&settings, facts, problems);
    renderer.plan.inherited.clone_from(&facts.inherited);
    os::check(&mut renderer);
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
    readers::render(&mut renderer, &runtime);
    packages::render(&mut renderer);
    firewall::check(&mut renderer);
    rollout::render(&mut renderer);
    systemd::check(&mut renderer, &hooks);
    renderer.plan
}
