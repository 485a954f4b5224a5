//! config.toml: our defaults, with the config's TOML merged over them.

use std::collections::BTreeMap;

use nodeup_plan::{CONTAINERD_CONFIG, Content, File, HOSTS_DIRECTORY, Template};
use nodeup_types::{Located, NodePath, Origin, UnitName, Version};
use toml_edit::{DocumentMut, Table, Value};

use super::format::{ConfigFormat, SERVER_SOCKET};
use super::fragment::{Setting, get, parse, set, with_settings};
use super::image::full_image_name;
use super::imports::{self, Imports};
use super::paths::{CNI_BIN, CNI_CONFIG, DROP_IN_DIRECTORY};
use super::runtimes::{self, RUNC};
use super::translation::Target;
use super::{completion, keys, registries, rules};
use crate::component::default_sandbox_image;
use crate::renderer::{BANNER, CONTAINERD_UNIT, Renderer};

pub const DEFAULT_SOCKET: &str = "/run/containerd/containerd.sock";
/// Where a sandbox image that is inherited from the cluster comes from.
const IMAGE_REPOSITORY: &str = "the ConfigMap kube-system/kubeadm-config: imageRepository";

/// What the other renderers need to know of the node's containerd.
pub(crate) struct Runtime {
    pub(crate) socket: NodePath,
    pub(crate) ctr: NodePath,
    /// The image's full name, with its registry and its tag.
    pub(crate) sandbox_image: Option<String>,
    /// The config gives the default runtime another cgroup driver than the kubelet's config has.
    pub(crate) has_own_cgroup_driver: bool,
    /// The files that containerd reads only when it starts: its imports, and each `base_runtime_spec`.
    pub(crate) read_at_start: Vec<NodePath>,
    /// The content that replaces that of an entry of `files`, so that containerd acts on all of it.
    pub(crate) rewritten_imports: BTreeMap<NodePath, Content>,
}

/// Adds config.toml to the plan, and checks it together with the entries of `files` that it imports.
pub(super) fn render(
    renderer: &mut Renderer<'_>,
    version: &Version,
    binary: &NodePath,
    runc: Option<&NodePath>,
) -> Runtime {
    let format = ConfigFormat::of(version);
    let mut config = defaults(renderer, format, version, runc);
    let (settings, imports) = apply_settings(renderer, &mut config, version);
    let uses_systemd = renderer.settings.kubelet.uses_systemd_cgroups();
    let merged = with_settings(config.clone(), &imports.settings);
    completion::complete(&mut config, &merged, version, uses_systemd);
    if renderer.settings.containerd.defaults.is_none() || !completion::pulls_locally_anyway(&merged, format) {
        completion::choose_way_to_pull(&mut config, &merged, version);
    }
    let merged = with_settings(config.clone(), &imports.settings);

    // A value that a later layer or an import replaces has no effect, so it is not checked.
    let effective: BTreeMap<_, _> = settings.iter().chain(&imports.settings).map(|it| (it.key(), it)).collect();
    for setting in effective.values() {
        keys::check(setting, &merged, version, renderer.problems);
    }
    rules::check(renderer, &effective, &merged, version);
    let address = effective.get(&SERVER_SOCKET[..]).or_else(|| effective.get(&["grpc", "address"][..]));
    let socket = address.and_then(|given| {
        let path = given.item.as_str().filter(|path| !path.is_empty())?;
        renderer.problems.check(&given.origin, path.parse())
    });
    let sandbox_image = get(&merged, &format.sandbox_image()).and_then(|image| full_image_name(image.as_str()?).ok());
    renderer.plan.pinned_images.extend(sandbox_image.clone());
    add_file(renderer, config, &settings, format);

    let runtimes = completion::runtimes(&merged, format);
    let specs = runtimes.filter_map(|(_, runtime)| runtime.get("base_runtime_spec")?.as_str()?.parse().ok());
    Runtime {
        socket: socket.unwrap_or(NodePath::fixed(DEFAULT_SOCKET)),
        ctr: binary.parent().unwrap_or(binary.clone()).join("ctr"),
        sandbox_image,
        has_own_cgroup_driver: completion::uses_systemd(&merged, format) == Some(!uses_systemd),
        read_at_start: imports.paths.into_iter().chain(specs).collect(),
        rewritten_imports: imports.rewritten,
    }
}

