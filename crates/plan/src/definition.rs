//! The units that a plan concerns, as systemd will see them, and the files that each one reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use derive_more::Deref;
use nodeup_types::{NodePath, UnitName};

use crate::{
    Bootstrap, Causes, Change, Content, Entry, KUBEADM_BACKUPS, KUBELET_CONFIG, KUBELET_GATE, Layout, Mount, Plan,
    UNIT_SEARCH_PATH, Unit, UnitFile, UnitSource, Upkeep, Wanted, given_certificate, split_words,
};

/// Where systemd looks for a command that is given without a directory.
const COMMAND_PATH: [&str; 4] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];

/// The files of a node, as they will be once the plan is applied.
pub trait Tree {
    fn has(&self, path: &NodePath) -> bool;
    fn text(&self, path: &NodePath) -> Option<String>;
    fn list(&self, directory: &NodePath) -> Vec<NodePath>;

    /// The paths at any depth beneath a directory, in no certain order.
    fn descendants(&self, directory: &NodePath) -> Vec<NodePath> {
        walk(directory, &|path| self.list(path))
    }
}

/// The paths at any depth beneath a directory. It gives up on a tree that is too large, as one with a loop of links is.
pub fn walk(directory: &NodePath, list: &dyn Fn(&NodePath) -> Vec<NodePath>) -> Vec<NodePath> {
    const MOST_ENTRIES: usize = 1000;
    let (mut paths, mut walked) = (list(directory), 0);
    while let Some(path) = paths.get(walked).filter(|_| walked < MOST_ENTRIES) {
        paths.extend(list(path));
        walked += 1;
    }
    paths
}

impl Tree for Layout {
    fn has(&self, path: &NodePath) -> bool {
        self.contains_key(path)
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        let Entry::File(file) = self.get(path)? else { return None };
        match &file.content {
            Content::Text(text) | Content::AwaitingDns { text, .. } => Some(text.clone()),
            Content::Template(template) => Some(template.masked()),
            Content::Secret(secret) => String::from_utf8(secret.expose().to_vec()).ok(),
            _ => None,
        }
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let prefix = format!("{directory}/");
        let following = self.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let beneath = following.map(|(path, _)| path).take_while(|path| path.as_str().starts_with(&prefix));
        beneath.filter(|path| !path.as_str()[prefix.len()..].contains('/')).cloned().collect()
    }

    /// A layout need not have the directories that its files are in.
    fn descendants(&self, directory: &NodePath) -> Vec<NodePath> {
        self.keys().filter(|path| *path != directory && path.beneath(directory.as_str()).is_some()).cloned().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Goal {
    Run,
    Stop,
    /// Its file is about to be deleted.
    Remove,
    /// The plan neither starts nor stops it, but it reads a file of the plan. It restarts if it runs or has failed.
    #[default]
    Follow,
}

#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub goal: Goal,
    pub required: bool,
    /// The unit file with its drop-ins.
    pub file: UnitFile,
    /// A change to any of these restarts it. They need not exist.
    pub inputs: BTreeSet<NodePath>,
    /// A drop-in that is not the plan's, and that replaces the plan's command.
    pub overridden_by: Option<NodePath>,
}

#[derive(Clone, Debug, Default, Deref)]
pub struct Definitions {
    #[deref]
    units: BTreeMap<UnitName, Definition>,
    /// Paths that are no input, but whose change by this run must reach a unit, as a removed input's must.
    other_readers: Vec<(NodePath, UnitName)>,
}

impl Definitions {
    /// The plan's own units, and the units that read its files. `tree` is the node with the plan applied.
    pub fn new(plan: &Plan, tree: &dyn Tree, is_joined: bool) -> Self {
        let is_inert =
            |path: &NodePath| is_joined && plan.files.get(path).is_some_and(|f| f.upkeep == Upkeep::UntilJoined);
        let (mut units, kubelet) = (BTreeMap::new(), UnitName::fixed("kubelet.service"));
        for (name, unit) in &plan.units {
            let (file, mut inputs, command_from) = read_unit(name, &plan.unit_directory, tree);
            inputs.retain(|path| !unit.indifferent_to.contains(path) && !is_inert(path) && !holds_others(name));
            let overridden_by =
                command_from.filter(|path| path.name() != name.as_str() && !plan.files.contains_key(path));
            let overridden_by = overridden_by.filter(|_| sets_command(plan, name, unit, tree));
            let goal = match unit.wanted {
                Wanted::Running if *name == kubelet && plan.awaits_kubeadm() => Goal::Follow,
                Wanted::Running => Goal::Run,
                Wanted::Defined => Goal::Follow,
                Wanted::Disabled | Wanted::Masked => Goal::Stop,
            };
            units.insert(name.clone(), Definition { goal, required: unit.required, file, inputs, overridden_by });
        }
        let mut definitions = Self { units, other_readers: Vec::new() };

        for (path, file) in plan.files.iter().filter(|(path, _)| !is_inert(path)) {
            for name in file.restarts.iter().cloned().chain(configured_unit(path).filter(restarts_unasked)) {
                definitions.follow(name).inputs.insert(path.clone());
            }
        }
        if let Some(join) = &plan.join {
            // The kubelet writes these itself, so they are no inputs; but an edit by us has to reach it.
            let certificate = join.is_direct().then(|| plan.kubelet_certificate());
            let own = certificate.into_iter().flat_map(|link| [given_certificate(&link), link]);
            definitions.other_readers.extend(own.chain([join.kubeconfig.clone()]).map(|path| (path, kubelet.clone())));
            if join.bootstrap == Bootstrap::Kubeadm {
                definitions.follow(kubelet).inputs.insert(NodePath::fixed(KUBELET_CONFIG));
            }
        }
        definitions.without_scripts(plan)
    }

