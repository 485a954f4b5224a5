//! The facts that a command renders for: those that `--facts` states, or the machine's own.

use std::path::Path;

use nodeup_engine::state::Installed;
use nodeup_host::{Root, facts};
use nodeup_plan::{Architecture, Facts};
use nodeup_render::settings::Settings;
use nodeup_render::{Component, nearest};
use nodeup_types::{Invalid, NodePath, Version};
use serde_json::{Map, Value};

use super::read_whole;
use crate::{Failure, Memory};

/// The name, `ID`, `VERSION_ID`, and whether the cloud image runs systemd-resolved.
const BUILT_IN: [(&str, &str, &str, bool); 13] = [
    ("amzn-2023", "amzn", "2023", true),
    ("cos", "cos", "", true),
    ("debian-12", "debian", "12", true),
    ("debian-13", "debian", "13", true),
    ("fedora-coreos", "fedora-coreos", "", true),
    ("flatcar", "flatcar", "", true),
    ("rhel-9", "rhel", "9", false),
    ("rhel-10", "rhel", "10", false),
    ("rocky-9", "rocky", "9", false),
    ("rocky-10", "rocky", "10", false),
    ("ubuntu-22.04", "ubuntu", "22.04", true),
    ("ubuntu-24.04", "ubuntu", "24.04", true),
    ("ubuntu-26.04", "ubuntu", "26.04", true),
];

/// Each distribution for each architecture, as `debian-13-arm64`.
pub fn built_in() -> Vec<(String, Facts)> {
    let facts = |&(name, id, version, systemd_resolved): &(&str, &str, &str, bool), architecture: Architecture| {
        let is_image_based = version.is_empty();
        let facts = Facts {
            os_id: id.into(),
            os_version_id: version.into(),
            architecture,
            systemd_resolved,
            // The others have NetworkManager.
            systemd_networkd: !matches!(id, "fedora-coreos" | "rhel" | "rocky"),
            read_only_usr: is_image_based,
            containerd_path: is_image_based.then(|| NodePath::fixed("/usr/bin/containerd")),
            containerd_unit: is_image_based.then(|| NodePath::fixed("/usr/lib/systemd/system/containerd.service")),
            ..Facts::default()
        };
        (format!("{name}-{architecture}"), facts)
    };
    let of_eks =
        |architecture| (format!("eks-al2023-{architecture}"), Facts { architecture, ..nodeup_eks::image_facts() });
    let all = BUILT_IN.iter().flat_map(|os| Architecture::ALL.map(|architecture| facts(os, architecture)));
    all.chain(Architecture::ALL.map(of_eks)).collect()
}

/// What `--facts` says. A built-in name wins over a file, so that a result does not depend on the directory.
pub fn stated(name: Option<&str>) -> Result<Option<Facts>, Invalid> {
    let Some(name) = name else { return Ok(None) };
    let built_in = built_in();
    if let Some((_, facts)) = built_in.iter().find(|(known, _)| known == name || *known == format!("{name}-amd64")) {
        return Ok(Some(facts.clone()));
    }
    let text = read_whole(Path::new(name)).map_err(|error| {
        let names = built_in.iter().map(|(name, _)| name.as_str()).chain(BUILT_IN.map(|os| os.0));
        let remedy = nearest(name, names)
            .map_or("name a file, or one of `nodeup facts --list`".into(), |meant| format!("did you mean {meant}?"));
        Invalid::new(format!("cannot read the facts {name}: {error}"), remedy)
    })?;
    parse_facts(&text, name).map(Some)
}

/// For the commands that never look at the machine they run on.
pub fn offline(name: Option<&str>) -> Result<Facts, Invalid> {
    Ok(stated(name)?.unwrap_or_default())
}

