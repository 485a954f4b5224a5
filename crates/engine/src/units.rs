//! Which units are owed a restart: for files that this run writes, for what an earlier run left undone,
//! and for inputs that someone else has changed.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use nodeup_host::systemd::{Status, Systemd, own_service};
use nodeup_host::{Root, facts};
use nodeup_plan::{
    Causes, Change, Definition, Definitions, Goal, Tree, UNIT_SEARCH_PATH, UnitAction, UnitSource, UnitState, decide,
};
use nodeup_types::{Invalid, NodePath, UNIT_DIRECTORY, UnitName};

use crate::Error;
use crate::context::Context;
use crate::membership::Membership;
use crate::outlook::Outlook;
use crate::state::{Inputs, State};
use crate::survey::FSTAB;

pub(crate) struct Units {
    pub(crate) definitions: Definitions,
    pub(crate) statuses: BTreeMap<UnitName, Status>,
}

impl Units {
    /// Updates what `state` owes, in memory.
    pub(crate) async fn assess(
        context: &Context<'_>,
        systemd: &Systemd,
        state: &mut State,
        changes: &[Change],
        membership: &Membership,
    ) -> Result<Self, Error> {
        let removed = changes.iter().filter(|change| change.after.is_none()).map(|change| &change.path).collect();
        let tree = Outlook { plan: context.plan.layout(), removed, ..Outlook::of_disk(context.root) };
        let is_joined = membership.joined.is_some();
        let mut definitions = Definitions::new(context.plan, state.generation.as_ref(), changes, &tree, is_joined);
        check_overrides(context, &definitions)?;
        warn_of_hidden_units(context, &tree);
        state.owed.keys().for_each(|name| _ = definitions.follow(name.clone()));
        state.effects.os_units.restore(context, &mut definitions);
        let mut units = Self { definitions, statuses: BTreeMap::new() };
        units.observe(systemd).await?;
        units.settle(context.root, state);

        let mut causes = units.stale(context.root, state);
        units.definitions.add_causes(changes, &mut causes);
        // Restarting the unit that we are starting in would kill this run.
        if let Some(own) = own_service().filter(|own| units.statuses.get(own).is_some_and(|status| status.has_job))
            && causes.remove(&own).is_some()
        {
            context.report.warn(format!("{own} is running nodeup, so its change takes effect at its next start"));
        }
        let mut news = changes.iter().map(|change| &change.path).filter(|path| !state.boot.stand_ins.contains(*path));
        state.reload_is_owed |= news.any(|path| is_read_by_systemd(path) || path.as_str() == FSTAB);
        check_kill_mode(context, &units.definitions, &causes)?;
        owe(state, causes);
        Ok(units)
    }

    pub(crate) async fn observe(&mut self, systemd: &Systemd) -> Result<(), Error> {
        let statuses =
            self.definitions.keys().map(async |name| systemd.status(name).await.map(|status| (name.clone(), status)));
        self.statuses = try_join_all(statuses).await?.into_iter().collect();
        Ok(())
    }

    /// For a unit that the run stops before its other jobs.
    pub(crate) fn expect_stopped(&mut self, name: &UnitName) {
        self.statuses.entry(name.clone()).and_modify(|status| status.active = "inactive".into());
    }

    pub(crate) fn actions(&self, state: &State) -> Vec<UnitAction> {
        let causes = state.owed.iter().map(|(name, owed)| (name.clone(), owed.because.clone())).collect();
        decide(&self.definitions, &causes, |name| self.state_of(name))
    }

    /// Whether, as last observed, each unit is as it should be and none is on its way anywhere.
    pub(crate) fn are_at_rest(&self, state: &State) -> bool {
        let is_at_rest = |(name, status): (&UnitName, &Status)| {
            let is_needed = self.is_required(name) && self.is_to_run(name);
            !status.has_job && self.state_of(name) != UnitState::Starting && (status.is_active() || !is_needed)
        };
        state.owed.is_empty() && self.actions(state).is_empty() && self.statuses.iter().all(is_at_rest)
    }

    pub(crate) fn state_of(&self, name: &UnitName) -> UnitState {
        let Some((status, definition)) = self.statuses.get(name).zip(self.definitions.get(name)) else {
            return UnitState::Stopped;
        };
        match status.active.as_str() {
            _ if status.is_active() => UnitState::Running,
            "activating" => UnitState::Starting,
            "inactive" if status.has_job => UnitState::Starting,
            "inactive" if has_finished(status, definition) => UnitState::Finished,
            "failed" => UnitState::Failed,
            _ => UnitState::Stopped,
        }
    }

    /// Clears each debt whose restart has happened, and notes the inputs of units that owe nothing.
    pub(crate) fn settle(&self, root: &Root, state: &mut State) {
        state.owed.retain(|name, owed| {
            let Some((now, old)) = self.statuses.get(name).zip(owed.replaces.as_ref()) else { return true };
            let is_new = now.invocation != *old && !now.invocation.is_empty();
            !(is_new || (now.was_skipped && !now.has_job))
        });
        state.boot.inputs.retain(|name, _| self.is_to_run(name));
        let stale = self.stale(root, state);
        for name in self.definitions.keys().filter(|name| self.is_to_run(name)) {
            let is_up = matches!(self.state_of(name), UnitState::Running | UnitState::Finished);
            if is_up && !stale.contains_key(name) && !state.owed.contains_key(name) {
                let known = state.boot.inputs.remove(name);
                let mut inputs = self.inputs_now(root, name);
                // Those that are no longer inputs stay, so that a run that changes nothing saves nothing.
                inputs.files.extend(
                    known
                        .filter(|known| known.invocation == inputs.invocation)
                        .into_iter()
                        .flat_map(|known| known.files),
                );
                state.boot.inputs.insert(name.clone(), inputs);
            }
        }
    }

