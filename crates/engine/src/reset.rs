//! Makes a node a bare machine again. Killed at any point, it can be run again.

use std::time::Duration;

use futures_util::TryFutureExt;
use nodeup_host::systemd::Systemd;
use nodeup_host::{Root, containers, cri, facts, teardown};
use nodeup_kubeadm::{API_SERVER, Departure, Manifest, owned_files};
use nodeup_plan::{
    Action, Body, CONTAINERD_UNIT, Change, Difference, Effect, Job, KUBELET_UNIT, Plan, Script, Stage,
    UNIT_SEARCH_PATH, UnitAction, View,
};
use nodeup_types::{GoDuration, Invalid, Mode, NodePath, UnitName};

use crate::SIGNATURES;
use crate::apply::{kubelet_data, run_job, run_script};
use crate::state::{DIRECTORY, Phase, State};
use crate::{Context, Engine, Error, Intent, Purpose, Report, Run};

const TIMEOUT: GoDuration = GoDuration(Duration::from_secs(120));

/// A reset has two halves, so that the Node can be deleted between them.
pub struct Reset<'a> {
    engine: &'a Engine,
    state: State,
    report: &'a Report,
}

impl<'a> Reset<'a> {
    /// Takes the lock, and changes nothing. None on a machine that nodeup has never touched.
    pub async fn new(engine: &'a Engine, report: &'a Report) -> Result<Option<Self>, Error> {
        if !Engine::manages(engine.root()) {
            return check_has_record(engine.root(), &State::default()).map(|()| None);
        }
        if engine.root().is_machine() {
            Systemd::require()?;
        }
        engine.lock().await?;
        let state = State::load(engine.root(), report)?;
        check_has_record(engine.root(), &state)?;
        check_kubeadm_has_left(engine.root(), &state)?;
        Ok(Some(Self { engine, state, report }))
    }

    /// For a control plane. It refuses to take a member from etcd unless the node `drains`, and that is safe.
    pub async fn check_etcd(&self, drains: bool) -> Result<Option<Departure>, Error> {
        check_etcd(self.engine.root(), &self.state, drains).await
    }

    /// The first half: the `before-reset` scripts run, and then the kubelet and the pods stop.
    pub async fn stop(&mut self) -> Result<(), Error> {
        if let Some(plan) = self.state.plan.as_ref().filter(|_| !self.state.history.phase.is_reset()) {
            self.run_scripts(plan, Stage::BeforeReset).await?;
        }
        self.state.begin_reset();
        self.state.save(self.engine.root())?;
        let Some(plan) = self.state.plan.as_ref().filter(|_| self.engine.root().is_machine()) else { return Ok(()) };
        let plan = Plan { cri_socket: plan.cri_socket.clone(), ..empty_plan(&self.state) };
        self.report.step("stop pods", stop_pods(&self.context(&plan).await?)).await
    }

    /// Comes between the halves, so that a cluster's last copy of its data is not deleted with the node.
    pub async fn keep_etcd_data(&self, departure: &Departure) -> Result<(), Error> {
        if let Some(copy) = departure.keep_data(&self.state.control_plane).await? {
            self.report.warn(format!("etcd's data is kept in {copy}; it holds the cluster's Secrets"));
        }
        Ok(())
    }

