//! Makes a node a bare machine again. Killed at any point, it can be run again.

use std::time::Duration;

use nodeup_cluster::Api;
use nodeup_host::systemd::Systemd;
use nodeup_host::{containers, cri, facts, teardown};
use nodeup_plan::{Action, Body, Change, Difference, Effect, Job, Plan, Stage, UNIT_SEARCH_PATH, UnitAction, View};
use nodeup_types::{GoDuration, Mode, NodePath, UnitName};

use crate::rollout::Leaving;
use crate::state::{DIRECTORY, State};
use crate::{Engine, Error, Report, jobs, kubelet_data, scripts};

const KUBELET: &str = "kubelet.service";
const TIMEOUT: GoDuration = GoDuration(Duration::from_secs(120));

pub struct ResetOptions {
    /// A mark stays behind that keeps the agent's unit from making a node again.
    pub holds: bool,
    /// The node is drained first, and its Node deleted.
    pub drains: bool,
    /// Deletes it, in place of the rollout's credential.
    pub operator: Option<Api>,
}

impl Engine {
    pub async fn reset(&self, options: ResetOptions, report: &Report) -> Result<(), Error> {
        if !Self::manages(&self.root) {
            return self.check_record(&State::default());
        }
        let systemd = self.systemd().await?;
        self.lock().await?;
        let mut state = State::load(&self.root, report)?;
        self.check_record(&state)?;
        let leaving = match options.drains {
            true => Some(report.step("drain", Leaving::drain(self, &state, options.operator, report)).await?),
            false => None,
        };
        if let Some(plan) = state.generation.as_ref().filter(|_| !state.history.is_reset) {
            self.begin(plan, report).await?.run_scripts(Stage::BeforeReset).await?;
        }
        state.begin_reset();
        state.save(&self.root)?;

        if let Some((plan, systemd)) = state.generation.as_ref().zip(systemd.as_ref()) {
            report.step("stop pods", stop_pods(systemd, plan, report)).await?;
        }
        if let Some(leaving) = leaving {
            leaving.delete_node(report).await?;
        }
        let data = kubelet_data::list(&self.root, &state);
        report.step("remove the kubelet's data", self.remove_trees(&data, report)).await?;
        let last_scripts = state.generation.as_ref().map(|plan| plan.only_scripts_of(Stage::AfterReset));
        let last_scripts = last_scripts.filter(|plan| !plan.scripts.is_empty());
        self.begin(last_scripts.as_ref().unwrap_or(&nothing(&state)), report).await?.converge().await?;
        for path in &state.history.to_unmount {
            match teardown::unmount(&self.root, path).await {
                Ok(true) => report.did(Effect::Unmount { path: path.clone() }),
                Ok(false) => {}
                Err(error) => report.warn(format!("{error}; it goes at the next boot")),
            }
        }
        // A failure ends nothing here, or a broken script would leave no way to finish.
        let mut outcome = Ok(());
        if let Some(plan) = &last_scripts {
            outcome = self.begin(plan, report).await?.run_scripts(Stage::AfterReset).await;
            self.begin(&nothing(&state), report).await?.converge().await?;
        }
        scripts::forget(&self.root)?;
        // Those that held others' files until now.
        State::load(&self.root, report)?.directories.iter().rev().for_each(|made| _ = self.root.remove_if_empty(made));
        self.cache.retain([]);
        self.forget(options.holds).and(outcome)
    }

    pub async fn preview_reset(&self, report: &Report) -> Result<(Plan, Difference), Error> {
        let mut state = State::load(&self.root, report)?;
        self.check_record(&state)?;
        state.begin_reset();
        let plan = nothing(&state);
        let mut difference = self.preview_upholding(state.clone(), &plan, report).await?;
        if let Some(left) = &state.generation {
            difference
                .changes
                .extend(kubelet_data::list(&self.root, &state).into_iter().map(|path| self.removal(path)));
            let scripts = left.scripts.iter().filter(|script| script.stage.is_of_reset() && self.root.is_machine());
            difference.units.extend(scripts.map(|script| script.action(&[])));
            let mounts = left.mounts.iter().rev().map(|mount| Effect::Unmount { path: mount.path.clone() });
            difference.effects.extend([Effect::StopPods].into_iter().chain(mounts).filter(|_| self.root.is_machine()));
        }
        Ok((plan, difference))
    }

