//! Finds settings of the right type that still stop containerd or its CRI plugin, or that turn the mirrors off.

use std::collections::BTreeMap;

use nodeup_types::{Invalid, Origin, Problems, Severity, Version};
use toml_edit::{Item, Table};

use super::format::{CRI_PLUGINS, ConfigFormat};
use super::fragment::{Setting, get};
use super::keys::is_plugin_uri;
use super::paths::DROP_IN_DIRECTORY;
use super::runtimes::{LINUX_V1, RUNC, RUNC_V1};
use crate::component::Component;
use crate::renderer::Renderer;
use crate::schema::suggest;
use crate::settings::Containerd;

const LOG_LEVELS: [&str; 8] = ["trace", "debug", "info", "warn", "warning", "error", "fatal", "panic"];
const SNAPSHOTTERS: [&str; 8] = ["overlayfs", "native", "btrfs", "zfs", "devmapper", "blockfile", "erofs", "aufs"];

pub(super) fn check(
    renderer: &mut Renderer<'_>,
    settings: &BTreeMap<Vec<&str>, &Setting>,
    config: &Table,
    version: &Version,
) {
    let (node, format) = (renderer.settings, ConfigFormat::of(version));
    let imports = settings.get(&["imports"][..]).and_then(|setting| setting.item.as_array());
    let has_imports = imports.is_some_and(|list| !list.is_empty())
        || node.files.iter().any(|file| file.path.beneath(DROP_IN_DIRECTORY).is_some());
    let containerd = &node.containerd;
    let has_only_runc_v2 = Component::Containerd.is_installed(node, renderer.facts)
        && !renderer.own_files().any(|file| file.path.name().starts_with("containerd-shim") || file.path.name() == "*");
    let mut rules =
        Rules { config, format, version, has_imports, has_only_runc_v2, containerd, problems: renderer.problems };
    let mut runtimes = BTreeMap::new();
    // A key in the wrong plugin has no effect, and has already been reported.
    for (key, setting) in settings.iter().filter(|(key, _)| format.moved(key).is_none()) {
        match key[..] {
            ["plugins", plugin, ref rest @ ..] if CRI_PLUGINS.contains(&plugin) => {
                if let ["containerd", "runtimes", name, ..] = *rest {
                    runtimes.entry(name).or_insert(&setting.origin);
                }
                rules.registry(rest, setting);
                rules.runtime(rest, setting);
            }
            _ => rules.daemon(key, setting),
        }
    }
    runtimes.iter().for_each(|(name, origin)| rules.runtime_type(name, origin));

    // From containerd 2 and kubelet 1.31 on, the kubelet asks containerd for the driver, so the two cannot differ.
    if version.line().0 < 2 || renderer.release < (1, 31) {
        let name = rules.default_runtime();
        let option = format.cgroup_option(name);
        let origin = settings.get(&option[..]).map(|setting| &setting.origin).or(runtimes.get(name).copied());
        let wanted = node.kubelet.uses_systemd_cgroups();
        let differs = rules.text(&["containerd", "runtimes", name, "runtime_type"]) == RUNC
            && get(config, &option).map_or(Some(false), Item::as_bool) == Some(!wanted);
        if differs && let Some(origin) = origin {
            let cause =
                format!("the runtime {name} and the kubelet use different cgroup drivers, so pods may not last");
            rules.problems.warn(origin, cause, format!("set `SystemdCgroup = {wanted}` in its `options`"));
        }
    }
}

struct Rules<'a> {
    /// The config merged with our defaults and with its imports.
    config: &'a Table,
    format: ConfigFormat,
    version: &'a Version,
    /// The config has imports, which may supply what seems to be missing.
    has_imports: bool,
    /// nodeup installs containerd, with no shim but that of `RUNC`, and the config adds none.
    has_only_runc_v2: bool,
    containerd: &'a Containerd,
    problems: &'a mut Problems,
}