/// Decoded twice: straight into the type, which keeps `24.10` as text, and loosely, to see its keys.
fn parse_facts(text: &[u8], name: &str) -> Result<Facts, Invalid> {
    let malformed = |error: serde_saphyr::Error| {
        let cause = error.without_snippet().to_string();
        Invalid::new(format!("the facts in {name} cannot be read: {cause}"), "start from the output of `nodeup facts`")
    };
    let given: Option<Map<String, Value>> = serde_saphyr::from_slice(text).map_err(malformed)?;
    let empty =
        || Invalid::new(format!("{name} holds no facts"), "start from the output of `nodeup facts`, or write {}");
    let (given, facts): (_, Facts) = (given.ok_or_else(empty)?, serde_saphyr::from_slice(text).map_err(malformed)?);
    let known = serde_json::json!(facts);
    let known = || known.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let unknown = given.keys().filter(|key| !known().any(|known| known == *key));
    let describe =
        |key: &String| nearest(key, known()).map_or(key.clone(), |meant| format!("{key} (did you mean {meant}?)"));
    let unknown: Vec<String> = unknown.map(describe).collect();
    if !unknown.is_empty() {
        tracing::warn!("{name} has facts that are not used: {}", unknown.join(", "));
    }
    Ok(facts)
}

/// Reads the facts of a machine. With `settings`, a program is run for its version only if that is needed.
pub fn measure(root: &Root, memory: &Memory, settings: Option<&Settings>) -> Result<Facts, Failure> {
    let is_ours = |path: &NodePath| memory.owns(path);
    let mut facts = facts::gather(root, &is_ours)?;
    add_installed(&mut facts, root, memory);
    if !root.is_machine() {
        return Ok(facts);
    }
    if settings.is_none() {
        facts::look_up_host_addresses(&mut facts);
    }
    if settings.is_none_or(|settings| !Component::Containerd.is_installed(settings, &facts)) {
        facts.containerd_version = facts.containerd_path.as_ref().and_then(facts::version_of);
    }
    if memory.state.target_plan().is_none() && keeps_what_it_has(root, memory) {
        let running = |component: Component| -> Option<(String, Version)> {
            let is_left_open =
                |settings| component.is_installed(settings, &facts) && component.program(settings).version.is_none();
            let program =
                facts::find_program(root, component.name(), &is_ours).filter(|_| settings.is_none_or(is_left_open))?;
            Some((component.name().into(), facts::version_of(&program)?))
        };
        facts.installed_versions = [Component::Containerd, Component::Runc].into_iter().filter_map(running).collect();
    }
    Ok(facts)
}

/// Finds out which of the files that the kubelet's settings name the machine has.
pub(crate) fn look_up_files(facts: &mut Facts, settings: &Settings, root: &Root, memory: &Memory) {
    // A drop-in of nodeup's own is either in the config or about to be removed.
    let list_foreign =
        |directory: &NodePath| root.list(directory).into_iter().filter(|path| !memory.owns(path)).collect();
    facts.looked_up = nodeup_render::look_up(settings, &|path| root.exists(path), &list_foreign);
}

/// A machine that never came up may have failed because of what it has. But a prepared one is meant to need no
/// download, and a tree may be a node's disk.
fn keeps_what_it_has(root: &Root, memory: &Memory) -> bool {
    if !root.is_machine() {
        return memory.state.target_plan().is_some();
    }
    nodeup_engine::is_live_node(root, &memory.state)
        || memory.state.target_plan().is_some_and(|plan| plan.is_preparation)
        || memory.has_joined()
}

/// Adds the versions and the sandbox image that a node keeps in place of the defaults, unless the facts state them.
pub(crate) fn add_installed(facts: &mut Facts, root: &Root, memory: &Memory) {
    if !keeps_what_it_has(root, memory) {
        return;
    }
    let Installed { versions, sandbox_image } = Installed::on(root, &memory.state);
    for (name, version) in versions {
        facts.installed_versions.entry(name).or_insert(version);
    }
    facts.sandbox_image = facts.sandbox_image.take().or(sandbox_image);
}