    /// The second half. With `leaves_marker`, a state stays that keeps nodeup's unit from making a node again.
    pub async fn remove(self, leaves_marker: bool) -> Result<(), Error> {
        let (root, state, report) = (self.engine.root(), &self.state, self.report);
        report.step("remove the kubelet's data", self.remove_kubelet_data()).await?;
        let mut without_control_plane = state.clone();
        without_control_plane.forget_control_plane();
        without_control_plane.save(root)?;
        let last_scripts = state.plan.as_ref().map(|plan| plan.only_scripts_of(Stage::AfterReset));
        let last_scripts = last_scripts.filter(|plan| !plan.scripts.is_empty());
        self.converge(last_scripts.as_ref().unwrap_or(&empty_plan(state))).await?;
        if let Phase::Reset { to_unmount } = &state.history.phase {
            for path in to_unmount {
                match teardown::unmount(root, path).await {
                    Ok(true) => report.did(Effect::Unmount { path: path.clone() }),
                    Ok(false) => {}
                    Err(error) => report.warn(format!("{error}; it goes at the next boot")),
                }
            }
        }
        // A failure ends nothing here, or a broken script would leave no way to finish.
        let mut outcome = Ok(());
        if let Some(plan) = &last_scripts {
            outcome = self.run_scripts(plan, Stage::AfterReset).await;
            self.converge(&empty_plan(state)).await?;
        }
        for markers in [Script::BOOT_MARKERS, Script::LASTING_MARKERS] {
            teardown::remove_tree(root, &NodePath::fixed(markers))?;
        }
        // These directories held others' files until now.
        State::load(root, report)?.directories.iter().rev().for_each(|made| _ = root.remove_if_empty(made));
        self.engine.cache.retain([]);
        remove_state(root, leaves_marker).and(outcome)
    }

    /// The plan that a reset applies, and what it would do.
    pub async fn preview(engine: &Engine, drains: bool, report: &Report) -> Result<(Plan, Difference), Error> {
        let (root, mut state) = (engine.root(), State::load(engine.root(), report)?);
        check_has_record(root, &state)?;
        check_kubeadm_has_left(root, &state)?;
        let departure = check_etcd(root, &state, drains).await?;
        state.begin_reset();
        let plan = empty_plan(&state);
        let run = Run::new(engine, &plan, state.clone(), Intent::to(Purpose::Reconcile), report).await?;
        let mut difference = run.preview().await?.difference();
        difference.changes.extend(data(root, &state).into_iter().map(|path| removal(root, path)));
        if let Some(current) = state.plan.as_ref().filter(|_| root.is_machine()) {
            let scripts = current.scripts.iter().filter(|script| script.stage.is_of_reset());
            difference.units.extend(scripts.map(|script| script.action(&[])));
            let mounts = current.mounts.iter().rev().map(|mount| Effect::Unmount { path: mount.path.clone() });
            difference.effects.extend([Effect::StopPods].into_iter().chain(mounts));
        }
        difference.effects.extend(departure.filter(Departure::removes_member).map(|_| Effect::LeaveEtcd));
        Ok((plan, difference))
    }

    async fn converge(&self, plan: &Plan) -> Result<(), Error> {
        let state = State::load(self.engine.root(), self.report)?;
        let mut run = Run::new(self.engine, plan, state, Intent::to(Purpose::Reconcile), self.report).await?;
        Box::pin(run.converge()).await
    }

    async fn context<'p>(&'p self, plan: &'p Plan) -> Result<Context<'p>, Error> {
        Context::new(self.engine, plan, self.state.clone(), Intent::to(Purpose::Reconcile), self.report)
            .connected()
            .await
    }

    async fn run_scripts(&self, plan: &Plan, stage: Stage) -> Result<(), Error> {
        let context = self.context(plan).await?;
        for script in plan.scripts_of(stage).filter(|_| context.root.is_machine()) {
            run_script(&context, script).await?;
        }
        Ok(())
    }

    async fn remove_kubelet_data(&self) -> Result<(), Error> {
        let root = self.engine.root();
        for path in data(root, &self.state) {
            let change = removal(root, path);
            teardown::unmount(root, &change.path).await?;
            teardown::remove_tree(root, &change.path)?;
            self.report.changed(change);
        }
        Ok(())
    }
}

async fn check_etcd(root: &Root, state: &State, drains: bool) -> Result<Option<Departure>, Error> {
    match state.plan.as_ref().filter(|_| !state.control_plane.is_empty() && root.is_machine()) {
        Some(plan) => Ok(Some(Box::pin(Departure::check(root, plan, drains)).await?)),
        None => Ok(None),
    }
}

/// What the kubelet and kubeadm have written.
fn data(root: &Root, state: &State) -> Vec<NodePath> {
    let of_kubeadm = state.plan.iter().flat_map(|plan| owned_files(root, plan, &state.control_plane));
    kubelet_data::list(root, state).into_iter().chain(of_kubeadm).collect()
}