impl<'a> Rules<'a> {
    /// A key of the plugin that holds the runtimes.
    fn get(&self, key: &[&str]) -> Option<&'a Item> {
        get(self.config, &[&["plugins", self.format.runtime()], key].concat())
    }

    fn text(&self, key: &[&str]) -> &'a str {
        self.get(key).and_then(Item::as_str).unwrap_or_default()
    }

    fn default_runtime(&self) -> &'a str {
        self.text(&["containerd", "default_runtime_name"])
    }

    fn has_bin_dirs(&self) -> bool {
        let directories = self.get(&["cni", "bin_dirs"]).and_then(Item::as_array);
        self.version.line() >= (2, 1) && directories.is_some_and(|list| !list.is_empty())
    }

    fn has_snapshotter(&self, name: &str) -> bool {
        let is_removed = name == "aufs" && self.version.line().0 >= 2;
        (SNAPSHOTTERS.contains(&name) && !is_removed) || get(self.config, &["proxy_plugins", name]).is_some()
    }

    fn missing(&mut self, origin: &Origin, cause: String, remedy: String) {
        let severity = if self.has_imports { Severity::Warning } else { Severity::Error };
        self.problems.add(severity, origin, Invalid { cause, remedy });
    }

    fn daemon(&mut self, key: &[&str], Setting { item, origin, .. }: &Setting) {
        match (key, item.as_str()) {
            ([list @ ("disabled_plugins" | "required_plugins")], _) => {
                let is_old = self.version.line().0 < 2;
                for name in item.as_array().into_iter().flatten().filter_map(|name| name.as_str()) {
                    let is_cri = name == "cri" || name == CRI_PLUGINS[0] || (!is_old && CRI_PLUGINS.contains(&name));
                    if is_cri && *list == "disabled_plugins" {
                        self.problems.error(origin, format!("the kubelet needs the plugin {name}"), "remove it");
                    } else if !name.contains('.') || (is_old && !is_plugin_uri(name)) {
                        let remedy = "write its whole name, such as io.containerd.snapshotter.v1.zfs";
                        self.problems.error(origin, format!("containerd refuses the short name {name:?}"), remedy);
                    }
                }
            }
            (["debug", "level"], Some(level)) if !level.is_empty() && !LOG_LEVELS.contains(&&*level.to_lowercase()) => {
                let remedy = suggest(level, LOG_LEVELS, "write trace, debug, info, warn or error");
                self.problems.error(origin, "containerd does not know this level", remedy);
            }
            _ => {}
        }
    }

    fn registry(&mut self, key: &[&str], Setting { item, origin, .. }: &Setting) {
        let path = get(self.config, &["plugins", self.format.images(), "registry", "config_path"]);
        let path = path.and_then(Item::as_str).unwrap_or_default();
        // containerd 2.2.0 alone fills in an empty `config_path` even when `mirrors` is set.
        let reads_hosts = !path.is_empty() || *self.version == Version::new(2, 2, 0);
        match key {
            ["registry", "mirrors", _, ..] if reads_hosts => self.problems.error(
                origin,
                "`registry.mirrors` stops the CRI plugin from loading when hosts.toml files are in use",
                "move the endpoints to `containerd.registryMirrors`",
            ),
            ["registry", "configs", _, "tls", ..] if reads_hosts && self.version.line().0 < 2 => self.problems.error(
                origin,
                "`registry.configs.*.tls` cannot be used together with hosts.toml files",
                "move it to `containerd.registries`",
            ),
            ["registry", "config_path"] if item.is_str() => {
                if let Err(invalid) = self.containerd.check_config_path(path) {
                    self.problems.add(Severity::Error, origin, invalid);
                }
            }
            _ => {}
        }
    }

    fn runtime(&mut self, key: &[&str], Setting { item, origin, .. }: &Setting) {
        let (text, is_true) = (item.as_str().unwrap_or_default(), item.as_bool() == Some(true));
        let runtimes = self.get(&["containerd", "runtimes"]).and_then(Item::as_table);
        let lacks_old_runtime =
            |name| self.format.0 == 2 && self.text(&["containerd", "runtimes", name, "runtime_type"]) != LINUX_V1;
        let only_for_old = format!("this stops the CRI plugin, unless the runtime's type is {LINUX_V1}");
        match *key {
            ["containerd", "default_runtime_name"]
                if item.is_str() && !runtimes.is_some_and(|runtimes| runtimes.contains_key(text)) =>
            {
                let names = runtimes.into_iter().flatten().map(|(name, _)| name);
                let remedy = suggest(text, names, "add it to `containerd.runtimes`, with its `type` or `binary`");
                self.missing(origin, format!("there is no runtime {text:?}, so the CRI plugin would not load"), remedy);
            }
            ["systemd_cgroup"] if is_true && lacks_old_runtime(self.default_runtime()) => {
                self.problems.error(origin, only_for_old, "remove it; `SystemdCgroup` follows the kubelet's driver");
            }
            ["containerd", "no_pivot"] if is_true && lacks_old_runtime(self.default_runtime()) => {
                self.problems.error(origin, only_for_old, "set `NoPivotRoot` in the runtime's `options`");
            }
            ["containerd", "runtimes", name, "runtime_engine" | "runtime_root"]
                if !text.is_empty() && lacks_old_runtime(name) =>
            {
                self.problems.error(origin, only_for_old, "set `BinaryName` or `Root` in the runtime's `options`");
            }
            ["containerd", "runtimes", name, "privileged_without_host_devices_all_devices_allowed"] if is_true => {
                let needed = "privileged_without_host_devices";
                let is_set = self.get(&["containerd", "runtimes", name, needed]).and_then(Item::as_bool) == Some(true);
                if !is_set && self.version.line() >= (1, 7) {
                    let cause = format!("without `{needed}` this stops the CRI plugin");
                    self.missing(origin, cause, "set both to true".into());
                }
            }
            ["cni", "bin_dir"] if !text.is_empty() && self.has_bin_dirs() => {
                let cause = "`bin_dir` together with `bin_dirs` stops the CRI plugin";
                self.problems.error(origin, cause, "list every directory in `bin_dirs`, and set `bin_dir = \"\"`");
            }
            // This is only a warning, since a vendor's build may have more snapshotters.
            ["snapshotter"] | ["containerd", "snapshotter"] if !text.is_empty() && !self.has_snapshotter(text) => {
                let cause = format!("{text:?} is not a known snapshotter; the CRI plugin does not load without it");
                self.problems.warn(
                    origin,
                    cause,
                    suggest(text, SNAPSHOTTERS.into_iter().filter(|name| *name != text), "add it to `proxy_plugins`"),
                );
            }
            _ => {}
        }
    }

    /// containerd starts with a runtime that has no shim, but no pod starts with that runtime.
    fn runtime_type(&mut self, name: &str, origin: &Origin) {
        let is_set =
            |key| self.get(&["containerd", "runtimes", name, key]).is_some_and(|item| item.as_str() != Some(""));
        let shim = self.text(&["containerd", "runtimes", name, "runtime_type"]);
        let is_old_shim = [RUNC_V1, LINUX_V1].contains(&shim);
        if is_set("runtime_path") {
            return;
        }
        if !is_set("runtime_type") {
            let cause = format!("the runtime {name:?} has no `runtime_type`, so no pod can start with it");
            let remedy = format!("add one, such as \"{RUNC}\"");
            if name == self.default_runtime() {
                self.missing(origin, cause, remedy);
            } else {
                self.problems.warn(origin, cause, remedy);
            }
        } else if is_old_shim && (self.version.line().0 >= 2 || self.has_only_runc_v2) {
            let is_removed = self.version.line().0 >= 2;
            let lack = if is_removed { "containerd 2 no longer has" } else { "nodeup does not install" };
            let cause = format!("{lack} the shim {shim}, so no pod can start with the runtime {name:?}");
            let severity =
                if is_removed && name == self.default_runtime() { Severity::Error } else { Severity::Warning };
            self.problems.add(severity, origin, Invalid::new(cause, format!("write {RUNC} as its `runtime_type`")));
        }
    }
}
