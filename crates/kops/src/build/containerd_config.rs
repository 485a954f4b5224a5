//! containerd's `config.toml`, and the files that it names.

use nodeup_plan::{CONTAINERD_CONFIG, File, HOSTS_DIRECTORY};
use nodeup_render::parts::{CONTAINERD_UNIT, ConfigFormat, RUNC, dotted, file_with_banner, set};
use nodeup_types::{Invalid, UnitName};
use serde_json::json;
use toml_edit::{DocumentMut, Table, Value, value};

use super::builder::Builder;

const CNI_TEMPLATE: &str = "/etc/containerd/config-cni.template";

#[derive(Default)]
struct Toml(Table);

impl Toml {
    fn set(&mut self, table: &[&str], key: &[&str], setting: impl Into<Value>) {
        set(&mut self.0, &[table, key].concat(), value(setting));
    }

    fn into_file(self) -> File {
        file_with_banner(DocumentMut::from(self.0).to_string().trim_start())
    }
}

pub(super) fn build(builder: &mut Builder<'_>, format: ConfigFormat) {
    let node = builder.node;
    let config = match &node.containerd.config_override {
        Some(text) => File::text(text.as_str()),
        None => generated(builder, format).into_file(),
    };
    builder.file(CONTAINERD_CONFIG, config.restarts(UnitName::fixed(CONTAINERD_UNIT)));
    if node.uses_kubenet {
        builder.file(CNI_TEMPLATE, cni_template(node.networking.is_ipv6()));
    }
    if builder.has_gvisor() {
        let (mut shim, platform) = (Toml::default(), node.gvisor.platform.as_str());
        shim.set(&["runsc_config"], &["platform"], if platform.is_empty() { "systrap" } else { platform });
        builder.file("/etc/containerd/runsc.toml", shim.into_file());
    }
}

fn generated(builder: &mut Builder<'_>, format: ConfigFormat) -> Toml {
    let (node, settings, mut config) = (builder.node, &builder.node.containerd, Toml::default());
    let (images, runtime) = (["plugins", format.images()], ["plugins", format.runtime()]);
    config.set(&[], &["version"], format.0);
    if let Some(image) = &settings.sandbox_image {
        config.set(&[], &format.sandbox_image(), image);
    }
    if !settings.mirrors.is_empty() {
        config.set(&images, &["registry", "config_path"], HOSTS_DIRECTORY);
    }
    if settings.uses_selinux {
        config.set(&runtime, &["enable_selinux"], true);
    }
    if node.uses_kubenet {
        config.set(&runtime, &["cni", "conf_template"], CNI_TEMPLATE);
    }
    runtimes(builder, format, &mut config);
    if let Some(nri) = settings.nri.as_ref().filter(|nri| nri.is_enabled != Some(false)) {
        let table = ["plugins", "io.containerd.nri.v1.nri"];
        config.set(&table, &["disable"], false);
        let timeouts = [
            ("plugin_registration_timeout", nri.registration_timeout),
            ("plugin_request_timeout", nri.request_timeout),
        ];
        for (key, timeout) in timeouts {
            timeout.inspect(|timeout| config.set(&table, &[key], timeout.to_string()));
        }
    }
    for (key, addition) in &settings.additions {
        let Some(key) = builder.problems.check(&addition.origin, split_key(key)) else { continue };
        let key: Vec<&str> = key.iter().map(String::as_str).collect();
        if let Some(place) = format.moved(&key) {
            let cause = format!("in config version {}, this is not the place of {}", format.0, dotted(&key));
            builder.problems.warn(&addition.origin, cause, format!("write {}", dotted(&place)));
        }
        set(&mut config.0, &key, addition.value.clone());
    }
    config
}

fn runtimes(builder: &Builder<'_>, format: ConfigFormat, config: &mut Toml) {
    let table = |name| ["plugins", format.runtime(), "containerd", "runtimes", name];
    config.set(&["plugins", format.runtime(), "containerd"], &["default_runtime_name"], "runc");
    for name in ["runc"].into_iter().chain(builder.has_gpu().then_some("nvidia")) {
        config.set(&table(name), &["runtime_type"], RUNC);
        config.set(&table(name), &["options", "SystemdCgroup"], builder.uses_systemd_cgroups());
    }
    if builder.has_gpu() {
        config.set(&table("nvidia"), &["privileged_without_host_devices"], false);
        config.set(&table("nvidia"), &["runtime_engine"], "");
        config.set(&table("nvidia"), &["runtime_root"], "");
        config.set(&table("nvidia"), &["options", "BinaryName"], "/usr/bin/nvidia-container-runtime");
    }
    if builder.has_gvisor() {
        config.set(&table("runsc"), &["runtime_type"], "io.containerd.runsc.v1");
    }
}

/// Splits a key of `configAdditions`, which kOps reads as a CSV record with the dot as its separator.
fn split_key(key: &str) -> Result<Vec<String>, Invalid> {
    let invalid = || Invalid::new("this is not a dotted key", "put double quotes around each name that has a dot");
    let (mut names, mut rest) = (Vec::new(), key);
    loop {
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (piece, after) = quoted.split_once('"').ok_or_else(invalid)?;
                name.extend([piece, if after.starts_with('"') { "\"" } else { "" }]);
                rest = after;
            }
        } else {
            let (bare, after) = rest.split_at(rest.find(['.', '"']).unwrap_or(rest.len()));
            name = bare.into();
            rest = after;
        }
        names.push(name);
        match rest.strip_prefix('.') {
            Some(next) if names.len() < 64 => rest = next,
            None if rest.is_empty() && !key.is_empty() => return Ok(names),
            _ => return Err(invalid()),
        }
    }
}

/// Returns the CNI config for kubenet. containerd fills in the node's pod range.
fn cni_template(is_ipv6: bool) -> File {
    let routes: Vec<_> =
        ["0.0.0.0/0"].into_iter().chain(is_ipv6.then_some("::/0")).map(|to| json!({"dst": to})).collect();
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": "{{.PodCIDR}}"}]], "routes": routes});
    let plugins = json!([{"type": "ptp", "ipam": ipam}, {"type": "portmap", "capabilities": {"portMappings": true}}]);
    File::text(format!("{:#}\n", json!({"cniVersion": "1.0.0", "name": "k8s-pod-network", "plugins": plugins})))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_split_at_the_dots_outside_quotes() {
        assert_eq!(split_key(r#"plugins."io.a.b".c"#).unwrap(), ["plugins", "io.a.b", "c"]);
        assert_eq!(split_key(r#""a""b""#).unwrap(), [r#"a"b"#]);
        for key in ["", r#"a"b"#, r#""a"#, r#""a"b"#, &"a.".repeat(100)] {
            assert!(split_key(key).is_err(), "{key}");
        }
    }
}