    /// Adds the units that read a changed path which the plan does not have, such as a file that it has dropped.
    pub fn with_changes(mut self, plan: &Plan, previous: Option<&Plan>, changes: &[Change]) -> Self {
        let mounts = plan.mounts.iter().chain(previous.iter().flat_map(|previous| &previous.mounts));
        let of_mounts: BTreeSet<NodePath> = mounts.flat_map(Mount::units).map(|name| name.path()).collect();
        for change in changes.iter().filter(|c| !plan.files.contains_key(&c.path) && !of_mounts.contains(&c.path)) {
            let former = previous.and_then(|previous| previous.file_or_tree_at(&change.path));
            let declared = former.iter().flat_map(|file| file.restarts.iter().cloned());
            let is_its_file = |name: &UnitName| {
                change.path == name.path() || previous.is_some_and(|previous| change.path == previous.unit_path(name))
            };
            let is_deleted = |name: &UnitName| change.after.is_none() && is_its_file(name) && !holds_others(name);
            let configured = configured_unit(&change.path).filter(|name| restarts_unasked(name) || is_deleted(name));
            for name in declared.chain(configured) {
                let definition = self.follow(name.clone());
                if is_deleted(&name) && definition.goal == Goal::Follow {
                    definition.goal = Goal::Remove;
                }
                self.other_readers.push((change.path.clone(), name));
            }
        }
        self.without_scripts(plan)
    }

    /// A script's markers say when it runs, and the drop-in that holds the kubelet back matters only to a start.
    fn without_scripts(mut self, plan: &Plan) -> Self {
        let scripts = plan.scripts_by_unit();
        self.units.retain(|name, _| !scripts.contains_key(name));
        self.units.values_mut().for_each(|unit| _ = unit.inputs.remove(KUBELET_GATE));
        self.other_readers.retain(|(path, name)| path.as_str() != KUBELET_GATE && !scripts.contains_key(name));
        self
    }

    /// The unit's definition; one that the plan does not run or stop is added as [`Goal::Follow`].
    pub fn follow(&mut self, name: UnitName) -> &mut Definition {
        self.units.entry(name).or_default()
    }

