//! One run, as a list of phases.

use std::collections::BTreeMap;

use futures_util::future::try_join;
use nodeup_fetch::Asset;
use nodeup_host::systemd::{Status, Systemd};
use nodeup_host::{facts, sandbox};
use nodeup_plan::{Difference, Stage};
use nodeup_types::{NodePath, UnitName};

use crate::context::{Context, Purpose};
use crate::effects::cloud::{self, Moment};
use crate::effects::images::Images;
use crate::effects::{Groundwork, labels, machine};
use crate::membership::{Membership, Reach};
use crate::permit::{self, Permit};
use crate::proof::{self, Baseline, Before};
use crate::running_pods::Removal;
use crate::startup::{Activity, start};
use crate::state::State;
use crate::survey::{Owners, Survey};
use crate::units::Units;
use crate::verify::Health;
use crate::{
    Error, admission, assets, capacity, certificates, checkpoints, commit, contents, forecast, head_start, inheritance,
    jobs, kernel, node_object, originals, pods, scripts, verify,
};

pub(crate) struct Run<'a> {
    context: Context<'a>,
    /// None beneath `--root`, where nothing runs.
    systemd: Option<Systemd>,
    state: State,
    was_joined: bool,
    /// The units as this run found them, if it then had nothing to do.
    resting: BTreeMap<UnitName, Status>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(context: Context<'a>, systemd: Option<Systemd>, mut state: State) -> Self {
        state.enter_boot(facts::boot_id(context.root));
        state.follow_respelled_paths(context.root, context.plan);
        state.copies.extend(state.needed_copies());
        Self { context, systemd, state, was_joined: false, resting: BTreeMap::new() }
    }

    /// Converges and verifies, and then leaves in the cache only what this generation and the earlier one need.
    pub(crate) async fn complete(&mut self) -> Result<(), Error> {
        let was_settled = self.state.history.is_verified.then(|| self.state.downloads.clone());
        Box::pin(self.converge()).await?;
        Box::pin(self.verify()).await?;
        if !self.context.plan.is_preparation
            && let Err(error) = originals::keep_downloads(&self.context, &self.state)
        {
            self.context.report.warn(format!("going back to this generation may need the network: {error}"));
        }
        if was_settled.as_ref() != Some(&self.state.downloads) {
            self.context.learned.verified_blobs.take();
            let earlier = self.state.history.earlier.iter().flat_map(|earlier| &earlier.downloads);
            self.context.cache.retain(earlier.chain(&self.state.downloads));
        }
        self.state.save(self.context.root)
    }

    pub(crate) async fn preview(&mut self) -> Result<Difference, Error> {
        forecast::dry_run(&mut self.context, self.systemd.as_ref(), &self.state).await
    }

    /// The scripts of one stage of a reset.
    pub(crate) async fn run_scripts(&self, stage: Stage) -> Result<(), Error> {
        let Some(systemd) = &self.systemd else { return Ok(()) };
        for script in self.context.plan.scripts_of(stage) {
            scripts::run(&self.context, systemd, script).await?;
        }
        Ok(())
    }

    pub(crate) async fn converge(&mut self) -> Result<(), Error> {
        let removal = self.protect_pods().await?;

        // Gather. On a new node the first scripts may be what makes a download or a source work.
        let is_live = facts::is_running(self.context.root, "kubelet.service");
        let may_run_scripts =
            self.context.permit == Permit::Disrupt || !scripts::may_disrupt(&self.context, &self.state);
        if let Some(systemd) = self.systemd.as_ref().filter(|_| !is_live && may_run_scripts) {
            first_scripts(&self.context, systemd, &mut self.state, &Membership::default(), &Before::unseen()).await?;
        }
        let membership = self.gather().await?;
        let (context, state, report) = (&self.context, &mut self.state, self.context.report);
        let Some(systemd) = &self.systemd else { return write_tree(context, state, &membership).await };
        permit::check(context, systemd, state, &membership).await?;
        let before = Before::look(context, systemd, state).await?;

        // Stage: files can go only where their volume is, and only to a user who exists.
        if is_live {
            first_scripts(context, systemd, state, &membership, &before).await?;
        }
        let groundwork = Groundwork::assess(context, state, Reach::Everything).await?;
        groundwork.lay(context, Some(systemd), state, &membership).await?;
        let survey = Survey::take(context, state, &membership, Owners::Known)?;
        let changes = survey.changes();
        let staged = report.step("stage files", async { commit::stage(context, state, &survey) }).await?;
        kernel::pending(context, state)?;
        let images = Images::new(context).await;
        if !images.pending(state, &changes).await?.is_empty() && images.can_go_first(&changes) {
            images.place(state).await?;
        }
        cloud::perform(context, state, Moment::BeforeWriting).await?;
        let mut units = Units::assess(context, systemd, state, &changes, &membership).await?;
        let due = Difference {
            units: units.actions(state),
            pods: pods::assess(context, state, &changes),
            ..Difference::default()
        };
        if context.permit < Permit::Disrupt && Permit::needed_for(context, state, &due) == Permit::Disrupt {
            return Err(Permit::Disrupt.lacking(context, state));
        }
        kernel::try_sysctls(context, state)?;
        if let Some(removal) = removal {
            removal.perform(context, systemd).await?;
        }

        // Record: from here on, every restart and the proof are owed on disk.
        if state.is_new(context, &survey) {
            state.advance(context, &survey, before.health);
        }
        before.owe_proof(state, !changes.is_empty());
        state.effects.os_units.note(context.plan, state.generation.as_ref(), &due.units);
        commit::record_intent(context, state, &survey)?;

        // Commit.
        jobs::stop_unwanted(context, systemd, state, &units).await?;
        report.step("write files", async { commit::commit(context, state, &survey, staged) }).await?;
        head_start::remove_stand_ins(context.root, state)?;
        labels::restore(context, state).await?;
        kernel::apply(context, state)?;
        machine::apply(context).await?;
        checkpoints::remove_outdated(context)?;
        if report.step("start units", start(context, systemd, state, &mut units)).await? == Activity::None {
            self.resting = units.statuses;
        }
        state.effects.os_units.settle(context.plan);
        state.boot.inputs.retain(|name, _| context.plan.units.contains_key(name));
        pods::restart(context, systemd, state, due.pods).await
    }

    /// Refuses a change that running pods cannot survive, unless the node's pool is going to drain it.
    async fn protect_pods(&self) -> Result<Option<Removal>, Error> {
        let context = &self.context;
        let removal = Removal::assess(context, &self.state);
        if let Some(removal) = removal.as_ref().filter(|_| !context.will_be_drained()) {
            removal.refuse_under_pods(context, &self.state, Reach::Everything).await?;
        }
        capacity::check(context, &self.state).await?;
        match node_object::protect_pods(context, &self.state).await {
            Err(_) if context.will_be_drained() => Err(Permit::Disrupt.lacking(context, &self.state)),
            verdict => Ok(verdict.map(|()| removal)?),
        }
    }

    /// Gets everything that comes from elsewhere. A failure leaves a live node as it was.
    async fn gather(&mut self) -> Result<Membership, Error> {
        contents::gather(&mut self.context, &self.state, Reach::Everything).await?;
        let (context, before, state) = (&self.context, &self.state.clone(), &mut self.state);
        let needed = &assets::needed(context, before)? | &Images::new(context).await.downloads(before);
        let find_cluster = async {
            let membership = Membership::resolve(context, before, Reach::Everything).await?;
            // The way back must not depend on the API server.
            if context.purpose != Purpose::Return {
                admission::check(context, before, &membership).await?;
            }
            Ok::<_, Error>((inheritance::of_new(context, &membership).await?, membership))
        };
        let meanwhile = async {
            let (inherited, membership) = context.report.step("find the cluster", find_cluster).await?;
            membership.remember(context.plan.join.as_ref(), state);
            if let Some(systemd) = self.systemd.as_ref().filter(|_| !needed.is_empty()) {
                head_start::take(context, systemd, state, &membership).await?;
            }
            Ok((inherited, membership))
        };
        let (fetched, (inherited, membership)) = try_join(assets::fetch(context, before, &needed), meanwhile).await?;
        let blobs = fetched.values().flat_map(Asset::blobs);
        context.learned.verified_blobs.borrow_mut().extend(blobs.map(|digest| context.cache.blob(digest)));
        self.state.downloads.extend(fetched);
        if let Err(other_settings) = inheritance::check(context, inherited) {
            return self.state.save(context.root).and(Err(other_settings));
        }
        crate::api_proxy::complete_environment(&mut self.context, &membership);
        self.was_joined = membership.joined.is_some();
        Ok(membership)
    }

    async fn verify(&mut self) -> Result<(), Error> {
        let (context, state) = (&self.context, &mut self.state);
        let Some(systemd) = &self.systemd else {
            state.history.approve();
            return state.save(context.root);
        };
        if context.plan.is_preparation {
            state.baseline = None;
        } else if state.baseline.is_none() && !context.report.is_empty() {
            state.baseline = Some(Baseline::default());
            state.save(context.root)?;
        }
        let owing = state.clone();
        let verifying =
            context.report.step("verify", verify::node(context, systemd, state, self.was_joined, &self.resting));
        let verdict = proof::blame_first(verifying, proof::prove(context, systemd, &owing)).await;
        if let (Err(_), Some(socket)) = (&verdict, &context.plan.cri_socket) {
            _ = sandbox::sweep(socket).await;
        }
        (state.runtimes, state.baseline) = (verdict?.1, None);
        certificates::register(context).await?;
        if context.plan.images.is_empty() || owing.baseline.is_some() {
            // Only pins are left to do.
            Images::new(context).await.place(state).await?;
        }
        state.boot.has_succeeded = true;
        state.history.approve();
        state.save(context.root)?;
        scripts::after_ready(context, systemd).await?;
        cloud::perform(context, state, Moment::AfterSuccess).await
    }
}

