//! Turns `containerd.runtimes` into settings of config.toml.

use nodeup_types::Problems;
use toml_edit::Item;

use super::format::ConfigFormat;
use super::fragment::Setting;
use super::shims::RUNC;
use crate::kubelet::is_dns_name;
use crate::settings::ContainerRuntime;

pub(super) fn settings(runtimes: &[ContainerRuntime], format: ConfigFormat, problems: &mut Problems) -> Vec<Setting> {
    let (mut settings, mut has_default) = (Vec::new(), false);
    for ContainerRuntime { name, kind, binary, config_file, is_default } in runtimes {
        let mut add = |key: &[&str], text: &str| {
            let key =
                ["plugins", format.runtime(), "containerd"].into_iter().chain(key.iter().copied()).map(str::to_owned);
            settings.push(Setting { key: key.collect(), item: Item::from(text), origin: name.origin.clone() });
        };
        let kind = kind.as_deref().unwrap_or(RUNC);
        add(&["runtimes", name, "runtime_type"], kind);
        let program: &[&str] = if kind == RUNC { &["options", "BinaryName"] } else { &["runtime_path"] };
        binary.iter().for_each(|path| add(&[&["runtimes", name], program].concat(), path.as_str()));
        if let Some(path) = config_file {
            add(&["runtimes", name, "options", "ConfigPath"], path.as_str());
            // gVisor's shim reads its file only with this.
            if kind == "io.containerd.runsc.v1" {
                add(&["runtimes", name, "options", "TypeUrl"], "io.containerd.runsc.v1.options");
            }
        }
        if *is_default {
            add(&["default_runtime_name"], name);
        }
        if !is_dns_name(name) || name.contains('.') {
            problems.error(&name.origin, "no RuntimeClass can have this handler", "use a-z, 0-9 and `-`");
        } else if config_file.is_some() && kind == RUNC {
            problems.error(&name.origin, "a runtime of runc's type reads no `configFile`", "give it a `type`");
        } else if *is_default && std::mem::replace(&mut has_default, true) {
            problems.error(&name.origin, "another runtime is already the default", "keep `default` on one");
        }
    }
    settings
}