/// With no record of what to remove, a reset would report success over a node that runs on.
fn check_has_record(root: &Root, state: &State) -> Result<(), Error> {
    let unit = UNIT_SEARCH_PATH.iter().map(|directory| NodePath::fixed(directory).join(KUBELET_UNIT));
    // `/lib` is usually `/usr/lib`, so one file has two of these paths.
    let (ours, others): (Vec<_>, Vec<_>) = unit.partition(|path| state.files.contains_key(path));
    let is_ours = |path: &NodePath| ours.iter().any(|it| root.follow(it) == root.follow(path));
    let is_installed = others.iter().any(|path| root.exists(path) && !is_ours(path));
    let is_running = facts::is_running(root, KUBELET_UNIT);
    if state.plan.is_none() && (is_running || (is_installed && !state.history.phase.is_reset())) {
        let how = if is_running { "running" } else { "installed" };
        let remedy = "apply this node's config, which takes it over, and then reset";
        return Err(Error::Failed(format!("the kubelet is {how}, but nodeup has no record of it; {remedy}")));
    }
    Ok(())
}

/// A control plane that someone else's kubeadm has built has an etcd member, which only that kubeadm removes.
fn check_kubeadm_has_left(root: &Root, state: &State) -> Result<(), Invalid> {
    let manifest = Manifest::path(API_SERVER);
    let is_worker =
        |plan: &Plan| plan.join.is_some() && plan.control_plane.is_none() && !plan.files.contains_key(&manifest);
    if state.plan.as_ref().is_some_and(is_worker) && root.exists(&manifest) {
        return Err(Invalid::new("kubeadm has made this node a control plane", "run `kubeadm reset` first"));
    }
    Ok(())
}

fn removal(root: &Root, path: NodePath) -> Change {
    let before = match root.is_directory(&path) {
        true => View::Directory,
        false => View::File { mode: Mode::PRIVATE, owner: "root".into(), group: "root".into(), body: Body::Secret },
    };
    Change { path, before: Some(before), after: None, rewrites: true }
}

fn remove_state(root: &Root, leaves_marker: bool) -> Result<(), Error> {
    let directory = NodePath::fixed(DIRECTORY);
    // The unit that is left must not take a config that the node has seen retired.
    let stays = |path: &NodePath| *path == State::path() || (leaves_marker && path.as_str() == SIGNATURES);
    for path in root.list(&directory).iter().filter(|path| !stays(path)) {
        teardown::remove_tree(root, path)?;
    }
    if leaves_marker {
        let mut state = State::default();
        state.begin_reset();
        return state.save(root);
    }
    root.remove(&State::path())?;
    root.remove_if_empty(&directory);
    Ok(())
}

fn empty_plan(state: &State) -> Plan {
    let empty = Plan::new(TIMEOUT);
    Plan { unit_directory: state.plan.as_ref().unwrap_or(&empty).unit_directory.clone(), ..empty }
}

/// The kubelet goes first, or it would start them again. Through the runtime, their networks are taken down too.
async fn stop_pods(context: &Context<'_>) -> Result<(), Error> {
    let (kubelet, report, action) = (UnitName::fixed(KUBELET_UNIT), context.report, Action::Stop);
    if context.status(&kubelet).await?.active != "inactive" {
        report.acted(&UnitAction {
            name: kubelet.clone(),
            action,
            because: vec!["reset".into()],
            job: Job::Own(action),
        });
        run_job(context, action, &kubelet).await?;
    }
    let Some(socket) = &context.plan.cri_socket else { return Ok(()) };
    if cri::probe(socket).await != cri::Readiness::Serving {
        // Containers outlive the daemon.
        _ = run_job(context, Action::Start, &UnitName::fixed(CONTAINERD_UNIT)).await;
    }
    // containerd reports an error for a container that ends by itself just as it is being stopped.
    let remove = || containers::remove_pods(socket);
    match remove().or_else(|_| remove()).or_else(|_| remove()).await {
        Ok(()) => report.did(Effect::StopPods),
        Err(error) => report.warn(format!("pods may still be running: {error}; reboot to be rid of them")),
    }
    Ok(())
}
