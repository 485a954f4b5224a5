//! The order of a run. This file owns it, and each step's work is in the folder of its phase.

use std::collections::BTreeMap;

use nodeup_host::facts;
use nodeup_host::systemd::{Status, Systemd};
use nodeup_kubeadm::Moment;
use nodeup_plan::{KUBELET_UNIT, Plan, Reach, Stage};
use nodeup_types::UnitName;

use crate::apply::{self, KubeadmSteps, Starter};
use crate::changeset::Changeset;
use crate::observed::{Progress, Units};
use crate::state::{CloudStep, Health, State};
use crate::verify::{self, Before};
use crate::{Context, Engine, Error, Impact, Intent, Report, SlotRequest, decide, observe, resolve};

const STAGING: &str = "stage files";

pub struct Run<'a> {
    context: Context<'a>,
    /// None beneath `--root`, where nothing runs.
    systemd: Option<Systemd>,
    state: State,
    progress: Progress,
    /// The units as this run found them, if it then had nothing to do.
    idle_units: BTreeMap<UnitName, Status>,
    last_cloud_steps: Vec<CloudStep>,
}

impl<'a> Run<'a> {
    /// A run that is to change anything needs [`Engine::lock`], from before `state` was loaded.
    pub async fn new(
        engine: &'a Engine,
        plan: &'a Plan,
        mut state: State,
        intent: Intent,
        report: &'a Report,
    ) -> Result<Self, Error> {
        let (context, systemd) = (Context::new(engine, plan, intent, report), engine.systemd().await?);
        state.enter_boot(facts::boot_id(context.root));
        state.follow_links(context.root, plan);
        state.claim_copies();
        let (progress, idle_units, last_cloud_steps) = Default::default();
        Ok(Self { context, systemd, state, progress, idle_units, last_cloud_steps })
    }

    /// The dry run. It changes nothing, downloads nothing, and runs no source's command.
    pub async fn preview(mut self) -> Result<Changeset, Error> {
        self.context.intent.reach = Reach::Disk;
        resolve::resolve(&mut self.context, &mut self.state, async |_, _| Ok(())).await?;
        let changeset = self.decide().await?;
        self.warn(&changeset);
        for refusal in &changeset.deferred_refusals {
            self.context.report.warn(format!("unless a before-install hook puts it right, the run fails: {refusal}"));
        }
        Ok(changeset)
    }

    /// The whole run. What it did is in the report even if it fails.
    pub async fn complete(mut self) -> Result<(), Error> {
        let old_downloads = self.state.history.phase.is_verified().then(|| self.state.downloads.clone());
        Box::pin(self.converge()).await?;
        Box::pin(self.verify()).await?;
        apply::tidy_cache(&self.context, &self.state, old_downloads.as_ref());
        self.state.save(self.context.root)
    }

    /// All of a run but its verification.
    pub async fn converge(&mut self) -> Result<(), Error> {
        // Refuse what running pods cannot survive, before anything is fetched for it.
        if self.state.is_changed_by(self.context.plan, &self.context.resolved) {
            check_pods(&self.context, &self.state).await?;
        }

        // On a new node, the first scripts may be what makes a source or a download work.
        let is_live = facts::is_running(self.context.root, KUBELET_UNIT);
        if !is_live && self.may_run_scripts().await? {
            self.run_first_scripts(Health::Broken).await?;
        }
        let systemd = self.systemd.as_ref();
        let while_downloading = async |context: &Context<'_>, state: &mut State| match systemd {
            Some(systemd) => apply::write_units_early(context, systemd, state).await,
            None => Ok(()),
        };
        resolve::resolve(&mut self.context, &mut self.state, while_downloading).await?;

        // A node of a pool stops here unless it has its slot. What it can fetch now makes its turn shorter.
        let mut changeset = self.decide().await?;
        if changeset.impact > self.context.intent.allowed {
            apply::prefetch(&self.context, &mut self.state, &changeset).await?;
            return Err(self.needs_slot(&changeset));
        }
        let before = match &self.systemd {
            Some(systemd) if changeset.is_change => Before::measure(&self.context, systemd, &mut self.state).await?,
            _ => Before::UNKNOWN,
        };