    /// Someone has installed the agent anew, and so wants a node here again.
    pub async fn lift_reset(&self) -> Result<(), Error> {
        if !State::load(&self.root, &Report::quiet()).is_ok_and(|state| state.history.is_reset) {
            return Ok(());
        }
        self.lock().await?;
        let mut state = State::load(&self.root, &Report::quiet())?;
        state.history.is_reset = false;
        state.save(&self.root)
    }

    /// With no record of what to remove, a reset would report success over a node that runs on.
    fn check_record(&self, state: &State) -> Result<(), Error> {
        let unit = UNIT_SEARCH_PATH.iter().map(|directory| NodePath::fixed(directory).join(KUBELET));
        let is_installed = unit.filter(|path| !state.files.contains_key(path)).any(|path| self.root.exists(&path));
        let is_running = facts::is_running(&self.root, KUBELET);
        if state.generation.is_none() && (is_running || (is_installed && !state.history.is_reset)) {
            let how = if is_running { "running" } else { "installed" };
            let remedy = "apply this node's config, which takes it over, and then reset";
            return Err(Error::Failed(format!("the kubelet is {how}, but nodeup has no record of it; {remedy}")));
        }
        Ok(())
    }

    async fn remove_trees(&self, paths: &[NodePath], report: &Report) -> Result<(), Error> {
        for path in paths {
            let removal = self.removal(path.clone());
            teardown::unmount(&self.root, path).await?;
            teardown::remove_tree(&self.root, path)?;
            report.changed(removal);
        }
        Ok(())
    }

    fn removal(&self, path: NodePath) -> Change {
        let before = match self.root.is_directory(&path) {
            true => View::Directory,
            false => View::File { mode: Mode::PRIVATE, owner: "root".into(), group: "root".into(), body: Body::Secret },
        };
        Change { path, before: Some(before), after: None, rewrites: true }
    }

    fn forget(&self, holds: bool) -> Result<(), Error> {
        let directory = NodePath::fixed(DIRECTORY);
        for path in self.root.list(&directory).iter().filter(|path| **path != State::path()) {
            teardown::remove_tree(&self.root, path)?;
        }
        if holds {
            let mut state = State::default();
            state.history.is_reset = true;
            return state.save(&self.root);
        }
        self.root.remove(&State::path())?;
        self.root.remove_if_empty(&directory);
        Ok(())
    }
}

fn nothing(state: &State) -> Plan {
    let empty = Plan::new(TIMEOUT);
    Plan { unit_directory: state.generation.as_ref().unwrap_or(&empty).unit_directory.clone(), ..empty }
}

/// The kubelet goes first, or it would start them again. Through the runtime, their networks are taken down too.
async fn stop_pods(systemd: &Systemd, plan: &Plan, report: &Report) -> Result<(), Error> {
    let kubelet = UnitName::fixed(KUBELET);
    if systemd.status(&kubelet).await?.active != "inactive" {
        report.acted(&UnitAction {
            name: kubelet.clone(),
            action: Action::Stop,
            because: vec!["reset".into()],
            job: Job::Own(Action::Stop),
        });
        jobs::run_alone(systemd, Action::Stop, &kubelet, TIMEOUT).await?;
    }
    let Some(socket) = &plan.cri_socket else { return Ok(()) };
    if cri::probe(socket).await != cri::Answer::Serving {
        // Containers outlive the daemon.
        _ = jobs::run_alone(systemd, Action::Start, &UnitName::fixed("containerd.service"), TIMEOUT).await;
    }
    match containers::remove_pods(socket).await {
        Ok(()) => report.did(Effect::StopPods),
        Err(error) => report.warn(format!("pods may still be running: {error}; reboot to be rid of them")),
    }
    Ok(())
}
