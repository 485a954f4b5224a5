//! A node in memory. It stands in for `observe` and `apply`, around the real `decide` and the real state.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use nodeup_engine::file_changes::{Data, Desired};
use nodeup_engine::observed::{Disk, Input, Machine, Observed, PathInfo, Units};
use nodeup_engine::state::{FileRecord, Health, Original};
use nodeup_engine::{Changeset, Intent, Purpose, Refusal, Resolved, State, Unpacked, decide};
use nodeup_host::systemd::Status;
use nodeup_host::{Found, Owner};
use nodeup_plan::{Action, Content, Definitions, Entry, File, KUBELET_UNIT, Layout, Plan};
use nodeup_types::{Mode, NodePath, Sha256Digest, UnitName};

/// How far a run has come when it is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kill {
    Recorded,
    Written,
    Restarted,
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) state: State,
    paths: BTreeMap<NodePath, Found>,
    contents: BTreeMap<Sha256Digest, Vec<u8>>,
    changed_at: BTreeMap<NodePath, SystemTime>,
    units: BTreeMap<UnitName, Status>,
    /// The disk as it was when each unit last started.
    seen_at_start: BTreeMap<UnitName, BTreeMap<NodePath, Found>>,
    clock: u64,
}

impl Node {
    /// A node whose first generation is this plan, and is good.
    pub(crate) fn with(plan: &Plan) -> Self {
        let mut node = Self::default();
        node.apply(plan);
        node
    }

    pub(crate) fn apply(&mut self, plan: &Plan) {
        self.converge(plan, Purpose::Apply, None);
        self.state.approve();
    }

    #[track_caller]
    pub(crate) fn decide(&self, plan: &Plan) -> Changeset {
        self.decide_with(plan, Intent::to(Purpose::Apply), |_| {}).unwrap()
    }

    /// `adjust` makes the machine differ in what this simulation does not keep.
    pub(crate) fn decide_with(
        &self,
        plan: &Plan,
        intent: Intent,
        adjust: impl FnOnce(&mut Observed),
    ) -> Result<Changeset, Refusal> {
        let machine = Machine { units: self.observe_units(plan), ..Machine::default() };
        let mut observed = Observed { disk: self.observe_disk(), machine: Some(machine), ..Observed::default() };
        adjust(&mut observed);
        decide(plan, &resolve(plan), &observed, &self.state, intent)
    }

    /// Takes the steps in the order of `run.rs`, up to the verification.
    pub(crate) fn converge(&mut self, plan: &Plan, purpose: Purpose, kill: Option<Kill>) {
        let Changeset { files, units, begins_generation, .. } =
            self.decide_with(plan, Intent::to(purpose), |_| {}).unwrap();
        if begins_generation {
            let health = if self.units.is_empty() { Health::Broken } else { Health::Good };
            self.state.begin_generation(plan, &files.changes(), purpose, health);
        }
        self.state.record_restarts(units.restarts);
        for edit in files.edits.iter().filter(|edit| edit.is_managed && !matches!(edit.desired, Desired::Directory(_)))
        {
            let original = edit.found.as_ref().and_then(original);
            self.state.take_path(&edit.change.path, FileRecord { original, ..FileRecord::default() });
        }
        self.state.record_plan(plan, &resolve(plan), purpose);
        if kill == Some(Kill::Recorded) {
            return;
        }

        let (stops, starts): (Vec<_>, Vec<_>) = units.actions.iter().partition(|it| it.action == Action::Stop);
        stops.iter().for_each(|action| self.stop(action.name.as_str()));
        files.edits.iter().for_each(|edit| self.put(&edit.change.path, &edit.desired));
        self.state.finish_files(plan, &files.managed, &files.seeded, |_| None);
        if kill == Some(Kill::Written) {
            return;
        }

        starts.iter().for_each(|action| self.start(action.name.as_str()));
        let mut restarts = self.state.restarts.clone();
        restarts.pending.clear();
        restarts.needs_reload = false;
        restarts.inputs.retain(|name, _| starts.iter().all(|action| action.name != *name));
        self.state.record_restarts(restarts);
        // A real run ends by noting what each unit has been started with, and so does a decision.
        let restarts = self.decide_with(plan, Intent::to(Purpose::Reconcile), |_| {}).unwrap().units.restarts;
        self.state.record_restarts(restarts);
    }

    /// systemd starts each unit that is enabled, on whatever is on the disk.
    pub(crate) fn reboot(&mut self) {
        self.units.clear();
        self.state.enter_boot(Some(self.clock.to_string()));
        let is_enabled = |path: &&NodePath| path.parent().is_some_and(|directory| directory.name().ends_with(".wants"));
        let enabled: Vec<NodePath> = self.paths.keys().filter(is_enabled).cloned().collect();
        enabled.iter().for_each(|link| self.start(link.name()));
    }

    pub(crate) fn start(&mut self, unit: &str) {
        let (name, started): (UnitName, _) = (unit.parse().unwrap(), Some(self.tick()));
        let status =
            Status { active: "active".into(), invocation: self.clock.to_string(), started, ..Status::default() };
        self.seen_at_start.insert(name.clone(), self.paths.clone());
        self.units.insert(name, status);
    }

