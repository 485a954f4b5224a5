//! What one host needs, be it a registry or a mirror: trust, a client certificate, headers and a login.
//!
//! hosts.toml has no key for a login, and a fixed `Authorization` header cannot get a token. So logins go in
//! config.toml, where containerd looks them up by the host that asks.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{File, HOSTS_DIRECTORY, Source, Template, api_host};
use nodeup_types::{Invalid, Mode, NodePath, Problems, Version, names_a_secret};

use super::endpoint::Endpoint;
use super::format::ConfigFormat;
use super::fragment::Setting;
use super::image::is_registry_host;
use crate::settings::{Containerd, Mirror, Registry};

pub(super) const WILDCARD: &str = "*";

impl Containerd {
    pub(super) fn has_hosts_files(&self) -> bool {
        !self.mirrors.is_empty() || !self.registries.is_empty()
    }

    /// Refuses a `config_path` that leaves out the config's hosts.toml files.
    pub(crate) fn check_config_path(&self, path: &str) -> Result<(), Invalid> {
        if self.has_hosts_files() && !path.split(':').any(|it| it.trim_end_matches('/') == HOSTS_DIRECTORY) {
            let cause = format!("containerd would not read the mirrors, which are in {HOSTS_DIRECTORY}");
            return Err(Invalid::new(cause, "remove `config_path`"));
        }
        Ok(())
    }

    /// A registry's own mirrors, or else those of `*`.
    pub(crate) fn mirrors_of(&self, registry: &str) -> &[Mirror] {
        let of = |name: &str| self.mirrors.get(name);
        of(registry).or(of(WILDCARD)).or(of("_default")).map_or(&[], |entry| &entry.mirrors)
    }

    /// Whether a pull goes on to the registry itself.
    pub(crate) fn falls_back(&self, registry: &str) -> bool {
        let of = |name: &str| self.registries.get(name)?.fallback.as_ref();
        of(registry).or(of(WILDCARD)).is_none_or(|fallback| fallback.value)
    }

    /// Whether a host that a pull from this registry may ask has a login.
    pub(crate) fn has_login_for(&self, registry: &str) -> bool {
        let mut hosts = self.mirrors_of(registry).iter().filter_map(Mirror::host).chain([registry.to_owned()]);
        hosts.any(|host| self.registries.get(&host).is_some_and(|registry| registry.login.is_some()))
    }
}

impl Mirror {
    /// Returns the host with its port, or None if the endpoint has an error.
    pub fn host(&self) -> Option<String> {
        Endpoint::parse(&self.endpoint).ok().map(|endpoint| endpoint.address)
    }

    pub fn is_on_the_node(&self) -> bool {
        Endpoint::parse(&self.endpoint).is_ok_and(|endpoint| endpoint.is_loopback)
    }
}

impl Registry {
    fn file(&self, name: &str) -> NodePath {
        NodePath::fixed(HOSTS_DIRECTORY).join(self.host.as_str()).join(name)
    }

    pub(super) fn add_certificates(&self, files: &mut Vec<(NodePath, File)>) {
        let file = |source: &Source, is_secret: bool| {
            let is_secret = is_secret || matches!(source, Source::Exec(_));
            let file = File::new(crate::trust::pem_content(source, is_secret));
            if is_secret { file.mode(Mode::PRIVATE) } else { file }
        };
        files.extend(self.ca.iter().map(|ca| (self.file("ca.crt"), file(ca, false))));
        if let Some((certificate, key)) = &self.client {
            // A file on the node may hold both the certificate and its key.
            let may_hold_key = !matches!(certificate, Source::Inline(_));
            files.push((self.file("client.cert"), file(certificate, may_hold_key)));
            files.push((self.file("client.key"), file(key, true)));
        }
    }

    /// Writes the keys of a host's table in hosts.toml, and then its headers. `prefix` is the table's name and a dot.
    pub(super) fn write(&self, prefix: &str, has_tls: bool, text: &mut Template) {
        if has_tls && self.ca.is_some() {
            text.text(&format!("ca = \"{}\"\n", self.file("ca.crt")));
        }
        if has_tls && self.client.is_some() {
            text.text(&format!("client = [[\"{}\", \"{}\"]]\n", self.file("client.cert"), self.file("client.key")));
        }
        if has_tls && self.is_insecure {
            text.text("skip_verify = true\n");
        }
        if !self.headers.is_empty() {
            text.text(&format!("\n[{prefix}header]\n"));
        }
        for (name, value) in &self.headers {
            text.text(&format!("\"{}\" = ", name.value));
            text.value(value, names_a_secret(name), &name.origin.key);
        }
    }
}

