//! The units that run nodeup with nobody watching.

use nodeup_host::Root;
use nodeup_host::systemd::own_service;
use nodeup_plan::{UNIT_SEARCH_PATH, UnitFile, split_words};
use nodeup_types::{NodePath, UNIT_DIRECTORY};

pub const AGENT_UNITS: [&str; 3] = [nodeup_render::AGENT_UNIT, nodeup_kops::AGENT_UNIT, "nodeup-bootstrap.service"];

pub(crate) fn is_unattended() -> bool {
    own_service().is_some_and(|own| AGENT_UNITS.contains(&own.as_str()))
}

pub(crate) fn is_installed(root: &Root) -> bool {
    UNIT_SEARCH_PATH
        .iter()
        .any(|directory| AGENT_UNITS.iter().any(|unit| root.exists(&NodePath::fixed(directory).join(unit))))
}

/// A package installs the unit, and leaves it off.
pub fn is_enabled(root: &Root) -> bool {
    let wanted = NodePath::fixed(UNIT_DIRECTORY).join("multi-user.target.wants");
    AGENT_UNITS.iter().any(|unit| root.exists(&wanted.join(unit)))
}

/// What the agent's unit passes to `--conf`.
pub fn configs(root: &Root) -> Vec<String> {
    let names = [nodeup_render::AGENT_UNIT, nodeup_kops::AGENT_UNIT];
    let mut paths =
        names.iter().flat_map(|name| UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join(name)));
    let unit = UnitFile::parse(&paths.find_map(|path| root.text(&path)).unwrap_or_default());
    let words = unit.value("Service", "ExecStart").and_then(split_words).unwrap_or_default();
    let location = |(index, word): (usize, &String)| match word.trim_start_matches('-') {
        "conf" => words.get(index + 1).cloned(),
        flag => flag.strip_prefix("conf=").map(str::to_owned),
    };
    words.iter().enumerate().filter_map(location).map(|word| word.replace("%%", "%").replace("$$", "$")).collect()
}