    /// Notes each rewritten path against the units that read it.
    pub fn add_causes(&self, changes: &[Change], causes: &mut Causes) {
        let rewritten: BTreeSet<&NodePath> = changes.iter().filter(|c| c.rewrites).map(|c| &c.path).collect();
        let current = self.units.iter().flat_map(|(name, unit)| unit.inputs.iter().map(move |path| (path, name)));
        for (path, name) in current.chain(self.other_readers.iter().map(|(path, name)| (path, name))) {
            if rewritten.contains(path) {
                causes.entry(name.clone()).or_default().insert(path.clone());
            }
        }
    }
}

/// A node as another tool left it is a plan too, which leaves each command to that tool's files.
fn sets_command(plan: &Plan, name: &UnitName, unit: &Unit, tree: &dyn Tree) -> bool {
    let mut drop_ins = plan.files.keys().filter(|path| configured_unit(path).as_ref() == Some(name));
    matches!(unit.source, UnitSource::Text(_))
        || drop_ins.any(|path| tree.text(path).is_some_and(|text| text.contains("ExecStart=")))
}

/// The unit whose file or drop-in this is.
fn configured_unit(path: &NodePath) -> Option<UnitName> {
    let relative = UNIT_SEARCH_PATH.iter().find_map(|directory| path.beneath(directory))?;
    let name = match relative.split_once('/') {
        Some((directory, file)) if is_drop_in(file) => directory.strip_suffix(".d")?,
        Some(_) => return None,
        None => relative,
    };
    name.parse().ok().filter(|name: &UnitName| !name.is_template())
}

/// Restarting a target, a slice, a mount or the bus takes other units down with it, so `restarts` has to ask for that.
fn restarts_unasked(name: &UnitName) -> bool {
    matches!(name.kind(), "service" | "socket" | "timer" | "path") && !matches!(name.stem(), "dbus" | "dbus-broker")
}

/// Stopping a slice or a mount would take away what is in it. So a reload has to do, until the next boot.
fn holds_others(name: &UnitName) -> bool {
    matches!(name.kind(), "slice" | "mount")
}

fn is_drop_in(name: &str) -> bool {
    name.ends_with(".conf") && !name.starts_with('.') && !name.contains('/')
}

/// The unit with its drop-ins, its inputs, and the last file that sets its command.
pub(crate) fn read_unit(
    name: &UnitName,
    ours: &NodePath,
    tree: &dyn Tree,
) -> (UnitFile, BTreeSet<NodePath>, Option<NodePath>) {
    let mut directories = UNIT_SEARCH_PATH.map(NodePath::fixed);
    // `/lib` is usually `/usr/lib`, and the plan's files have to be found as the plan spells them.
    let [.., in_usr, in_lib] = &mut directories;
    if in_lib == ours {
        std::mem::swap(in_usr, in_lib);
    }
    let names: Vec<UnitName> = [name.clone()].into_iter().chain(name.template()).collect();
    let places = || names.iter().flat_map(|name| directories.iter().map(move |directory| (directory, name)));
    let main = places().map(|(directory, name)| directory.join(name.as_str())).find(|path| tree.has(path));
    // Drop-ins apply in the order of their names, and the strongest of a name hides the others.
    let mut drop_ins = BTreeMap::new();
    for path in places().flat_map(|(directory, name)| tree.list(&directory.join(format!("{name}.d")))) {
        if is_drop_in(path.name()) {
            drop_ins.entry(path.name().to_owned()).or_insert(path);
        }
    }

    let mut file = UnitFile::default();
    let mut inputs = BTreeSet::new();
    let mut command_from = None;
    for path in main.into_iter().chain(drop_ins.into_values()) {
        let known = file.directives.len();
        file.append(&tree.text(&path).unwrap_or_default());
        if file.directives[known..].iter().any(|line| line.key == "ExecStart") {
            command_from = Some(path.clone());
        }
        inputs.insert(path);
    }
    for value in file.values("Service", "EnvironmentFile") {
        inputs.extend(matching(&expand_specifiers(value.trim_start_matches('-'), name), tree));
    }
    for command in ["ExecStartPre", "ExecStart", "ExecStartPost"].iter().flat_map(|key| file.values("Service", key)) {
        // An update of the shell that puts the kubelet's config back is no reason to restart the kubelet.
        inputs.extend(program(&expand_specifiers(command, name), tree).filter(|_| !command.contains(KUBEADM_BACKUPS)));
    }
    (file, inputs, command_from)
}

fn program(command: &str, tree: &dyn Tree) -> Option<NodePath> {
    let words = split_words(command)?;
    let program = words.first()?.trim_start_matches(['-', '@', ':', '+', '!', '|']);
    if program.contains('/') {
        return program.parse().ok();
    }
    COMMAND_PATH.iter().map(|directory| NodePath::fixed(directory).join(program)).find(|path| tree.has(path))
}

/// The path itself or, with a `*` in its last name, the files that match.
fn matching(pattern: &str, tree: &dyn Tree) -> Vec<NodePath> {
    let Ok(path) = pattern.parse::<NodePath>() else { return Vec::new() };
    let Some(((prefix, suffix), directory)) = path.name().split_once('*').zip(path.parent()) else { return vec![path] };
    let fits = |name: &str| !name.starts_with('.') && name.strip_prefix(prefix).is_some_and(|n| n.ends_with(suffix));
    tree.list(&directory).into_iter().filter(|path| fits(path.name())).collect()
}

/// Expands the specifiers that depend only on the unit's name, or on nothing.
fn expand_specifiers(text: &str, name: &UnitName) -> String {
    let (prefix, instance) = name.stem().split_once('@').unwrap_or((name.stem(), ""));
    let values = [("%n", name.as_str()), ("%N", name.stem()), ("%p", prefix), ("%i", instance)];
    let fixed = [("%E", "/etc"), ("%S", "/var/lib"), ("%t", "/run")];
    let expand =
        |part: &str| values.iter().chain(&fixed).fold(part.to_owned(), |part, (from, to)| part.replace(from, to));
    text.split("%%").map(expand).collect::<Vec<_>>().join("%")
}