    pub(crate) fn stop(&mut self, unit: &str) {
        self.units.remove(&unit.parse().unwrap());
    }

    /// Someone else writes a file.
    pub(crate) fn write(&mut self, path: &str, text: &str, mode: Mode) {
        let found = self.file(&Data::Bytes(text.into()), mode);
        self.set(&path.parse().unwrap(), found);
    }

    pub(crate) fn remove(&mut self, path: &str) {
        self.paths.remove(path);
    }

    pub(crate) fn read(&self, path: &str) -> Option<String> {
        self.text(self.paths.get(path)?)
    }

    /// The config file as the running kubelet has read it.
    pub(crate) fn kubelet_config_in_force(&self) -> Option<String> {
        let kubelet = UnitName::fixed(KUBELET_UNIT);
        self.units.get(&kubelet)?;
        self.text(self.seen_at_start[&kubelet].get("/var/lib/kubelet/config.yaml")?)
    }

    fn text(&self, found: &Found) -> Option<String> {
        let Found::File { digest, .. } = found else { return None };
        String::from_utf8(self.contents.get(digest)?.clone()).ok()
    }

    fn tick(&mut self) -> SystemTime {
        self.clock += 1;
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.clock)
    }

    fn file(&mut self, data: &Data, mode: Mode) -> Found {
        let digest = data.digest().unwrap();
        if let Data::Bytes(bytes) = data {
            self.contents.insert(digest, bytes.clone());
        }
        Found::File { digest, size: 0, mode, owner: Owner::ROOT }
    }

    fn put(&mut self, path: &NodePath, desired: &Desired) {
        let found = match desired {
            Desired::File(file) => self.file(&file.data, file.mode),
            Desired::Link(target) => Found::Link(target.clone()),
            Desired::Directory(_) => Found::Directory,
            Desired::Absent => return self.remove(path.as_str()),
            Desired::Untouched => return,
        };
        self.set(path, found);
    }

    fn set(&mut self, path: &NodePath, found: Found) {
        let now = self.tick();
        self.changed_at.insert(path.clone(), now);
        self.paths.insert(path.clone(), found);
    }

    fn observe_disk(&self) -> Disk {
        let info = |found: &Found| {
            let (digest, mode) = match found {
                Found::File { digest, mode, .. } => (Some(*digest), *mode),
                _ => (None, Mode::EXECUTABLE),
            };
            PathInfo {
                found: Some(found.clone()),
                access: Some((mode, Owner::ROOT)),
                is_directory: matches!(found, Found::Directory),
                digest,
                bytes: digest.and_then(|digest| self.contents.get(&digest).cloned()),
                ..PathInfo::default()
            }
        };
        let paths = self.paths.iter().map(|(path, found)| (path.clone(), info(found))).collect();
        Disk { paths, copies: self.contents.clone(), ..Disk::default() }
    }

    fn observe_units(&self, plan: &Plan) -> Units {
        let others = self.paths.iter().filter(|(path, _)| !self.state.files.contains_key(*path));
        let others =
            others.filter_map(|(path, found)| Some((path.clone(), Entry::File(File::text(self.text(found)?)))));
        let planned: Layout = others.chain(plan.layout()).collect();
        let definitions = Definitions::new(plan, &planned, self.state.plan.is_some());
        let stopped = Status { active: "inactive".into(), ..Status::default() };
        let statuses = definitions.keys().map(|name| (name.clone(), stopped.clone())).chain(self.units.clone());
        let input = |(path, found): (&NodePath, &Found)| {
            let Found::File { digest, .. } = found else { return None };
            Some((path.clone(), Input { digest: *digest, changed_at: self.changed_at.get(path).copied() }))
        };
        Units {
            statuses: statuses.collect(),
            inputs: self.paths.iter().filter_map(input).collect(),
            definitions,
            ..Units::default()
        }
    }
}

/// Each download is one file, whose content goes by the download's identity.
fn resolve(plan: &Plan) -> Resolved {
    let unpack = |(path, file): (&NodePath, &File)| {
        let digest = Sha256Digest::of(format!("{path} {}", plan.downloads[file.content.download()?].identity()));
        let is_archive = !matches!(file.content, Content::Download { .. });
        let member = if is_archive { path.as_str().replace('*', "member").parse().unwrap() } else { path.clone() };
        Some((path.clone(), Unpacked { files: vec![(member, digest, file.mode)], ..Unpacked::default() }))
    };
    Resolved { unpacked: plan.files.iter().filter_map(unpack).collect(), ..Resolved::default() }
}

fn original(found: &Found) -> Option<Original> {
    match found {
        Found::File { digest, mode, .. } => {
            Some(Original::File { sha256: *digest, mode: *mode, user: 0, group: 0, attributes: Default::default() })
        }
        Found::Link(target) => Some(Original::Link(target.clone())),
        Found::Directory | Found::Special => None,
    }
}

pub(crate) fn machine(observed: &mut Observed) -> &mut Machine {
    observed.machine.as_mut().unwrap()
}
