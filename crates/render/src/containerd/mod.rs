//! containerd with runc, the CNI plugins and crictl: their binaries, the config, the mirrors and the unit.

mod completion;
mod config;
mod endpoint;
mod format;
mod fragment;
mod hosts;
mod image;
mod imports;
mod keys;
mod paths;
mod registries;
mod rules;
mod runtimes;
mod translation;

use nodeup_plan::{CONTAINERD_CONFIG, Content, File, Unit, UnitSource, Upkeep, Wanted};
use nodeup_types::{Mode, NodePath, Origin, UnitName, Version};

pub(crate) use config::Runtime;
pub use config::{DEFAULT_SOCKET, sandbox_image_in};
pub use endpoint::clean_path;
pub use format::ConfigFormat;
pub use fragment::{dotted, has_registry_login, merge_toml, set, without_login};
pub use hosts::mirror_files;
pub use image::full_image_name;
pub use imports::check_containerd_import;
use paths::{CNI_BIN, CNI_CONFIG};
pub use runtimes::RUNC;
pub(crate) use runtimes::keys as runtime_keys;

use crate::component::Component;
use crate::downloads;
use crate::quote::exec_argument;
use crate::renderer::{BANNER, CONTAINERD_UNIT, Renderer, file_with_banner};

const OLDEST: (u64, u64) = (1, 6);
pub const CONTAINERD_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/90-nodeup.conf";
const CRICTL_CONFIG: &str = "/etc/crictl.yaml";

pub(crate) fn render(renderer: &mut Renderer<'_>) -> Runtime {
    let installed = downloads::install(renderer, Component::Containerd);
    let (binary, version) = match installed.clone() {
        Some(version) => (add_binaries(renderer), version),
        None => os_containerd(renderer),
    };
    check_version(renderer, &version);
    let runc = downloads::install_program(renderer, Component::Runc, renderer.os.sbin.clone());
    if downloads::install(renderer, Component::Cni).is_some() {
        let plugins = File::new(Content::EveryMember { name: Component::Cni.name().into(), within: String::new() });
        let plugins = plugins.mode(Mode::EXECUTABLE).upkeep(Upkeep::Seed);
        renderer.plan.files.insert(NodePath::fixed(CNI_BIN).join("*"), plugins);
    }
    renderer.plan.directories.insert(NodePath::fixed(CNI_CONFIG));

    let runtime = config::render(renderer, &version, &binary, runc.as_ref());
    renderer.plan.files.extend(hosts::files(&renderer.settings.containerd, &version, true, renderer.problems));
    registries::check(&renderer.settings.containerd, &version, renderer.problems);
    add_unit(renderer, &binary, installed.is_some());
    add_crictl(renderer, &runtime.socket);
    renderer.plan.cri_socket = Some(runtime.socket.clone());
    runtime
}

/// A new shim restarts nothing, because a shim is started anew for each container.
fn add_binaries(renderer: &mut Renderer<'_>) -> NodePath {
    for name in ["containerd", "containerd-shim-runc-v2", "ctr"] {
        let file = downloads::program(Component::Containerd.name(), Some(format!("bin/{name}")));
        renderer.plan.files.insert(renderer.os.bin.join(name), file);
    }
    renderer.os.bin.join("containerd")
}

fn os_containerd(renderer: &mut Renderer<'_>) -> (NodePath, Version) {
    let (program, facts) = (&renderer.settings.containerd.program, renderer.facts);
    let origin = program.install.as_ref().map_or(Origin::key("containerd.install"), |install| install.origin.clone());
    let stated = program.version.as_ref().map(|version| version.value.clone());
    let version = facts.containerd_version.clone().or(stated);
    let assumed = Component::Containerd.assumed_version().unwrap_or(Version::new(2, 0, 0));
    if facts.measured && facts.containerd_path.is_none() {
        renderer.problems.error(&origin, "this machine has no containerd of its own", "set `containerd.install: true`");
    } else if version.is_none() {
        let cause = format!("the version of the OS's own containerd is not known, so {assumed} is assumed");
        renderer.problems.warn(
            &origin,
            cause,
            "give `containerdVersion` in --facts, or `version` with `install: false`",
        );
    }
    (facts.containerd_path.clone().unwrap_or(NodePath::fixed("/usr/bin/containerd")), version.unwrap_or(assumed))
}

fn check_version(renderer: &mut Renderer<'_>, version: &Version) {
    if version.line() < OLDEST || version.line().0 > 2 {
        let given = renderer.settings.containerd.program.version.as_ref();
        let origin = given.map_or(Origin::key("containerd.version"), |given| given.origin.clone());
        renderer.problems.error(&origin, format!("containerd {version} is not supported"), "use 1.6, 1.7 or 2.x");
    }
}

fn add_unit(renderer: &mut Renderer<'_>, binary: &NodePath, is_ours: bool) {
    let command = format!("{} --config {CONTAINERD_CONFIG}", exec_argument(binary.as_str()));
    let source = match renderer.facts.containerd_unit.clone() {
        Some(os_unit) if !is_ours => {
            // Some vendors' units point the daemon at a config of their own.
            let drop_in = file_with_banner(&format!("[Service]\nExecStart=\nExecStart={command}\n"));
            renderer.file(CONTAINERD_DROP_IN, drop_in);
            UnitSource::Os(Some(os_unit))
        }
        _ => {
            // containerd finds its shim through PATH, and systemd's lacks /opt/bin.
            let path = if is_ours && renderer.os.read_only_usr {
                format!("Environment=PATH={}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin\n", renderer.os.bin)
            } else {
                String::new()
            };
            UnitSource::Text(format!(
                include_str!("containerd.service.in"),
                BANNER = BANNER,
                path = path,
                command = command
            ))
        }
    };
    renderer.plan.units.insert(UnitName::fixed(CONTAINERD_UNIT), Unit::new(source, Wanted::Running).required());
}

/// Adds crictl for a config that asks for it, and the file that points it at this node's containerd.
fn add_crictl(renderer: &mut Renderer<'_>, socket: &NodePath) {
    if renderer.settings.crictl.is_none() {
        return;
    }
    downloads::install_program(renderer, Component::Crictl, renderer.os.bin.clone());
    if !renderer.own_files().any(|file| file.path.as_str() == CRICTL_CONFIG) {
        let endpoint = serde_json::Value::from(format!("unix://{socket}"));
        let text = format!("runtime-endpoint: {endpoint}\nimage-endpoint: {endpoint}\n");
        renderer.file(CRICTL_CONFIG, file_with_banner(&text));
    }
}