        // Each of these may change what the machine has, or take long enough for it to change, so look again.
        if is_live && (self.run_first_scripts(before.health).await? || changeset.is_change) {
            changeset = self.decide().await?;
        }
        if !changeset.prerequisites.effects().is_empty() {
            apply::install_prerequisites(&self.context, self.systemd.as_ref(), &mut self.state, &changeset).await?;
            self.progress = Progress::PrerequisitesInstalled;
            changeset = self.decide().await?;
        }
        if changeset.impact > self.context.intent.allowed {
            return Err(self.needs_slot(&changeset));
        }
        self.warn(&changeset);
        Box::pin(self.apply(changeset, &before)).await
    }

    async fn decide(&self) -> Result<Changeset, Error> {
        let (context, state) = (&self.context, &self.state);
        let observed = Box::pin(observe::observe(context, self.systemd.as_ref(), state, self.progress)).await?;
        let decided = decide::decide(context.plan, &context.resolved, &observed, state, context.intent);
        // A refusal says what could not be staged, and the status reports it under that step.
        Ok(decided.inspect_err(|_| context.report.fail_step(STAGING))?)
    }

    async fn apply(&mut self, changeset: Changeset, before: &Before) -> Result<(), Error> {
        // Every field is named, so that a new kind of step does not compile until it is carried out.
        let Changeset {
            images,
            first_cloud_steps,
            kernel,
            pod_removal,
            files,
            hostname,
            disables_swap,
            checkpoints,
            commands,
            units,
            static_pods,
            kubeadm,
            last_cloud_steps,
            begins_generation,
            // These come before this phase, or are not steps.
            downloads: _,
            turn: _,
            prerequisites: _,
            is_change: _,
            impact: _,
            needs_drain: _,
            warnings: _,
            deferred_refusals: _,
            // A script's markers are read again at its stage, since systemd may have run it by then.
            scripts: _,
        } = changeset;
        let (context, state, report) = (&self.context, &mut self.state, self.context.report);
        self.last_cloud_steps = last_cloud_steps;

        // Stage: whatever can fail without having touched a live node comes first.
        let staged = report.step(STAGING, async { apply::stage(context, &files) }).await?;
        if images.can_go_first && !images.effects.is_empty() {
            apply::place_images(context, state, Error::Failed).await?;
        }
        apply::ask_cloud(context, state, first_cloud_steps).await?;
        apply::try_sysctls(context, state, &kernel)?;
        let kubeadm = KubeadmSteps::new(context, kubeadm, pod_removal.is_some());
        if let Some(systemd) = &self.systemd {
            kubeadm.take(Moment::BeforeWrites, context, systemd, state).await?;
        }
        if let Some((removal, systemd)) = pod_removal.zip(self.systemd.as_ref()) {
            // A pod may have come while the images were fetched.
            check_pods(context, state).await?;
            apply::remove_pods(context, systemd, state, removal).await?;
        }

        // Record: from here on a kill loses nothing, since every restart and the probe are pending on disk.
        if begins_generation {
            apply::begin_generation(context, state, &files, before.health);
        }
        if self.systemd.is_some() {
            before.require_probe(state, !files.edits.is_empty());
            state.record_os_unit_actions(context.plan, &units.actions);
            state.record_restarts(units.restarts);
            state.record_stale_static_pods(static_pods.stale);
            state.record_commands(commands);
        }
        apply::record_pending_writes(context, state, &files)?;

        // Commit. A unit that is to go is stopped first, while systemd still has its file.
        let mut observed_units = units.observed;
        if let Some(systemd) = &self.systemd {
            apply::stop_unwanted(context, systemd, state, &observed_units, &units.actions).await?;
        }
        report.step("write files", async { apply::commit(context, state, &files, staged) }).await?;
        apply::remove_checkpoints(context, checkpoints)?;
        let Some(systemd) = &self.systemd else { return Ok(()) };
        apply::remove_early_links(context.root, state)?;
        apply::restore_selinux_labels(context, state).await?;
        apply::set_kernel(context, state, &kernel)?;
        apply::set_host(context, hostname, disables_swap).await?;
        let starting = start(context, systemd, state, &mut observed_units, &kubeadm);
        if report.step("start units", starting).await? == Activity::None && !kubeadm.any_at(Moment::AfterKubelet) {
            self.idle_units = observed_units.statuses;
        }
        state.finish_units(context.plan);
        kubeadm.take(Moment::AfterKubelet, context, systemd, state).await?;
        apply::restart_static_pods(context, systemd, state, static_pods.restarts).await
    }

    async fn verify(&mut self) -> Result<(), Error> {
        let (context, state) = (&self.context, &mut self.state);
        let Some(systemd) = &self.systemd else {
            state.approve();
            return state.save(context.root);
        };
        let has_probed = verify::verify(context, systemd, state, &self.idle_units).await?;
        if context.plan.issuance.as_ref().is_some_and(|issuance| issuance.registration.is_some()) {
            let request = resolve::identity_request(context, state);
            context.report.step("register with the discovery service", nodeup_identity::register(&request)).await?;
        }
        if has_probed || context.plan.images.is_empty() {
            // Only pins are left to do: the probe may have pulled the sandbox image.
            apply::place_images(context, state, Error::Failed).await?;
        }
        state.finish_boot();
        state.approve();
        state.save(context.root)?;
        if context.plan.awaits_kubeadm() {
            tracing::info!("this machine is ready for `kubeadm join` or `kubeadm init`, which starts the kubelet");
        } else {
            apply::queue_last_scripts(context, systemd).await?;
        }
        apply::ask_cloud(context, state, std::mem::take(&mut self.last_cloud_steps)).await
    }

    /// Without its slot, a node of a pool runs no script that a changed config has brought.
    async fn may_run_scripts(&self) -> Result<bool, Error> {
        let (context, state) = (&self.context, &self.state);
        match &self.systemd {
            Some(systemd) if context.intent.allowed < Impact::Disruption => {
                Ok(!decide::scripts_disrupt(context.plan, &observe::scripts::observe(context, systemd).await?, state))
            }
            _ => Ok(true),
        }
    }

    /// Says whether there were any.
    async fn run_first_scripts(&mut self, health: Health) -> Result<bool, Error> {
        self.progress = Progress::FirstScriptsRun;
        let Some(systemd) = &self.systemd else { return Ok(false) };
        if observe::scripts::outstanding(&self.context, Stage::BeforeInstall).is_empty() {
            return Ok(false);
        }
        resolve::recall_downloads(&mut self.context, &self.state)?;
        Box::pin(apply::run_first_scripts(&self.context, systemd, &mut self.state, health)).await.map(|()| true)
    }

    fn needs_slot(&self, changeset: &Changeset) -> Error {
        let (plan, mut sourced) = (self.context.plan, self.context.resolved.sourced_digests());
        self.warn(changeset);
        sourced.retain(|path, digest| self.state.sourced.get(path) != Some(digest));
        let settings = self.state.plan.as_ref().and_then(|current| plan.inherited_since(current));
        Error::NeedsSlot(SlotRequest {
            impact: changeset.impact,
            needs_drain: changeset.needs_drain,
            new_inputs: sourced.into_values().chain(settings).collect(),
        })
    }

    fn warn(&self, changeset: &Changeset) {
        changeset.warnings.iter().for_each(|warning| self.context.report.warn(warning));
    }
}

