//! What a run does, as it is shown, and the difference between two plans where there is no machine to look at.

use std::collections::BTreeSet;

use nodeup_types::{Access, Mode, NodePath};

use crate::{
    Body, Causes, Change, Content, Definitions, Effect, Entry, HOSTS_FILE, Image, Layout, Mount, Plan, PodRestart,
    Script, Stage, UnitAction, UnitState, View, Wanted, When, unit_actions,
};

/// What separates a machine from a plan.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub changes: Vec<Change>,
    /// The names of the downloads that the changes need.
    pub downloads: BTreeSet<String>,
    pub units: Vec<UnitAction>,
    pub pods: Vec<PodRestart>,
    /// The modules and sysctls to set. Only a running machine has these apart from their files.
    pub kernel: Vec<String>,
    pub effects: Vec<Effect>,
    /// These hold whether or not a pool sees to them.
    pub needs_drain: bool,
    pub needs_reboot: bool,
    /// The keys of the labels that the Node loses.
    pub removed_labels: Vec<String>,
}

impl Difference {
    /// From a healthy, joined node that has `old`, or else from an empty machine.
    pub fn between(old: Option<&Plan>, new: &Plan) -> Self {
        let (before, after) = (old.map(Plan::layout).unwrap_or_default(), new.layout());
        let paths: BTreeSet<&NodePath> = before.keys().chain(after.keys()).collect();
        let change = |path: &NodePath| {
            let (was, is) = (old.zip(before.get(path)), after.get(path));
            let rewrites = was.zip(is).is_none_or(|((old, was), is)| !same_content((old, was), (new, is)));
            let (before, after) = (was.map(|(old, was)| old.view(path, was)), is.map(|is| new.view(path, is)));
            let differs = rewrites || before.as_ref().and_then(metadata) != after.as_ref().and_then(metadata);
            differs.then(|| Change { path: path.clone(), before, after, rewrites })
        };
        let mut changes: Vec<Change> = paths.into_iter().filter_map(change).collect();
        let server_change = old.and_then(|old| server_change(old, new)).or_else(|| direct_change(old, new));
        let nothing = Plan::new(new.timeout);
        let base = old.unwrap_or(&nothing);
        changes.extend(server_change.into_iter().chain(hosts_change(base, new)));
        changes.sort_by(|left, right| left.path.cmp(&right.path));

        let definitions = Definitions::new(new, &after, old.is_some()).with_changes(new, old, &changes);
        let mut causes = Causes::new();
        definitions.add_causes(&changes, &mut causes);
        let units = unit_actions(&definitions, &causes, |name| match old.map(|old| old.units.get(name)) {
            None => UnitState::Stopped,
            Some(Some(unit)) if unit.wanted != Wanted::Running => UnitState::Stopped,
            Some(None) if new.units.get(name).is_some_and(|unit| !unit.wanted.is_off()) => UnitState::Stopped,
            Some(_) if definitions.get(name).is_some_and(|unit| unit.file.is_transient_oneshot()) => {
                UnitState::Finished
            }
            Some(_) => UnitState::Running,
        });
        let (runs, scripts) = (new.script_runs_since(base, &changes).into_iter(), new.scripts_by_unit());
        let (early, late): (Vec<_>, Vec<_>) =
            runs.partition(|run| scripts.get(&run.name).is_some_and(|script| script.stage.precedes_kubelet()));
        let units = [early, units, late].concat();
        let pods = new.static_pods().iter().filter_map(|pod| pod.restart_for(new, &changes)).collect();
        let mut downloads = downloads(&changes, &after);
        let images = new.images_since(base, &changes).into_iter().filter_map(|key| new.images.get(key));
        downloads.extend(images.filter_map(Image::download).cloned());
        let difference =
            Self { downloads, effects: new.effects_since(base, &changes), changes, units, pods, ..Self::default() };
        match old.filter(|old| old.join.is_some()) {
            Some(old) => difference.with_turn(old, new),
            None => difference,
        }
    }