    /// A hook may change a service's inputs after it has started, so they are noted before its job.
    /// A oneshot may write its own, so those are noted after it.
    pub(crate) fn note_inputs_before_job(&self, root: &Root, state: &mut State, name: &UnitName) {
        let is_oneshot =
            self.definitions.get(name).is_some_and(|unit| unit.file.value("Service", "Type") == Some("oneshot"));
        state.boot.inputs.remove(name);
        if self.is_to_run(name) && !is_oneshot {
            state.boot.inputs.insert(name.clone(), self.inputs_now(root, name));
        }
    }

    fn inputs_now(&self, root: &Root, name: &UnitName) -> Inputs {
        let paths = self.definitions.get(name).into_iter().flat_map(|definition| &definition.inputs);
        Inputs {
            invocation: self.statuses.get(name).map(|status| status.invocation.clone()).unwrap_or_default(),
            files: paths.map(|path| (path.clone(), root.digest(path))).collect(),
        }
    }

    /// The inputs whose content differs from what each unit started with.
    pub(crate) fn stale(&self, root: &Root, state: &State) -> Causes {
        let mut causes = Causes::new();
        for (name, then) in state.boot.inputs.iter().filter(|(name, _)| self.is_to_run(name)) {
            let Some((definition, status)) = self.definitions.get(name).zip(self.statuses.get(name)) else { continue };
            // If both the content and the invocation are new, only the clock can tell which came first.
            let was_read = |path: &NodePath| {
                let times = root.changed_at(path).zip(status.started);
                status.invocation != then.invocation && times.is_some_and(|(changed, started)| changed < started)
            };
            let has_changed = |path: &&NodePath| match then.files.get(*path) {
                // systemd reads these at a reload and not at a start, and they count when they come or go.
                digest if is_read_by_systemd(path) => root.digest(path) != digest.copied().flatten(),
                Some(digest) => definition.inputs.contains(*path) && root.digest(path) != *digest && !was_read(path),
                None => false,
            };
            let changed: BTreeSet<NodePath> =
                definition.inputs.iter().chain(then.files.keys()).filter(has_changed).cloned().collect();
            if !changed.is_empty() {
                causes.insert(name.clone(), changed);
            }
        }
        causes
    }

    pub(crate) fn is_to_run(&self, name: &UnitName) -> bool {
        self.definitions.get(name).is_some_and(|unit| unit.goal == Goal::Run)
    }

    pub(crate) fn is_required(&self, name: &UnitName) -> bool {
        self.definitions.get(name).is_some_and(|unit| unit.required)
    }
}

/// kubeadm's package, for one, has a drop-in that runs its own kubelet with its own flags.
fn check_overrides(context: &Context<'_>, definitions: &Definitions) -> Result<(), Error> {
    for (name, definition) in definitions.iter().filter(|(_, definition)| definition.required) {
        let Some(drop_in) = &definition.overridden_by else { continue };
        let cause = format!("{drop_in} replaces the command of {name}, so parts of the config have no effect");
        if drop_in.beneath(UNIT_DIRECTORY).is_some() {
            context.report.warn(cause);
            continue;
        }
        let mask = format!("{UNIT_DIRECTORY}/{name}.d/{}", drop_in.name());
        return Err(Error::Failed(format!("{cause}; remove its package, or add an empty {mask} to `files`")));
    }
    Ok(())
}

/// Containers outlive a restart of containerd only if systemd leaves their shims alone.
fn check_kill_mode(context: &Context<'_>, definitions: &Definitions, causes: &Causes) -> Result<(), Invalid> {
    let name = UnitName::fixed("containerd.service");
    match definitions.get(&name).and_then(|unit| unit.file.value("Service", "KillMode")) {
        Some(mode @ ("control-group" | "mixed"))
            if causes.contains_key(&name) && facts::has_containers(context.root) =>
        {
            let cause = format!("with KillMode={mode}, this restart of {name} would kill every pod");
            Err(Invalid::new(cause, "remove that line from its drop-in"))
        }
        _ => Ok(()),
    }
}

/// A file in `/etc`, or a mask, wins over the plan's in the distribution's directory.
fn warn_of_hidden_units(context: &Context<'_>, tree: &Outlook<'_>) {
    let plan = context.plan;
    for (name, unit) in &plan.units {
        let (ours, strongest) = (plan.unit_path(name), name.path());
        let is_written = matches!(unit.source, UnitSource::Text(_)) && !unit.wanted.is_off();
        if is_written && tree.has(&strongest) && context.root.locate(&strongest).ok() != context.root.locate(&ours).ok()
        {
            context.report.warn(format!("{strongest} hides {ours}, which then has no effect; remove it"));
        }
    }
}

pub(crate) fn owe(state: &mut State, causes: Causes) {
    for (name, paths) in causes {
        state.reload_is_owed |= paths.iter().any(is_read_by_systemd);
        let owed = state.owed.entry(name).or_default();
        owed.because.extend(paths);
        owed.replaces = None;
    }
}

pub(crate) fn is_read_by_systemd(path: &NodePath) -> bool {
    UNIT_SEARCH_PATH.iter().any(|directory| path.beneath(directory).is_some())
}

/// For an inactive unit: whether it ran to its end, rather than was stopped, reset or never started.
fn has_finished(status: &Status, definition: &Definition) -> bool {
    let file = &definition.file;
    let forgives = file.value("Service", "SuccessExitStatus").is_some()
        || file.values("Service", "ExecStart").iter().any(|command| command.starts_with('-'));
    let is_daemon = file.value("Service", "Restart") == Some("always");
    status.was_skipped || (!is_daemon && status.exit_status.is_some_and(|code| code == 0 || forgives))
}