/// Appends the logins to config.toml.
pub(super) fn write_logins(
    containerd: &Containerd,
    fragment: &[Setting],
    format: ConfigFormat,
    text: &mut Template,
    problems: &mut Problems,
) {
    let mut hosts = BTreeSet::new();
    for registry in containerd.registries.values().filter(|registry| is_registry_host(&registry.host)) {
        let Some(login) = &registry.login else { continue };
        let host = api_host(&registry.host);
        if !hosts.insert(host) {
            problems.error(&login.origin, format!("{host} has two logins"), "keep that of docker.io");
        }
        text.text(&format!("\n[plugins.\"{}\".registry.configs.\"{host}\".auth]\nusername = ", format.images()));
        text.value(&login.username, false, &format!("{}.username", login.origin.key));
        text.text("password = ");
        text.value(&login.password, true, &format!("{}.password", login.origin.key));
    }
    if let Some(setting) = fragment.iter().find(|setting| setting.is_login() && !hosts.is_empty()) {
        let cause = "logins cannot be both here and in `containerd.registries`";
        problems.error(&setting.origin, cause, "move this one to `containerd.registries`");
    }
}

/// Reports settings that would have no effect, or not the intended one.
pub(super) fn check(containerd: &Containerd, version: &Version, problems: &mut Problems) {
    let mirrors = containerd.mirrors.values().flat_map(|entry| &entry.mirrors);
    let mut by_name = BTreeMap::<String, BTreeMap<String, Vec<Endpoint>>>::new();
    for endpoint in mirrors.filter_map(|mirror| Endpoint::parse(&mirror.endpoint).ok()) {
        let of_name = by_name.entry(name_of(&endpoint.address).to_ascii_lowercase()).or_default();
        of_name.entry(endpoint.address.clone()).or_default().push(endpoint);
    }
    for registry in containerd.registries.values() {
        let (host, origin) = (registry.host.as_str(), &registry.host.origin);
        let has_certificates = registry.ca.is_some() || registry.client.is_some();
        let has_secrets = registry.login.is_some() || !registry.headers.is_empty();
        if let Some(fallback) = registry.fallback.as_ref().filter(|fallback| !fallback.value)
            && containerd.mirrors_of(host).is_empty()
        {
            let remedy = format!("give {host:?} a mirror in `containerd.registryMirrors`");
            problems.error(&fallback.origin, "with no mirror and no fallback there is nowhere to pull from", remedy);
        }
        if host == WILDCARD && (has_certificates || has_secrets || registry.is_insecure) {
            let cause = "\"*\" takes only `fallback`, since the rest must not reach every host";
            problems.error(origin, cause, "put them under the host of the mirror or registry that needs them");
        }
        if registry.is_insecure && registry.ca.is_some() {
            problems.warn(origin, "with `insecure`, no certificate is checked against `ca`", "remove one of them");
        }
        if registry.is_insecure && version.line().0 < 2 && host.starts_with('[') {
            let cause = format!("containerd {version} cannot read an IPv6 address in hosts.toml");
            problems.error(origin, cause, "write a host name, or use containerd 2");
        }
        if version.line() >= (2, 4)
            && let Some(login) = &registry.login
        {
            let cause = format!("containerd {version} may no longer read logins from config.toml");
            problems.warn(&login.origin, cause, "try a pull, or use `kubelet.credentialProviders`");
        }

        let Some(alike) = by_name.get(&name_of(host).to_ascii_lowercase()) else { continue };
        let same = alike.get(host).map_or(&[][..], Vec::as_slice);
        if let Some(plain) = same.iter().find(|endpoint| !endpoint.has_tls()) {
            if has_certificates {
                problems.warn(origin, "this mirror is plain http, so it uses no certificate", "write https://");
            } else if registry.login.is_some() && !plain.is_loopback && !registry.is_insecure {
                let cause = "this mirror is plain http, so its login travels in the clear";
                problems.warn(origin, cause, "write https://, or accept that with `insecure: true`");
            }
        }
        if same.is_empty()
            && !containerd.mirrors.contains_key(host)
            && let Some(address) = alike.keys().find(|address| !containerd.registries.contains_key(*address))
        {
            let cause = format!("these settings do not apply to the mirror {address}, since a host includes its port");
            problems.warn(origin, cause, format!("if they are for that mirror, write {address}"));
        }
    }
}

fn name_of(address: &str) -> &str {
    match address.rsplit_once(':') {
        Some((name, _)) if !address.ends_with(']') => name,
        _ => address,
    }
}