    /// Adds what the pool does about it, as far as that can be told without the node's pods.
    fn with_turn(mut self, old: &Plan, new: &Plan) -> Self {
        self.removed_labels = new.labels_removed_since(old);
        let version = new.agent.as_ref().filter(|_| new.agent != old.agent).and_then(|agent| agent.version.clone());
        self.effects.extend(version.map(|version| Effect::UpdateAgent { version }));
        let asks = |script: &&Script| {
            let is_unspent = script.when == When::OnChange || !old.units.contains_key(&script.unit);
            script.reboots && is_unspent && self.units.iter().any(|action| action.name == script.unit)
        };
        let because = new.reboot_reasons(Some(old), &self.changes, new.scripts.iter().filter(asks));
        let reboots = new.reboots_in_turn() && !because.is_empty();
        let removes_pods = self.effects.iter().any(|effect| matches!(effect, Effect::RemovePods { .. }));
        let needs_drain = reboots || removes_pods || new.changes_kubelet_minor(Some(old));
        let changes_mount = old.mounts.iter().any(|mount| !new.mounts.contains(mount));
        (self.needs_drain, self.needs_reboot) = (needs_drain, changes_mount || !because.is_empty());
        let Some(rollout) = new.rollout.as_ref().filter(|_| !self.is_empty()) else { return self };
        let restarts = self.units.iter().any(UnitAction::disrupts) || !self.pods.is_empty();
        let drains =
            rollout.drain.as_ref().is_some_and(|drain| (needs_drain || restarts) && drain.applies(needs_drain));
        let slot = Effect::TakeSlot { pool: rollout.pool.clone() };
        self.effects.splice(..0, [slot].into_iter().chain(drains.then_some(Effect::Drain)));
        self.effects.extend(reboots.then_some(Effect::RebootInTurn { because }));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.units.is_empty()
            && self.pods.is_empty()
            && self.kernel.is_empty()
            && self.effects.is_empty()
    }
}

fn downloads(changes: &[Change], layout: &Layout) -> BTreeSet<String> {
    let source = |change: &Change| match layout.get(&change.path)? {
        Entry::File(file) => file.content.download().map(str::to_owned),
        Entry::Link(_) | Entry::Directory => None,
    };
    changes.iter().filter(|change| change.rewrites).filter_map(source).collect()
}

fn metadata(view: &View) -> Option<(Mode, &str, &str)> {
    match view {
        View::File { mode, owner, group, .. } => Some((*mode, owner, group)),
        View::OwnedDirectory(Access { mode, owner, group }) => Some((*mode, owner, group)),
        View::Link(_) | View::Directory => None,
    }
}

fn same_content((old, was): (&Plan, &Entry), (new, is): (&Plan, &Entry)) -> bool {
    let (Entry::File(was), Entry::File(is)) = (was, is) else { return was == is };
    let is_same_download = |name: &str| {
        old.downloads.get(name).zip(new.downloads.get(name)).is_some_and(|(old, new)| old.gives_same_bytes(new))
    };
    match (&was.content, &is.content) {
        (Content::Text(text), Content::Secret(secret)) | (Content::Secret(secret), Content::Text(text)) => {
            text.as_bytes() == secret.expose()
        }
        (was, is) if was != is => false,
        (_, Content::BootstrapKubeconfig) => old.bootstrap() == new.bootstrap(),
        (_, Content::Issued { name, .. }) => old.leaf(name) == new.leaf(name),
        (_, Content::ClusterCa) => old.ca_body() == new.ca_body(),
        (_, is) => is.download().is_none_or(is_same_download),
    }
}

/// A joined kubelet has a kubeconfig of its own, which follows the API server's address.
fn server_change(old: &Plan, new: &Plan) -> Option<Change> {
    let view = |server: &str| {
        let body = Body::Summary(format!("the kubelet's kubeconfig for {server}"));
        Some(View::File { mode: Mode::PRIVATE, owner: "root".into(), group: "root".into(), body })
    };
    let (was, is) = (old.server()?, new.server().filter(|_| new.control_plane.is_none())?);
    let path = new.join.as_ref()?.kubeconfig.clone();
    (was != is).then(|| Change { path, before: view(was), after: view(is), rewrites: true })
}

/// A kubeconfig that the kubelet takes as its own is written on the node, and is no file of the plan.
fn direct_change(old: Option<&Plan>, new: &Plan) -> Option<Change> {
    let join = new.join.as_ref().filter(|join| {
        matches!(join.bootstrap, crate::Bootstrap::Direct(_)) && old.and_then(Plan::bootstrap) != new.bootstrap()
    })?;
    let view = View::File { mode: Mode::PRIVATE, owner: "root".into(), group: "root".into(), body: Body::Secret };
    Some(Change { path: join.kubeconfig.clone(), before: old.map(|_| view.clone()), after: Some(view), rewrites: true })
}

/// Only the block is shown, since the rest of the file is the machine's.
fn hosts_change(old: &Plan, new: &Plan) -> Option<Change> {
    let view = |plan: &Plan| {
        let body = Body::of_bytes(&plan.hosts_file(b"", &BTreeSet::new()));
        Some(View::File { mode: Mode::PUBLIC, owner: "root".into(), group: "root".into(), body })
    };
    let (before, after) = (view(old), view(new));
    (before != after).then(|| Change { path: NodePath::fixed(HOSTS_FILE), before, after, rewrites: true })
}

impl Plan {
    pub fn labels_removed_since(&self, old: &Self) -> Vec<String> {
        let is_kept = |key: &&String| self.join.as_ref().is_some_and(|join| join.labels.contains_key(*key));
        old.join.iter().flat_map(|join| join.labels.keys()).filter(|key| !is_kept(key)).cloned().collect()
    }

