//! The order of a run. This file owns it, and each step's work is in the folder of its phase.

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, try_join};
use nodeup_host::facts;
use nodeup_kubeadm::Moment;
use nodeup_plan::{KUBELET_UNIT, Plan, Reach, Stage};

use crate::apply::{self, KubeadmSteps, Starter};
use crate::changeset::Changeset;
use crate::observed::{Progress, Statuses, Units};
use crate::state::{CloudStep, Health, State};
use crate::verify::{self, Before};
use crate::{Context, Engine, Error, Impact, Intent, Report, SlotRequest, decide, observe, resolve};

const STAGING: &str = "stage files";

pub struct Run<'a> {
    context: Context<'a>,
    progress: Progress,
    /// The units as this run found them, if it then had nothing to do.
    idle_units: Statuses,
    /// It has had nothing to do, and has found the pins as they should be.
    has_checked_pins: bool,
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
        state.enter_boot(facts::boot_id(engine.root()));
        state.follow_links(engine.root(), plan);
        state.claim_copies();
        let mut context = Context::new(engine, plan, state, intent, report).connected().await?;
        apply::distrust_early_containerd(&mut context);
        let (progress, idle_units, has_checked_pins, last_cloud_steps) = Default::default();
        Ok(Self { context, progress, idle_units, has_checked_pins, last_cloud_steps })
    }

    /// The dry run. It changes nothing, downloads nothing, and runs no source's command.
    pub async fn preview(mut self) -> Result<Changeset, Error> {
        self.context.intent.reach = Reach::Disk;
        resolve::resolve_from_disk(&mut self.context).await?;
        let changeset = self.decide().await?;
        self.warn(&changeset);
        for refusal in &changeset.deferred_refusals {
            self.context.report.warn(format!("unless a before-install hook puts it right, the run fails: {refusal}"));
        }
        Ok(changeset)
    }

    /// The whole run. What it did is in the report even if it fails.
    pub async fn complete(mut self) -> Result<(), Error> {
        let state = &self.context.state;
        let old_downloads = state.history.phase.is_verified().then(|| state.downloads.clone());
        Box::pin(self.converge()).await?;
        let new_node = self.context.resolved.is_new.then(|| Box::new(self.context.clone()));
        let pulling = OptionFuture::from(new_node.as_deref().map(apply::pull_daemon_set_images));
        try_join(Box::pin(self.verify()), Box::pin(pulling).map(Ok)).await?;
        apply::tidy_cache(&self.context, old_downloads.as_ref());
        self.context.save()
    }

    /// All of a run but its verification.
    pub async fn converge(&mut self) -> Result<(), Error> {
        // Refuse what running pods cannot survive, before anything is fetched for it.
        if self.context.is_change() {
            check_pods(&self.context).await?;
        }

        // On a new node, the first scripts may be what makes a source or a download work.
        let is_live = facts::is_running(self.context.root, KUBELET_UNIT);
        if !is_live && self.may_run_scripts().await? {
            self.run_first_scripts(Health::Broken, &[]).await?;
        }
        resolve::resolve(&mut self.context, apply::write_units_early, apply::start_containerd_early).await?;

        // A node of a pool stops here unless it has its slot. What it can fetch now makes its turn shorter.
        let mut changeset = self.decide().await?;
        if changeset.impact > self.context.intent.allowed {
            apply::prefetch(&mut self.context, &changeset).await?;
            return Err(self.needs_slot(&changeset));
        }
        let before = if changeset.is_change { Before::measure(&mut self.context).await? } else { Before::UNKNOWN };

        // Each of these may change what the machine has, or take long enough for it to change, so look again.
        if is_live && (self.run_first_scripts(before.health, &changeset.reboot_reasons).await? || changeset.is_change) {
            changeset = self.decide().await?;
        }
        if !changeset.prerequisites.effects().is_empty() {
            apply::install_prerequisites(&mut self.context, &changeset).await?;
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
        let context = &self.context;
        let observed = Box::pin(observe::observe(context, self.progress)).await?;
        let decided = decide::decide(context.plan, &context.resolved, &observed, &context.state, context.intent);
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
            reboot_reasons,
            begins_generation,
            // These come before this phase, or are not steps.
            downloads: _,
            turn: _,
            prerequisites: _,
            is_change: _,
            impact: _,
            needs_drain: _,
            reboots: _,
            warnings: _,
            deferred_refusals: _,
            // A script's markers are read again at its stage, since systemd may have run it by then.
            scripts: _,
        } = changeset;
        let (report, is_machine, context) = (self.context.report, self.context.root.is_machine(), &mut self.context);
        self.last_cloud_steps = last_cloud_steps;

        // Stage: whatever can fail without having touched a live node comes first.
        let staged = report.step(STAGING, async { apply::stage(context, &files) }).await?;
        if images.can_go_first && !images.effects.is_empty() {
            apply::place_images(context, Error::Failed).await?;
        }
        apply::ask_cloud(context, first_cloud_steps).await?;
        apply::try_sysctls(context, &kernel)?;
        let kubeadm = KubeadmSteps::new(context, kubeadm, pod_removal.is_some());
        kubeadm.take(Moment::BeforeWrites, context).await?;
        if let Some(removal) = pod_removal {
            // A pod may have come while the images were fetched.
            check_pods(context).await?;
            apply::remove_pods(context, removal).await?;
        }

        // Record: from here on a kill loses nothing, since every restart and the probe are pending on disk.
        if begins_generation {
            apply::begin_generation(context, &files, before.health);
        }
        if is_machine {
            before.require_probe(&mut context.state, !files.edits.is_empty());
            context.state.record_os_unit_actions(context.plan, &units.actions);
            context.state.record_restarts(units.restarts);
            context.state.record_stale_static_pods(static_pods.stale);
            context.state.record_commands(commands);
            context.state.request_reboot(&reboot_reasons);
        }
        apply::record_pending_writes(context, &files)?;

        // Commit. A unit that is to go is stopped first, while systemd still has its file.
        let mut observed_units = units.observed;
        apply::stop_unwanted(context, &observed_units, &units.actions).await?;
        report.step("write files", async { apply::commit(context, &files, staged) }).await?;
        apply::remove_checkpoints(context, checkpoints)?;
        if !is_machine {
            return Ok(());
        }
        apply::remove_early_links(context)?;
        apply::restore_selinux_labels(context).await?;
        apply::set_kernel(context, &kernel)?;
        apply::set_host(context, hostname, disables_swap).await?;
        let was_idle = report.step("start units", start(context, &mut observed_units, &kubeadm)).await?;
        if was_idle && !kubeadm.any_at(Moment::AfterKubelet) {
            self.idle_units = observed_units.statuses;
            self.has_checked_pins = images.keeps_pull_settings
                && images.pins.is_empty()
                && images.pinned == context.state.effects.pinned
                && context.state.effects.images.is_empty();
        }
        context.state.finish_units(context.plan);
        kubeadm.take(Moment::AfterKubelet, context).await?;
        apply::restart_static_pods(context, static_pods.restarts).await
    }

    async fn verify(&mut self) -> Result<(), Error> {
        let context = &mut self.context;
        if !context.root.is_machine() {
            context.state.approve();
            return context.save();
        }
        let has_probed = verify::verify(context, &self.idle_units).await?;
        if context.plan.issuance.as_ref().is_some_and(|issuance| issuance.registration.is_some()) {
            let request = resolve::identity_request(context);
            context.report.step("register with the discovery service", nodeup_identity::register(&request)).await?;
        }
        if has_probed || (context.plan.images.is_empty() && !self.has_checked_pins) {
            // Only pins are left to do: the probe may have pulled the sandbox image.
            apply::place_images(context, Error::Failed).await?;
        }
        context.state.finish_boot();
        context.state.approve();
        context.save()?;
        if context.plan.awaits_kubeadm() {
            tracing::info!("this machine is ready for `kubeadm join` or `kubeadm init`, which starts the kubelet");
        } else {
            apply::queue_last_scripts(context).await?;
        }
        apply::ask_cloud(context, std::mem::take(&mut self.last_cloud_steps)).await
    }

    /// Without its slot, a node of a pool runs no script that a changed config has brought.
    async fn may_run_scripts(&self) -> Result<bool, Error> {
        let context = &self.context;
        if !context.root.is_machine() || context.intent.allowed == Impact::Disruption {
            return Ok(true);
        }
        Ok(!decide::scripts_disrupt(context.plan, &observe::scripts::observe(context).await?, &context.state))
    }

    /// Says whether there were any.
    async fn run_first_scripts(&mut self, health: Health, reboot_reasons: &[String]) -> Result<bool, Error> {
        self.progress = Progress::FirstScriptsRun;
        let context = &mut self.context;
        if !context.root.is_machine() || observe::scripts::outstanding(context, Stage::BeforeInstall).is_empty() {
            return Ok(false);
        }
        // Once such a script has run, nothing shows that it has asked.
        context.state.request_reboot(reboot_reasons);
        context.save()?;
        resolve::recall_downloads(context)?;
        Box::pin(apply::run_first_scripts(context, health)).await.map(|()| true)
    }

    fn needs_slot(&self, changeset: &Changeset) -> Error {
        let (plan, state, mut sourced) =
            (self.context.plan, &self.context.state, self.context.resolved.sourced_digests());
        self.warn(changeset);
        sourced.retain(|path, digest| state.sourced.get(path) != Some(digest));
        let settings = state.plan.as_ref().and_then(|current| plan.inherited_since(current));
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

async fn check_pods(context: &Context<'_>) -> Result<(), Error> {
    let pods = Box::pin(observe::pods(context)).await;
    Ok(decide::check(context.plan, &pods, &context.state, context.intent).map(drop)?)
}

/// The order in which things start once the files are in place. Says whether the run has had nothing to do.
async fn start(context: &mut Context<'_>, units: &mut Units, kubeadm: &KubeadmSteps) -> Result<bool, Error> {
    let needed_reload = context.state.restarts.needs_reload;
    apply::reload(context).await?;
    apply::run_commands(context).await?;
    let mut starter = Starter::new(units);
    starter.run_scripts(context, Stage::BeforeContainerd).await?;
    if !context.plan.images.is_empty() || !observe::scripts::outstanding(context, Stage::BeforeKubelet).is_empty() {
        starter.start_containerd(context).await?;
        apply::place_images_in_new_runtime(context).await?;
    }
    starter.run_scripts(context, Stage::BeforeKubelet).await?;
    if kubeadm.any_at(Moment::BeforeKubelet) {
        starter.start_containerd(context).await?;
        kubeadm.take(Moment::BeforeKubelet, context).await?;
    }
    // A run that has done nothing need not look at the units again.
    let is_idle = !needed_reload && context.report.is_empty() && starter.is_idle(&context.state);
    if !is_idle {
        starter.start_the_rest(context).await?;
    }
    Ok(is_idle)
}