/// Merges `containerd.runtimes` and `containerd.config` over the defaults. Returns their settings, and the imports.
fn apply_settings(renderer: &mut Renderer<'_>, config: &mut Table, version: &Version) -> (Vec<Setting>, Imports) {
    let (containerd, format) = (&renderer.settings.containerd, ConfigFormat::of(version));
    let has_hosts_files = containerd.has_hosts_files();
    let mut settings = runtimes::settings(&containerd.runtimes, format, renderer.problems);
    if let Some(image) = &containerd.sandbox_image {
        settings.push(Setting::new(&format.sandbox_image(), image.as_str(), &image.origin));
    }
    // runc's type is only the default of `containerd.runtimes`, so TOML may replace it.
    let stated = settings.iter().filter(|setting| setting.item.as_str() != Some(RUNC));
    let set_by_other_keys: BTreeMap<_, _> = stated.map(|setting| (setting.key.clone(), setting.clone())).collect();
    let contradiction = |setting: &Setting| {
        let other = set_by_other_keys.get(&setting.key).filter(|other| other.item.as_str() != setting.item.as_str())?;
        Some(format!("`{}` gives {} another value", other.origin.key, setting.key.last()?))
    };

    let target = Target { version, defaults: config, has_hosts_files };
    for fragment in &containerd.config {
        let stated = parse(fragment, renderer.problems);
        let mut translated = match containerd.defaults {
            Some(_) => target.translate_by_keys(stated),
            None => target.translate(stated, renderer.problems),
        };
        if containerd.defaults.is_some() {
            translated.extend(target.empty_config_path(&translated, renderer.problems));
        }
        for setting in translated {
            match contradiction(&setting) {
                Some(cause) => renderer.problems.warn(&setting.origin, cause + ", so this is left out", "remove one"),
                None => settings.push(setting),
            }
        }
    }
    runtimes::replace_runc_v1(&mut settings, version, renderer.problems);
    *config = with_settings(std::mem::take(config), &settings);
    // In containerd 1.x an import replaces a plugin's whole table, so nothing is imported by default.
    let has_drop_ins = renderer.own_files().any(|file| file.path.beneath(DROP_IN_DIRECTORY).is_some());
    if version.line().0 >= 2 && (containerd.defaults.is_none() || has_drop_ins) {
        completion::import_drop_ins(config);
    }

    let target = Target { version, defaults: config, has_hosts_files };
    let imports = imports::read(renderer, &target);
    for setting in &imports.settings {
        if let Some(cause) = contradiction(setting) {
            renderer.problems.error(&setting.origin, cause + ", which this file would replace", "remove one");
        }
    }
    if !settings.iter().any(|setting| setting.key().ends_with(&["registry", "config_path"]))
        && let Some(empty_path) = target.empty_config_path(&imports.settings, renderer.problems)
    {
        set(config, &empty_path.key(), empty_path.item.clone());
    }
    (settings, imports)
}

fn add_file(renderer: &mut Renderer<'_>, config: Table, settings: &[Setting], format: ConfigFormat) {
    let text = format!("{BANNER}{}", DocumentMut::from(config));
    let mut with_logins = Template::default();
    with_logins.text(&text);
    registries::write_logins(&renderer.settings.containerd, settings, format, &mut with_logins, renderer.problems);
    let file = if settings.iter().any(Setting::is_login) { File::secret(text) } else { with_logins.into_file() };
    renderer.file(CONTAINERD_CONFIG, file.restarts(UnitName::fixed(CONTAINERD_UNIT)));
}

/// The sandbox image that a config.toml of any version names.
pub fn sandbox_image_in(text: &str) -> Option<String> {
    let config: DocumentMut = text.parse().ok()?;
    [ConfigFormat(3), ConfigFormat(2)]
        .iter()
        .find_map(|it| get(&config, &it.sandbox_image())?.as_str().map(str::to_owned))
}

fn defaults(renderer: &mut Renderer<'_>, format: ConfigFormat, version: &Version, runc: Option<&NodePath>) -> Table {
    let settings = renderer.settings;
    let inherited = renderer.facts.inherited.as_ref().and_then(|inherited| inherited.sandbox_image.clone());
    let inherited = inherited.map(|value| Located { value, origin: Origin::key(IMAGE_REPOSITORY) });
    let chosen = settings.containerd.sandbox_image.as_ref().or(inherited.as_ref());
    let sandbox_image = chosen.map_or(default_sandbox_image(renderer.facts), |image| {
        renderer.problems.check(&image.origin, full_image_name(image));
        image
    });
    let systemd_cgroup = settings.kubelet.uses_systemd_cgroups();

    let mut config = Table::new();
    set(&mut config, &["version"], format.0);
    if let Some(toml) = &settings.containerd.defaults {
        if !renderer.facts.can_lower_oom_score {
            set(&mut config, &["plugins", format.runtime(), "restrict_oom_score_adj"], true);
        }
        let stated = parse(&Located { value: toml.clone(), origin: Origin::default() }, renderer.problems);
        let stated = Target { version, defaults: &config, has_hosts_files: false }.translate_by_keys(stated);
        return with_settings(config, &stated);
    }
    set(&mut config, &format.sandbox_image(), sandbox_image);
    set(&mut config, &["plugins", format.images(), "registry", "config_path"], HOSTS_DIRECTORY);
    let mut runtime =
        |key: &[&str], value: Value| set(&mut config, &[&["plugins", format.runtime()], key].concat(), value);
    if !renderer.facts.can_lower_oom_score {
        runtime(&["restrict_oom_score_adj"], true.into());
    }
    // These are always written, because distributions build containerd with other defaults.
    if version.line() >= (2, 1) {
        runtime(&["cni", "bin_dirs"], Value::from_iter([CNI_BIN]));
    } else {
        runtime(&["cni", "bin_dir"], CNI_BIN.into());
    }
    runtime(&["cni", "conf_dir"], CNI_CONFIG.into());
    runtime(&["containerd", "default_runtime_name"], "runc".into());
    runtime(&["containerd", "runtimes", "runc", "runtime_type"], RUNC.into());
    runtime(&["containerd", "runtimes", "runc", "options", "SystemdCgroup"], systemd_cgroup.into());
    if renderer.os.read_only_usr
        && let Some(runc) = runc
    {
        runtime(&["containerd", "runtimes", "runc", "options", "BinaryName"], runc.as_str().into());
    }
    config
}
