//! The files that the kubelet's settings name have to be there, and to hold what it expects.

use std::collections::BTreeMap;

use nodeup_plan::{Content, walk};
use nodeup_types::{NodePath, Origin, Problems};

use super::flag_fields::FlagFields;
use super::paths::{CA, CONFIG};
use super::providers::{CONFIG_FLAG, DIRECTORY_FLAG};
use super::version::release;
use super::{drop_ins, fields};
use crate::containerd::Runtime;
use crate::os::is_within;
use crate::renderer::Renderer;
use crate::settings::{Fields, Kubelet, Settings};

const EXITS: &str = "the kubelet exits";
const NO_PODS: &str = "no pod starts";

/// Each field, what happens if its file is missing, and words that the file must contain.
const FIELDS: [(&str, &str, &str); 4] = [
    ("authentication/x509/clientCAFile", EXITS, "BEGIN CERTIFICATE"),
    ("tlsCertFile", EXITS, "BEGIN CERTIFICATE"),
    ("tlsPrivateKeyFile", EXITS, "PRIVATE KEY"),
    ("resolvConf", NO_PODS, ""),
];
const SOCKETS: [&str; 2] = ["containerRuntimeEndpoint", "imageServiceEndpoint"];
/// nodeup or the OS supplies these files, so they are not checked.
const ALWAYS_PRESENT: [&str; 4] = [CA, "/dev/null", "/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

struct Named {
    path: NodePath,
    origin: Origin,
    without_it: &'static str,
    marker: &'static str,
}

fn named_by(kubelet: &Kubelet, config: &Fields, flags: &FlagFields) -> Vec<Named> {
    let mut named = Vec::new();
    let is_serving = fields::at(config, "enableServer").and_then(|field| field.boolean()) != Some(false);
    for (name, without_it, marker) in FIELDS.into_iter().filter(|(name, ..)| is_serving || !name.starts_with("tls")) {
        let Some(field) = fields::at(config, name) else { continue };
        // A relative path starts at the config's directory, and in a flag at the working directory.
        let start = if flags.sets(name) { Some(NodePath::fixed("/")) } else { NodePath::fixed(CONFIG).parent() };
        let path = field.text().zip(start).and_then(|(text, start)| absolute(text, &start));
        named.extend(path.map(|path| Named { path, origin: field.origin.clone(), without_it, marker }));
    }
    // With `credentialProviders`, each program has a check of its own.
    let pair = [CONFIG_FLAG, DIRECTORY_FLAG];
    if kubelet.credential_providers.is_empty()
        && pair.iter().all(|name| kubelet.flag(name).is_some_and(|it| !it.is_empty()))
    {
        for pair in pair.into_iter().filter_map(|name| kubelet.find_flag(name)) {
            let path = absolute(&pair.1, &NodePath::fixed("/"));
            named.extend(path.map(|path| Named { path, origin: pair.origin.clone(), without_it: EXITS, marker: "" }));
        }
    }
    named.retain(|named| !ALWAYS_PRESENT.contains(&named.path.as_str()));
    named
}

fn absolute(text: &str, start: &NodePath) -> Option<NodePath> {
    let whole = if text.starts_with('/') { text.to_owned() } else { format!("{start}/{text}") };
    if text.is_empty() { None } else { whole.parse().ok() }
}

pub(super) fn check(renderer: &mut Renderer<'_>, runtime: &Runtime, config: &Fields, flags: &FlagFields) {
    let settings = renderer.settings;
    let own: Vec<_> = renderer.own_files().collect();
    for Named { path, origin, without_it, marker } in named_by(&settings.kubelet, config, flags) {
        if let Some(entry) = own.iter().find(|entry| entry.path == path) {
            if matches!(&entry.file.content, Content::Text(text) if !text.contains(marker)) {
                let cause = format!("{path} has no `{marker}` line, so {without_it}");
                renderer.problems.error(&origin, cause, "give its entry of `files` PEM text");
            }
            continue;
        }
        let mut written = own.iter().map(|entry| &entry.path).chain(renderer.plan.files.keys());
        let mut archives = own.iter().filter_map(|entry| entry.unpacked_into());
        let is_written = written.any(|file| is_within(file.as_str(), path.as_str()))
            || archives.any(|tree| is_within(path.as_str(), tree.as_str()))
            || settings.a_hook_mentions(path.name());
        // This is only a warning, since a package or another unit may still write the file.
        let cause = match renderer.facts.looked_up.get(&path) {
            _ if is_written => continue,
            Some(true) => continue,
            Some(false) => format!("neither this machine nor the config has {path}, and {without_it} without it"),
            None => format!("the config does not write {path}, and {without_it} unless the machine has it"),
        };
        renderer.problems.warn(&origin, cause, "add it to `files`, or mend the path");
    }
    sockets(renderer, runtime, config);
}

fn sockets(renderer: &mut Renderer<'_>, runtime: &Runtime, config: &Fields) {
    let shortest = |path: &str| path.trim_start_matches("/var").to_owned();
    // A dialect that names another image service also runs it.
    let of_dialect = renderer.settings.kubelet.own.as_ref().and_then(|own| own.defaults.get(SOCKETS[1])?.as_str());
    for field in SOCKETS.into_iter().filter_map(|name| config.get(name)) {
        let Some(endpoint) = field.text().filter(|it| !it.is_empty() && Some(*it) != of_dialect) else { continue };
        let remedy = format!("write unix://{}, or remove it", runtime.socket);
        let path = endpoint.strip_prefix("unix://").unwrap_or(endpoint);
        if path.contains("://") {
            renderer.problems.error(&field.origin, "on Linux, the kubelet takes only a Unix socket here", remedy);
        } else if shortest(path) != shortest(runtime.socket.as_str()) && renderer.settings.hooks.is_empty() {
            let cause = "this is not containerd's socket, and the kubelet exits unless something else serves it";
            renderer.problems.warn(&field.origin, cause, remedy);
        }
    }
}

/// Makes [`nodeup_plan::Facts::looked_up`]. `list` gives the paths in a directory, and nothing for anything else.
pub fn look_up(
    settings: &Settings,
    exists: &dyn Fn(&NodePath) -> bool,
    list: &dyn Fn(&NodePath) -> Vec<NodePath>,
) -> BTreeMap<NodePath, bool> {
    let flags = FlagFields::of(&settings.kubelet, release(settings), &mut Problems::default());
    let mut config = settings.kubelet.config.clone();
    flags.merge_into(&mut config);
    let mut paths = Vec::from_iter(drop_ins::directory(settings));
    paths.extend(paths.first().map(|directory| walk(directory, list)).unwrap_or_default());
    paths.extend(named_by(&settings.kubelet, &config, &flags).into_iter().map(|named| named.path));
    paths.into_iter().map(|path| (path.clone(), exists(&path))).collect()
}
