//! A plan as paths: its files, its unit files, and the links that start its units at boot.

use std::collections::BTreeMap;

use nodeup_types::{NodePath, UNIT_DIRECTORY, UnitName};

use crate::{File, Mount, Plan, Unit, UnitFile, UnitSource, Wanted};

/// Where systemd looks for units, the strongest first.
pub const UNIT_SEARCH_PATH: [&str; 5] = [
    UNIT_DIRECTORY,
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// Whether a change to this path takes a reload of systemd.
pub fn is_read_by_systemd(path: &NodePath) -> bool {
    UNIT_SEARCH_PATH.iter().any(|directory| path.beneath(directory).is_some())
}

/// The targets that every boot loads, and cloud-init's for a hook that is to follow it.
const ALWAYS_LOADED: [&str; 9] =
    ["basic", "cloud-init", "default", "local-fs", "multi-user", "network", "network-online", "shutdown", "sysinit"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File(File),
    Link(NodePath),
    Directory,
}

pub type Layout = BTreeMap<NodePath, Entry>;

impl Plan {
    pub fn layout(&self) -> Layout {
        let files = self.files.iter().map(|(path, file)| (path.clone(), Entry::File(file.clone())));
        let directories = self.directories.iter().map(|path| (path.clone(), Entry::Directory));
        let links = self.links.iter().map(|(path, target)| (path.clone(), Entry::Link(target.clone())));
        let units = self.units.iter().flat_map(|(name, unit)| unit.entries(name, self.unit_path(name)));
        let name = |name| (NodePath::fixed("/etc/hostname"), Entry::File(File::text(format!("{name}\n"))));
        let implied = self.hostname.iter().map(name).chain(self.mounts.iter().flat_map(Mount::entries));
        implied.chain(files).chain(directories).chain(links).chain(units).collect()
    }

    /// Where the plan's file for this unit goes.
    pub fn unit_path(&self, name: &UnitName) -> NodePath {
        self.unit_directory.join(name.as_str())
    }
}

impl Unit {
    /// Its file and its links.
    fn entries(&self, name: &UnitName, path: NodePath) -> Vec<(NodePath, Entry)> {
        let waits = self.waits_for_agent && self.wanted == Wanted::Running;
        match (if waits { Wanted::Defined } else { self.wanted }, &self.source) {
            (Wanted::Masked, _) => vec![(name.path(), Entry::Link(NodePath::fixed("/dev/null")))],
            (Wanted::Disabled | Wanted::Defined, UnitSource::Text(text)) => vec![(path, Entry::File(File::text(text)))],
            (Wanted::Disabled | Wanted::Defined, UnitSource::Os(_)) | (Wanted::Running, UnitSource::Os(None)) => {
                Vec::new()
            }
            (Wanted::Running, UnitSource::Os(Some(path))) => boot_links(name, path, &UnitFile::default()),
            (Wanted::Running, UnitSource::Text(text)) => {
                let mut entries = boot_links(name, &path, &UnitFile::parse(text));
                entries.push((path, Entry::File(File::text(text))));
                entries
            }
        }
    }
}

/// The links that `systemctl enable` makes. A unit that asks for none still has to come back after a reboot.
fn boot_links(name: &UnitName, target: &NodePath, file: &UnitFile) -> Vec<(NodePath, Entry)> {
    let mut links = Vec::new();
    for (key, directory) in [("WantedBy", "wants"), ("RequiredBy", "requires"), ("UpheldBy", "upholds")] {
        links.extend(file.units("Install", &[key]).iter().map(|by| format!("{by}.{directory}/{name}")));
    }
    // systemd forgets that a oneshot has run unless something that is loaded wants it.
    let may_be_unloaded = |by: &UnitName| by.kind() == "target" && !ALWAYS_LOADED.contains(&by.stem());
    let wanting = file.units("Install", &["WantedBy", "RequiredBy", "UpheldBy"]);
    if links.is_empty() || (file.is_transient_oneshot() && wanting.iter().all(may_be_unloaded)) {
        links.push(format!("multi-user.target.wants/{name}"));
    }
    links.extend(file.units("Install", &["Alias"]).iter().filter(|alias| *alias != name).map(UnitName::to_string));
    links.iter().map(|link| (NodePath::fixed(UNIT_DIRECTORY).join(link), Entry::Link(target.clone()))).collect()
}
