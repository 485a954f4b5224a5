//! `certs.d/<registry>/hosts.toml`. containerd reads these at each pull, so they restart nothing.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{File, HOSTS_DIRECTORY, Template, api_host};
use nodeup_types::{Located, NodePath, Problems, Severity, Version, redact_url};
use toml_edit::Key;

use super::endpoint::{Endpoint, REPEAT_RULE, Refusal, remedy};
use super::image::is_registry_host;
use super::registries::WILDCARD;
use crate::renderer::BANNER;
use crate::settings::{Containerd, Mirror, Registry, RegistryMirrors};

const DEFAULT_DIRECTORY: &str = "_default";

/// A mirror that has no error, with its parsed endpoint.
type ValidMirror<'a> = (&'a Mirror, Endpoint);

/// Returns a file for each registry. An endpoint that has an error is left out.
pub fn mirror_files(
    mirrors: Vec<RegistryMirrors>,
    registries: Vec<Registry>,
    version: &Version,
    problems: &mut Problems,
) -> Vec<(NodePath, File)> {
    let mirrors = mirrors.into_iter().map(|entry| (entry.registry.value.clone(), entry)).collect();
    let registries = registries.into_iter().map(|registry| (registry.host.value.clone(), registry)).collect();
    files(&Containerd { mirrors, registries, ..Containerd::default() }, version, false, problems)
}

/// `has_override_key` says whether the config's dialect has `overridePath`, so that a remedy may name it.
pub(super) fn files(
    containerd: &Containerd,
    version: &Version,
    has_override_key: bool,
    problems: &mut Problems,
) -> Vec<(NodePath, File)> {
    let (mut files, mut directories) = (Vec::new(), BTreeMap::<&str, Vec<ValidMirror<'_>>>::new());
    for entry in containerd.mirrors.values() {
        let mut seen = BTreeSet::new();
        let valid = entry.mirrors.iter().filter_map(|mirror| {
            Some((mirror, check_endpoint(&entry.registry, mirror, version, has_override_key, &mut seen, problems)?))
        });
        let valid = valid.collect();
        let Some(directory) = directory(&entry.registry, problems) else { continue };
        if directories.insert(directory, valid).is_some() {
            problems.error(&entry.registry.origin, "`*` and `_default` mean the same", "keep one of them");
        }
    }
    // A registry's own directory hides `_default`, so it has to repeat the mirrors of `_default`.
    let inherited = directories.get(DEFAULT_DIRECTORY).cloned().unwrap_or_default();
    for registry in containerd.registries.values().filter(|registry| *registry.host != WILDCARD) {
        match directory(&registry.host, problems) {
            Some(DEFAULT_DIRECTORY) => problems.error(&registry.host.origin, "this is no host", "write \"*\""),
            Some(directory) => {
                directories.entry(directory).or_insert_with(|| inherited.clone());
                registry.add_certificates(&mut files);
            }
            None => {}
        }
    }
    for (directory, mirrors) in directories {
        let path = NodePath::fixed(HOSTS_DIRECTORY).join(directory).join("hosts.toml");
        files.push((path, hosts_toml(containerd, directory, &mirrors).into_file()));
    }
    files
}

fn directory<'a>(registry: &'a Located<String>, problems: &mut Problems) -> Option<&'a str> {
    let (registry, origin) = (registry.as_str(), &registry.origin);
    if matches!(registry, "*" | DEFAULT_DIRECTORY) {
        return Some(DEFAULT_DIRECTORY);
    }
    if !is_registry_host(registry) {
        let remedy = if registry.contains('*') {
            "containerd has no wildcards: list each registry, or use \"*\" alone for all others"
        } else {
            "write the host as image names have it, such as docker.io or registry.example.com:5000"
        };
        problems.error(origin, format!("{:?} is not the host of a registry", redact_url(registry)), remedy);
        return None;
    }
    if matches!(registry, "registry-1.docker.io" | "index.docker.io") {
        problems.warn(origin, "containerd looks up Docker Hub's images under docker.io", "write docker.io");
    }
    Some(registry)
}

