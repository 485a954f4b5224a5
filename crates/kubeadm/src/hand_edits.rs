//! Finds what someone has changed in a manifest by hand. kubeadm writes each anew at an upgrade, and would undo that.

use nodeup_plan::ClusterConfiguration;

use crate::Manifest;
use crate::manifest::{API_SERVER, ETCD, items};

const GENERATED: &str = include_str!("generated.txt");

/// One kind of thing in a manifest.
struct Kind {
    /// As `generated.txt` calls them.
    name: &'static str,
    /// The list of a ClusterConfiguration that adds them, and the field of an entry that has the value.
    list: (&'static str, &'static str),
    /// What comes before a name in a message, and in a patch.
    prefixes: (&'static str, &'static str),
}

const FLAGS: Kind = Kind { name: "flags", list: ("extraArgs", "value"), prefixes: ("--", "--") };
const VOLUMES: Kind = Kind { name: "volumes", list: ("extraVolumes", "hostPath"), prefixes: ("volume ", "") };
const VARIABLES: Kind = Kind { name: "variables", list: ("extraEnvs", "value"), prefixes: ("variable ", "") };

/// Names each flag, volume and variable that neither kubeadm, nor a configuration, nor the `patches` account for.
/// It gives no value, since one may be a secret.
pub(crate) fn hand_edits(
    component: &str,
    manifest: &Manifest,
    [old, new]: [&ClusterConfiguration; 2],
    patches: &str,
) -> Vec<String> {
    let section = match component {
        ETCD => "/etcd/local",
        API_SERVER => "/apiServer",
        "kube-scheduler" => "/scheduler",
        _ => "/controllerManager",
    };
    let is_explained = |kind: &Kind, name: &str, value: &str| {
        let ((list, field), word) = (kind.list, format!("{}{name}", kind.prefixes.1));
        let given = |configuration: &ClusterConfiguration| {
            let entries = configuration.get(&format!("{section}/{list}")).into_iter().flat_map(items);
            let named = entries.filter(|entry| entry["name"] == name);
            Vec::from_iter(named.map(|entry| entry[field].as_str().unwrap_or_default().to_owned()))
        };
        let lines = GENERATED.lines().filter_map(|line| line.strip_prefix(&format!("{component} {} ", kind.name)));
        let is_generated = |entry: &str| match entry.split_once('=') {
            Some((known, pattern)) => known == name && expand(pattern, old) == value,
            None => entry == name,
        };
        lines.flat_map(|line| line.split(' ')).any(is_generated)
            || given(old).iter().any(|old| old == value)
            // The config takes it up, or changes it.
            || (!given(new).is_empty() && given(new) != given(old))
            || patches.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter)).any(|it| it == word)
    };
    let flags = manifest.flags().map(|flag| (&FLAGS, flag));
    let all =
        flags.chain(manifest.volumes().map(|it| (&VOLUMES, it))).chain(manifest.variables().map(|it| (&VARIABLES, it)));
    let edits = all.filter(|(kind, (name, value))| !is_explained(kind, name, value));
    edits.map(|(kind, (name, _))| format!("{component}'s {}{name}", kind.prefixes.0)).collect()
}

fn expand(pattern: &str, configuration: &ClusterConfiguration) -> String {
    let Some((before, (place, after))) =
        pattern.split_once('{').and_then(|(it, rest)| Some((it, rest.split_once('}')?)))
    else {
        return pattern.into();
    };
    let list = Vec::from_iter(configuration.get(place).into_iter().flat_map(items).filter_map(|item| item.as_str()));
    format!("{before}{}{}{after}", configuration.text(place), list.join(","))
}
