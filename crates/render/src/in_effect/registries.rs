//! Mirrors and logins, from hosts.toml files and from config.toml, in the shape of `registryMirrors` and `registries`.

use nodeup_plan::{Tree, api_host};
use nodeup_types::NodePath;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::key::{Key, Values};
use super::toml::to_json;

/// The keys of a host's table that `registryMirrors` has too.
const MIRROR_KEYS: [&str; 4] = ["capabilities", "dial_timeout", "override_path", "skip_verify"];

/// One registry's hosts.toml.
pub struct HostsFile {
    pub path: NodePath,
    pub values: Values,
    /// It says nothing but which mirrors there are, and whether the registry itself is asked after them.
    pub is_simple: bool,
}

/// The files beneath one directory of containerd's `config_path`.
pub(super) fn hosts_files(directory: &NodePath, tree: &dyn Tree) -> Vec<HostsFile> {
    let read = |path: NodePath| {
        let name = path.beneath(directory.as_str())?.strip_suffix("/hosts.toml").filter(|name| !name.contains('/'))?;
        let registry = if name == "_default" { "*" } else { name };
        let (values, is_simple) = read_hosts(registry, &tree.text(&path)?.parse().ok()?);
        Some(HostsFile { path, values, is_simple })
    };
    tree.descendants(directory).into_iter().filter_map(read).collect()
}

fn read_hosts(registry: &str, file: &DocumentMut) -> (Values, bool) {
    let tables = file.get("host").and_then(Item::as_table_like).into_iter().flat_map(|hosts| hosts.iter());
    let mut hosts: Vec<(&str, Value)> = tables.map(|(url, table)| (url, to_json(table))).collect();
    // The keys at the top are those of `server`, which is asked last.
    let own = format!("https://{}", api_host(registry));
    let server = file.get("server").and_then(Item::as_str).filter(|url| !url.is_empty()).unwrap_or(&own);
    let top = file.iter().filter(|(name, _)| !["host", "server"].contains(name));
    hosts.push((server, top.map(|(name, item)| (name, to_json(item))).collect()));

    let (mut values, mut mirrors, mut is_simple) = (Values::new(), Vec::new(), !registry.contains('_'));
    let mut asks_registry = false;
    for (url, table) in &hosts {
        let host = Host::parse(url, table["override_path"] == true);
        let is_own = host.is_registry(registry);
        let mut add = |key: &[&str], value: Value| {
            values.insert(key_of(if is_own { registry } else { host.address }, key), value);
        };
        if table["skip_verify"] == true || (is_own && host.scheme == "http") {
            add(&["insecure"], true.into());
        }
        ["ca", "client"].into_iter().filter(|key| !table[key].is_null()).for_each(|key| add(&[key], true.into()));
        for name in table["header"].as_object().into_iter().flatten().map(|(name, _)| name.to_ascii_lowercase()) {
            add(&["headers", &name], true.into());
        }
        let can = |what: &str| table["capabilities"].as_array().is_none_or(|list| list.contains(&what.into()));
        let mut keys = table.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        is_simple &= can("pull") && keys.all(|key| MIRROR_KEYS.contains(&key));
        is_simple &= if is_own { can("resolve") } else { !asks_registry };
        asks_registry |= is_own;
        mirrors.extend((!is_own).then(|| host.mirror(can("resolve"), &table["dial_timeout"])));
    }
    is_simple &= values.is_empty() && !mirrors.is_empty() && (asks_registry || registry != "*");
    values.extend((!asks_registry).then(|| (key_of(registry, &["fallback"]), false.into())));
    values.extend((!mirrors.is_empty()).then(|| (key_of_mirrors(registry), mirrors.into())));
    (values, is_simple)
}

/// Adds a key of config.toml's `registry` table. Returns false for one that has no key of its own in a config.
pub(super) fn add_inline(key: &[&str], value: &Value, values: &mut Values) -> bool {
    match *key {
        ["mirrors", registry, "endpoint"] => {
            let urls = value.as_array().into_iter().flatten().filter_map(Value::as_str);
            // Here a path is always the root of the API.
            let hosts = urls.map(|url| Host::parse(url, !Host::parse(url, true).root.is_empty()));
            let mirrors = hosts.filter(|host| !host.is_registry(registry)).map(|host| host.mirror(true, &Value::Null));
            let mirrors: Vec<Value> = mirrors.collect();
            values.extend((!mirrors.is_empty()).then(|| (key_of_mirrors(registry), mirrors.into())));
        }
        ["configs", host, "auth", "auth" | "password" | "username"]
        | ["auths", host, "auth" | "password" | "username"] => {
            values.insert(key_of(Host::parse(host, false).address, &["auth"]), true.into());
        }
        ["configs", host, "tls", "insecure_skip_verify"] => {
            values.extend((*value == true).then(|| (key_of(host, &["insecure"]), true.into())));
        }
        ["configs", host, "tls", "ca_file"] => _ = values.insert(key_of(host, &["ca"]), json!({"file": value})),
        ["configs", host, "tls", name @ ("cert_file" | "key_file")] => {
            let client = values.entry(key_of(host, &["client"])).or_insert(json!({}));
            client[name.trim_end_matches("_file")] = json!({"file": value});
        }
        _ => return false,
    }
    true
}

pub(super) fn key_of(host: &str, key: &[&str]) -> Key {
    let host = if host == api_host("docker.io") { "docker.io" } else { host };
    Key::new(&[&["containerd", "registries", host], key].concat())
}

pub(super) fn key_of_mirrors(registry: &str) -> Key {
    Key::new(&["containerd", "registryMirrors", if registry == "_default" { "*" } else { registry }])
}

struct Host<'a> {
    scheme: &'a str,
    /// With its port.
    address: &'a str,
    /// The path of the registry's API.
    root: String,
}

impl<'a> Host<'a> {
    fn parse(url: &'a str, overrides_path: bool) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
        // containerd ignores a login here.
        let rest = rest.rsplit('@').next().unwrap_or(rest);
        let (address, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let path = path.trim_end_matches('/');
        let root = if overrides_path || path.ends_with("/v2") { path.to_owned() } else { format!("{path}/v2") };
        Self { scheme, address, root }
    }

    fn is_registry(&self, registry: &str) -> bool {
        self.root == "/v2" && api_host(self.address) == api_host(registry)
    }

    /// An item of `registryMirrors`, in its shortest form.
    fn mirror(&self, resolves: bool, dial_timeout: &Value) -> Value {
        let Self { scheme, address, root } = self;
        let endpoint = format!("{scheme}://{address}{}", if root == "/v2" { "" } else { root });
        let options = [
            root.is_empty().then(|| ("overridePath", true.into())),
            (!resolves).then(|| ("capabilities", json!(["pull"]))),
            dial_timeout.is_string().then(|| ("dialTimeout", dial_timeout.clone())),
        ];
        if options.iter().all(Option::is_none) {
            return endpoint.into();
        }
        [("endpoint", endpoint.into())].into_iter().chain(options.into_iter().flatten()).collect::<Value>()
    }
}