async fn check_pods(context: &Context<'_>, state: &State) -> Result<(), Error> {
    let pods = Box::pin(observe::pods(context, state)).await;
    Ok(decide::check(context.plan, &pods, state, context.intent).map(drop)?)
}

#[derive(PartialEq, Eq)]
enum Activity {
    None,
    Some,
}

/// The order in which things start once the files are in place.
async fn start(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &mut Units,
    kubeadm: &KubeadmSteps,
) -> Result<Activity, Error> {
    let needed_reload = state.restarts.needs_reload;
    apply::reload(context, systemd, state).await?;
    apply::run_commands(context, state).await?;
    let mut starter = Starter::new(context, systemd, units);
    starter.run_scripts(state, Stage::BeforeContainerd).await?;
    if !context.plan.images.is_empty() || !observe::scripts::outstanding(context, Stage::BeforeKubelet).is_empty() {
        starter.start_containerd(state).await?;
        apply::place_images_in_new_runtime(context, systemd, state).await?;
    }
    starter.run_scripts(state, Stage::BeforeKubelet).await?;
    if kubeadm.any_at(Moment::BeforeKubelet) {
        starter.start_containerd(state).await?;
        kubeadm.take(Moment::BeforeKubelet, context, systemd, state).await?;
    }
    // A run that has done nothing need not look at the units again.
    if !needed_reload && context.report.is_empty() && starter.is_idle(state) {
        return Ok(Activity::None);
    }
    starter.start_the_rest(state).await.map(|()| Activity::Some)
}