/// All that a run does beneath `--root`, once it has gathered.
async fn write_tree(context: &Context<'_>, state: &mut State, membership: &Membership) -> Result<(), Error> {
    Groundwork::assess(context, state, Reach::Everything).await?.lay(context, None, state, membership).await?;
    let survey = Survey::take(context, state, membership, Owners::Known)?;
    let staged = context.report.step("stage files", async { commit::stage(context, state, &survey) }).await?;
    if state.is_new(context, &survey) {
        state.advance(context, &survey, Health::Broken);
    }
    commit::record_intent(context, state, &survey)?;
    context.report.step("write files", async { commit::commit(context, state, &survey, staged) }).await?;
    checkpoints::remove_outdated(context)
}

/// Runs the scripts that come before everything else, so that a failure is one to go back from.
async fn first_scripts(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    membership: &Membership,
    before: &Before,
) -> Result<(), Error> {
    if scripts::outstanding(context, Stage::BeforeInstall).is_empty() {
        return Ok(());
    }
    let is_on_a_volume =
        |path: &NodePath| context.plan.mounts.iter().any(|mount| path.beneath(mount.path.as_str()).is_some());
    let survey = Survey::take(context, state, membership, Owners::MayCome)?.only(|path| !is_on_a_volume(path));
    if facts::is_running(context.root, "kubelet.service") {
        commit::stage(context, state, &survey)?;
    }
    let is_on_trial = state.is_new(context, &survey) && (before.health != Health::Broken || state.has_way_back());
    let outcome = scripts::before_install(context, systemd, state).await;
    if is_on_trial && context.purpose == Purpose::Apply && matches!(outcome, Err(Error::Unhealthy(_))) {
        state.advance(context, &survey, before.health);
        (state.generation, state.history.rejected) = (Some(context.plan.clone()), None);
        state.save(context.root)?;
    }
    outcome
}
