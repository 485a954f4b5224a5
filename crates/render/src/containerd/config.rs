//! config.toml: our defaults, with the config's TOML merged over them.

use std::collections::BTreeMap;

use nodeup_plan::{Content, File, Template};
use nodeup_types::{Mode, NodePath, Secret, UnitName, Version};
use toml_edit::{DocumentMut, Item, Table, Value};

use super::dialect::{Dialect, SERVER_SOCKET};
use super::fragment::{Setting, get, parse, set};
use super::translation::Target;
use super::{
    CNI_BIN, CNI_CONFIG, CONFIG, HOSTS_DIRECTORY, UNIT, completion, full_image_name, keys, registries, rules, runtimes,
};
use crate::renderer::{BANNER, Renderer};
use crate::support::default_sandbox_image;

const DEFAULT_SOCKET: &str = "/run/containerd/containerd.sock";

pub(super) struct Config {
    pub(super) socket: NodePath,
    pub(super) sandbox_image: Option<String>,
    pub(super) has_own_cgroup_driver: bool,
    pub(super) text: String,
}

/// Adds the file.
pub(super) fn render(renderer: &mut Renderer<'_>, version: &Version, runc: Option<&NodePath>) -> Config {
    let (containerd, dialect) = (&renderer.settings.containerd, Dialect::of(version));
    let mut config = defaults(renderer, dialect, version, runc);
    let mut settings = runtimes::settings(&containerd.runtimes, dialect, renderer.problems);
    let target = Target { version, defaults: &config, has_hosts_files: containerd.has_hosts_files() };
    for fragment in &containerd.config {
        let parsed = parse(fragment, renderer.problems);
        settings.extend(target.translate(parsed, renderer.problems));
    }
    for setting in &settings {
        set(&mut config, &setting.key(), setting.item.clone());
    }
    let uses_systemd = renderer.settings.kubelet.uses_systemd_cgroups();
    completion::complete(&mut config, dialect, version, uses_systemd);
    let has_own_cgroup_driver = completion::uses_systemd(&config, dialect) == Some(!uses_systemd);

    // A value that a later layer replaces never reaches containerd.
    let in_force: BTreeMap<Vec<&str>, &Setting> = settings.iter().map(|setting| (setting.key(), setting)).collect();
    for setting in in_force.values() {
        keys::check(setting, &config, dialect, version, renderer.problems);
    }
    rules::check(renderer, &in_force, &config, dialect, version);
    let address = in_force.get(&SERVER_SOCKET[..]).or_else(|| in_force.get(&["grpc", "address"][..]));
    let socket = address.and_then(|given| {
        let path = given.item.as_str().filter(|path| !path.is_empty())?;
        renderer.problems.check(&given.origin, path.parse())
    });

    let root = Item::Table(config.clone());
    let sandbox = dialect.sandbox_image().iter().try_fold(&root, |item, key| item.get(*key)).and_then(Item::as_str);
    let sandbox = sandbox.and_then(|image| full_image_name(image).ok());
    renderer.plan.pinned_images.extend(sandbox.clone());

    let text = format!("{BANNER}{}", DocumentMut::from(config));
    let mut with_logins = Template::default();
    with_logins.text(&text);
    registries::write_logins(&renderer.settings.containerd, &settings, dialect, &mut with_logins, renderer.problems);
    let file = if settings.iter().any(Setting::is_login) {
        File::new(Content::Secret(Secret::new(text.clone()))).mode(Mode::PRIVATE)
    } else {
        with_logins.into_file()
    };
    renderer.plan.files.insert(NodePath::fixed(CONFIG), file.restarts(UnitName::fixed(UNIT)));
    Config {
        socket: socket.unwrap_or(NodePath::fixed(DEFAULT_SOCKET)),
        sandbox_image: sandbox,
        has_own_cgroup_driver,
        text,
    }
}

/// The sandbox image that a config.toml of any version names.
pub fn sandbox_image_in(text: &str) -> Option<String> {
    let config: DocumentMut = text.parse().ok()?;
    [Dialect(3), Dialect(2)].iter().find_map(|it| get(&config, &it.sandbox_image())?.as_str().map(str::to_owned))
}

fn defaults(renderer: &mut Renderer<'_>, dialect: Dialect, version: &Version, runc: Option<&NodePath>) -> Table {
    let settings = renderer.settings;
    let sandbox_image =
        settings.containerd.sandbox_image.as_ref().map_or(default_sandbox_image(renderer.facts), |image| {
            renderer.problems.check(&image.origin, full_image_name(image));
            image
        });
    let systemd_cgroup = settings.kubelet.uses_systemd_cgroups();

    let mut config = Table::new();
    set(&mut config, &["version"], dialect.0);
    set(&mut config, &dialect.sandbox_image(), sandbox_image);
    set(&mut config, &["plugins", dialect.images(), "registry", "config_path"], HOSTS_DIRECTORY);
    let mut runtime =
        |key: &[&str], value: Value| set(&mut config, &[&["plugins", dialect.runtime()], key].concat(), value);
    if !renderer.facts.can_lower_oom_score {
        runtime(&["restrict_oom_score_adj"], true.into());
    }
    // Spelled out, because distributions build containerd with other defaults.
    if version.line() >= (2, 1) {
        runtime(&["cni", "bin_dirs"], Value::from_iter([CNI_BIN]));
    } else {
        runtime(&["cni", "bin_dir"], CNI_BIN.into());
    }
    runtime(&["cni", "conf_dir"], CNI_CONFIG.into());
    runtime(&["containerd", "default_runtime_name"], "runc".into());
    runtime(&["containerd", "runtimes", "runc", "runtime_type"], "io.containerd.runc.v2".into());
    runtime(&["containerd", "runtimes", "runc", "options", "SystemdCgroup"], systemd_cgroup.into());
    if let Some(runc) = runc.filter(|_| renderer.places.read_only_usr) {
        runtime(&["containerd", "runtimes", "runc", "options", "BinaryName"], runc.as_str().into());
    }
    config
}
