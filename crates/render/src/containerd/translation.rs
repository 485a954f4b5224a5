//! Converts TOML that was written for another containerd to the keys of the one that will read it.

use nodeup_types::{Problems, Version};
use toml_edit::{Table, Value};

use super::format::{ConfigFormat, is_socket_key};
use super::fragment::{Setting, get};
use super::keys;

pub(super) struct Target<'a> {
    pub(super) version: &'a Version,
    /// What the fragments are merged over.
    pub(super) defaults: &'a Table,
    pub(super) has_hosts_files: bool,
}

impl Target<'_> {
    pub(super) fn translate(&self, mut fragment: Vec<Setting>, problems: &mut Problems) -> Vec<Setting> {
        let stated = fragment.iter().position(|setting| setting.key == ["version"]).map(|at| fragment.remove(at));
        let Some(stated) = stated else {
            // Config version 4 has the servers' keys under `plugins`, but their older places work with every containerd.
            self.move_keys(&mut fragment, self.format(), |key| key[0] != "plugins" && is_socket_key(key));
            return fragment;
        };
        match stated.item.as_integer() {
            Some(own @ 2..=4) => self.convert(&mut fragment, ConfigFormat(own)),
            _ => problems.error(&stated.origin, "nodeup reads config versions 2, 3 and 4", "write one of those"),
        }
        let without_hosts_files = self.empty_config_path(&fragment, problems);
        fragment.extend(without_hosts_files);
        fragment
    }

    /// For a dialect with defaults of its own, in which the keys alone tell the version, and an empty value counts.
    pub(super) fn translate_by_keys(&self, mut fragment: Vec<Setting>) -> Vec<Setting> {
        fragment.retain(|setting| setting.key != ["version"]);
        self.move_keys(&mut fragment, self.format(), |_| true);
        fragment.iter_mut().for_each(|setting| self.convert_special_case(setting));
        fragment
    }

    /// Converts the settings of a file of config version `own`.
    pub(super) fn convert(&self, settings: &mut Vec<Setting>, own: ConfigFormat) {
        self.move_keys(settings, own, |_| true);
        settings.iter_mut().for_each(|setting| self.convert_special_case(setting));
        settings.retain(|setting| !self.is_unset(setting));
    }

    fn format(&self) -> ConfigFormat {
        ConfigFormat::of(self.version)
    }

    /// If two settings end up at one key, the one that was correct for the fragment's `own` version wins.
    fn move_keys(&self, fragment: &mut [Setting], own: ConfigFormat, is_movable: impl Fn(&[&str]) -> bool) {
        fragment.sort_by_cached_key(|setting| own.moved(&setting.key()).is_none());
        for setting in fragment {
            let key = setting.key();
            if is_movable(&key)
                && let Some(place) = new_key(&key, self.version)
            {
                *setting = Setting::new(&place, setting.item.clone(), &setting.origin);
            }
        }
    }

    /// Converts the settings that changed in more than their table.
    fn convert_special_case(&self, setting: &mut Setting) {
        let only_item = setting.item.as_array().filter(|list| list.len() == 1).and_then(|list| list.get(0));
        let origin = &setting.origin;
        *setting = match (&setting.key()[..], only_item) {
            (["plugins", _, "cni", "bin_dirs"], Some(directory)) if self.version.line() < (2, 1) => {
                Setting::new(&["plugins", self.format().runtime(), "cni", "bin_dir"], directory.clone(), origin)
            }
            (key @ ["plugins", "io.containerd.runtime.v2.task", "sched_core"], _)
                if setting.item.as_bool() == Some(true) && !keys::exists(key, self.version) =>
            {
                let key = ["plugins", "io.containerd.shim.v1.manager", "env"];
                Setting::new(&key, Value::from_iter(["SCHED_CORE=1"]), origin)
            }
            // containerd's manual shows these in the plugin, which does not read them.
            (["plugins", "io.containerd.server.v1.debug", name @ ("level" | "format" | "log_trace_id")], _) => {
                Setting::new(&["debug", name], setting.item.clone(), origin)
            }
            _ => return,
        };
    }

    /// `containerd config default` prints every key, set or not. One that is not set must neither undo a default of
    /// ours nor draw a warning for being unknown to this containerd.
    fn is_unset(&self, setting: &Setting) -> bool {
        let (key, item) = (&setting.key()[..], &setting.item);
        let is_zero = item.as_bool() == Some(false)
            || item.as_integer() == Some(0)
            || item.as_array().is_some_and(|list| list.is_empty());
        match item.as_str() {
            Some("") => {
                let is_option = matches!(key, ["plugins", _, "containerd", "runtimes", _, "options", ..]);
                is_option || is_socket_key(key) || get(self.defaults, key).is_some() || !keys::exists(key, self.version)
            }
            _ => item.is_table() || (is_zero && !keys::exists(key, self.version)),
        }
    }

    /// containerd refuses the deprecated registry settings together with a `config_path`. If the fragment has them,
    /// this returns the setting that empties our default path.
    pub(super) fn empty_config_path(&self, fragment: &[Setting], problems: &mut Problems) -> Option<Setting> {
        let key = vec!["plugins", self.format().images(), "registry", "config_path"];
        let inline = fragment.iter().find(|setting| match setting.key()[..] {
            ["plugins", _, "registry", "mirrors", _, ..] => true,
            ["plugins", _, "registry", "configs", _, "tls", ..] => self.format().0 == 2,
            _ => false,
        })?;
        if self.has_hosts_files || fragment.iter().any(|setting| setting.key() == key) {
            return None;
        }
        let cause = "this is deprecated, and with it containerd reads no hosts.toml file";
        problems.warn(&inline.origin, cause, "move it to `containerd.registryMirrors` or `containerd.registries`");
        Some(Setting::new(&key, "", &inline.origin))
    }
}

/// Returns the key that this containerd reads in place of one that belongs to another config version or plugin.
pub(super) fn new_key<'a>(key: &[&'a str], version: &Version) -> Option<Vec<&'a str>> {
    let format = ConfigFormat::of(version);
    format.moved(key).or_else(|| format.renamed(key)).filter(|place| keys::exists(place, version))
}