    /// On a node whose scripts of `old` have all passed.
    fn script_runs_since(&self, old: &Self, changes: &[Change]) -> Vec<UnitAction> {
        let rewritten: BTreeSet<_> = changes.iter().filter(|change| change.rewrites).map(|it| &it.path).collect();
        let known = old.scripts_by_unit();
        let is_put_off =
            |script: &Script| script.stage == Stage::AfterReady && self.awaits_kubeadm() && old.join.is_none();
        let run = |script: &Script| {
            if !known.contains_key(&script.unit) {
                return Some(script.action(&[]));
            }
            let changed: Vec<NodePath> = script.inputs().into_iter().filter(|path| rewritten.contains(path)).collect();
            (script.when != When::Once && !changed.is_empty()).then(|| script.action(&changed))
        };
        self.scripts
            .iter()
            .filter(|script| !script.stage.is_of_reset() && !is_put_off(script))
            .filter_map(run)
            .collect()
    }

    /// From a node that has `old`, and no package, user or image that `old` did not ask for.
    fn effects_since(&self, old: &Self, changes: &[Change]) -> Vec<Effect> {
        let is_mounted =
            |mount: &Mount| old.mounts.iter().any(|was| (&was.path, &was.source) == (&mount.path, &mount.source));
        let mut effects: Vec<Effect> =
            self.mounts.iter().filter(|mount| !is_mounted(mount)).flat_map(|mount| mount.effects(true)).collect();
        let accounts = self.accounts.iter().filter(|(name, _)| !old.accounts.contains_key(*name));
        effects.extend(accounts.map(|(name, account)| Effect::AddUser { name: name.clone(), uid: account.uid }));
        let packages = |plan: &Self| -> BTreeSet<String> {
            plan.packages.iter().flat_map(|all| all.names.iter().chain(&all.extra_modules)).cloned().collect()
        };
        effects.extend((&packages(self) - &packages(old)).into_iter().map(|package| Effect::Install { package }));
        let because = old.pod_settings().changes(&self.pod_settings());
        effects.extend((!because.is_empty()).then_some(Effect::RemovePods { because }));
        let outdated = self
            .checkpoints
            .iter()
            .filter(|(path, policy)| old.checkpoints.get(*path).is_some_and(|old| old != *policy));
        effects.extend(outdated.map(|(path, _)| Effect::RemoveCheckpoint { path: path.clone() }));
        let hostname = self.hostname.clone().filter(|_| self.hostname != old.hostname);
        effects.extend(hostname.map(|name| Effect::SetHostname { name }));
        effects.extend((self.disables_swap && !old.disables_swap).then_some(Effect::DisableSwap));
        effects.extend(self.commands(Some(old), changes, &[]).into_iter().map(|command| Effect::Run { command }));

        let fetched = self.images_since(old, changes);
        effects.extend(fetched.iter().map(|key| self.image_effect(key)));
        let is_there = |key: &&String| self.images.contains_key(*key) && !fetched.contains(key);
        let pinned = self.pinned_images.difference(&old.pinned_images).filter(is_there);
        effects.extend(pinned.map(|image| Effect::Pin { image: image.clone() }));
        let unpinned = old.pinned_images.difference(&self.pinned_images);
        effects.extend(unpinned.map(|image| Effect::Unpin { image: image.clone() }));
        // A node in service reboots only in its turn.
        let rebooting =
            self.scripts.iter().filter(|script| script.reboots && old.join.is_none() && !self.is_preparation);
        effects.extend(rebooting.map(|script| Effect::Reboot { hook: script.unit.clone() }));
        let tasks = self.cloud_tasks.iter().filter(|task| !old.cloud_tasks.contains(task));
        effects.extend(tasks.map(|task| Effect::AskCloud { task: task.clone() }));
        let steps = self.control_plane.iter().flat_map(|new| new.steps_since(old.control_plane.as_ref()));
        effects.extend(steps.map(Effect::Kubeadm));
        effects
    }

    /// The keys of the images that are new, or whose archive is.
    fn images_since(&self, old: &Self, changes: &[Change]) -> Vec<&String> {
        let is_same = |key: &String, image: &Image| match (old.images.get(key), image) {
            (Some(Image::Import { download: was }), Image::Import { download: is }) => {
                old.downloads.get(was).zip(self.downloads.get(is)).is_some_and(|(was, is)| was.gives_same_bytes(is))
            }
            (_, Image::ImportFile { path, .. }) if changes.iter().any(|c| c.path == *path && c.rewrites) => false,
            (was, is) => was == Some(is),
        };
        self.images.iter().filter(|(key, image)| !is_same(key, image)).map(|(key, _)| key).collect()
    }
}