/// containerd tries the `[host]` tables in order, and then `server`, which defaults to the registry itself. So the only
/// way to keep it from falling back to the registry is to make the last mirror the `server`.
fn hosts_toml(containerd: &Containerd, registry: &str, mirrors: &[ValidMirror<'_>]) -> Template {
    let mut text = Template::default();
    let write = |(mirror, endpoint): &ValidMirror<'_>, prefix: &str, text: &mut Template| {
        text.text(&format!("capabilities = [\"pull\"{}]\n", if mirror.only_pulls { "" } else { ", \"resolve\"" }));
        mirror.dial_timeout.inspect(|timeout| text.text(&format!("dial_timeout = \"{timeout}\"\n")));
        text.text(if mirror.override_path.unwrap_or(endpoint.path.is_some()) { "override_path = true\n" } else { "" });
        if let Some(settings) = containerd.registries.get(&endpoint.address) {
            settings.write(prefix, endpoint.has_tls(), text);
        }
    };
    text.text(BANNER);
    let (mut tables, mut unchecked) = (mirrors, None);
    match (mirrors.split_last(), containerd.registries.get(registry)) {
        (Some((last @ (_, endpoint), others)), _) if !containerd.falls_back(registry) => {
            text.text(&format!("\n# Tried last, in place of the registry.\nserver = {}\n", quoted(&endpoint.key)));
            write(last, "", &mut text);
            tables = others;
        }
        // Only newer releases of containerd fall back from https to http by themselves.
        (_, Some(own)) if own.is_insecure => {
            text.text(&format!("\nserver = \"http://{}\"\n", api_host(registry)));
            own.write("", false, &mut text);
            unchecked = Some((format!("https://{}", api_host(registry)), own));
        }
        (_, Some(own)) => own.write("", true, &mut text),
        (_, None) => {}
    }
    for mirror @ (_, endpoint) in tables {
        let table = format!("host.{}", quoted(&endpoint.key));
        text.text(&format!("\n[{table}]\n"));
        write(mirror, &format!("{table}."), &mut text);
    }
    match unchecked.filter(|(url, _)| !tables.iter().any(|(_, endpoint)| endpoint.key == *url)) {
        Some((url, own)) => {
            text.text(&format!("\n[host.\"{url}\"]\n"));
            own.write(&format!("host.\"{url}\"."), true, &mut text);
        }
        None if mirrors.is_empty() => {
            text.text("# No mirrors. This file keeps those of _default from applying.\n[host]\n");
        }
        // containerd 1.6 discards a file that lacks the table.
        None if tables.is_empty() => text.text("\n[host]\n"),
        None => {}
    }
    text
}

fn quoted(key: &str) -> String {
    let written = Key::new(key).display_repr().into_owned();
    if written.starts_with(['"', '\'']) { written } else { format!("\"{written}\"") }
}

fn check_endpoint(
    registry: &str,
    mirror: &Mirror,
    version: &Version,
    has_override_key: bool,
    seen: &mut BTreeSet<String>,
    problems: &mut Problems,
) -> Option<Endpoint> {
    let (text, origin) = (mirror.endpoint.as_str(), &mirror.endpoint.origin);
    let subject = format!("the mirror {:?} of {}", redact_url(text), redact_url(registry));
    let endpoint = match Endpoint::parse(text) {
        Ok(endpoint) if seen.insert(endpoint.key.clone()) => endpoint,
        Ok(endpoint) => {
            let cause = format!("{subject} breaks {REPEAT_RULE}; a repeat makes containerd discard them all");
            problems.error(origin, cause, format!("write `{}` once", redact_url(&endpoint.key)));
            return None;
        }
        Err(Refusal { rule, cause }) => {
            problems.error(origin, format!("{subject} breaks {rule}; {cause}"), remedy(text, rule));
            return None;
        }
    };
    // The TOML parser of containerd 1.x ends a table's name at the first `]`, even between quotes.
    if version.line().0 < 2 && endpoint.key.contains(['[', ']']) {
        let what = if endpoint.is_ipv6 { "an IPv6 address" } else { "brackets" };
        let cause = format!("{subject} has {what}, which containerd {version} cannot read in hosts.toml");
        problems.error(origin, cause, "write a host name, or use containerd 2");
        return None;
    }
    for warning in &endpoint.warnings {
        problems.add(Severity::Warning, origin, warning.clone());
    }
    let otherwise = if has_override_key { "; if not, add `overridePath: true`" } else { "" };
    match (&endpoint.path, mirror.override_path) {
        (Some(path), None) if !path.split('/').any(|name| name == "v2") => problems.warn(
            origin,
            format!("the path of {subject} has no /v2, and is used as the root of the registry's API"),
            format!("if the API is at {path}/v2, write that{otherwise}"),
        ),
        (None, Some(true)) => {
            problems.warn(origin, format!("{subject} has no path, so its requests lose /v2"), "remove `overridePath`");
        }
        _ => {}
    }
    if mirror.dial_timeout.is_some() && version.line() < (2, 1) {
        problems.warn(origin, "containerd ignores `dialTimeout` before 2.1", "remove it, or upgrade");
    }
    Some(endpoint)
}
