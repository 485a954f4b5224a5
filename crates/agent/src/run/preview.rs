//! `--dry-run`: compares a config with this node, with a tree, with another config, or with an empty machine.

use nodeup_engine::resolve::{check_cluster_settings, lapsed_init};
use nodeup_engine::state::Installed;
use nodeup_engine::{Context, Engine, Error, Impact, Intent, Purpose, Report, Reset, Run, State};
use nodeup_host::Root;
use nodeup_plan::{Difference, Effect, Facts, KUBELET_UNIT, Plan, Reach};

use super::update::Update;
use super::{Apply, generation, reboot, rollback, turn};
use crate::config::{Access, Config, Document, KopsPlaces, Source};
use crate::{Failure, Memory};

pub struct Preview {
    pub plan: Plan,
    pub difference: Difference,
    pub against: Against,
}

/// What a plan was compared with.
pub enum Against {
    /// The machine, or the tree beneath `--root`.
    Node,
    EmptyMachine,
    /// A node that has the config at these locations.
    Config(Vec<String>),
}

impl Preview {
    pub(super) fn of_empty_machine(plan: Plan) -> Self {
        Self { difference: Difference::between(None, &plan), plan, against: Against::EmptyMachine }
    }

    /// The plan that `nodeup rollback` would apply, and what that would do.
    pub async fn of_rollback(engine: &Engine, report: &Report) -> Result<Self, Failure> {
        let mut state = engine.load(report)?;
        let plan = rollback::begin(engine.root(), &mut state, None, report)?.plan;
        let intent = Intent::to(state.target_purpose());
        let difference = Run::new(engine, &plan, state, intent, report).await?.preview().await?.difference();
        Ok(Self { plan, difference, against: Against::Node })
    }

    pub async fn of_reset(engine: &Engine, drains: bool, report: &Report) -> Result<Self, Failure> {
        let (plan, mut difference) = Reset::preview(engine, drains, report).await?;
        if drains {
            difference.effects.extend([Effect::Drain, Effect::DeleteNode]);
        }
        Ok(Self { plan, difference, against: Against::Node })
    }
}

/// containerd alone makes no node: a workstation may run it for Docker.
pub(super) fn is_node(root: &Root) -> bool {
    !root.is_machine() || Engine::manages(root) || nodeup_host::facts::is_running(root, KUBELET_UNIT)
}

impl Apply<'_> {
    /// `other` is what `--against` names, if it names anything.
    pub async fn preview(&self, other: Option<Source>, report: &Report) -> Result<Preview, Failure> {
        let preview = self.compare(other, report).await?;
        let Some(bundle) = self.source.bundle()? else { return Ok(preview) };
        for (name, download) in &preview.plan.downloads {
            if preview.difference.downloads.contains(name) && bundle.digest_of(download).is_none() {
                report.warn(format!("the bundle lacks {name}; make it again for this config"));
            }
        }
        Ok(preview)
    }

    async fn compare(&self, other: Option<Source>, report: &Report) -> Result<Preview, Failure> {
        let offline = Access::offline(&self.source, report, self.console);
        let engine = (is_node(&self.root) && other.is_none()).then(|| crate::engine(self.root.clone(), self.cache));
        let engine = engine.transpose()?.map(|engine| engine.with_bundle(self.source.bundle().unwrap_or_default()));
        let access = Access { engine: engine.as_ref(), ..offline };
        let config = Config::load(&self.source, access).await?;
        if let Config::Native(config) = &config {
            access.warn(&config.notes());
        }
        if let Some(engine) = &engine {
            let mut facts = config.facts(self.facts, engine, &Memory::of(engine)?, access).await?;
            let update =
                Update::of(&config, &facts, engine.root()).map(|it| Effect::UpdateAgent { version: it.version });
            let mut state = engine.load(report)?;
            loop {
                let plan = config.plan_with_bundle(&self.source, &facts, access)?;
                // This has to see the first plan, which is without the cluster's settings.
                generation::identify_old_hold(&mut state, &plan);
                match preview_plan(engine, &plan, &state, self.is_forced, report).await {
                    Err(Error::RenderAgain(settings)) => facts.inherited = settings,
                    difference => {
                        let mut difference = difference?;
                        difference.effects.extend(update);
                        return Ok(Preview { plan, difference, against: Against::Node });
                    }
                }
            }
        }
        let facts = config.offline_facts(self.facts)?;
        let Some(other) = other else {
            let plan = config.plan_with_bundle(&self.source, &facts, access)?;
            lapsed_init(&plan).into_iter().for_each(|warning| report.warn(warning.to_string()));
            return Ok(Preview::of_empty_machine(plan));
        };
        let old = Document::read(&other, offline).await?;
        let store = if old.is_kops() { self.source.kops.store.clone() } else { None };
        let (old, diagnostics) =
            old.complete(&KopsPlaces { store, ..other.kops.clone() }, offline).await?.render(&facts);
        let old = old.ok_or(diagnostics)?;
        let Installed { versions, sandbox_image } = Installed::by(&old);
        let plan = config.plan(&Facts { installed_versions: versions, sandbox_image, ..facts }, access)?;
        if let Some((new, old)) = plan.control_plane.as_ref().zip(old.control_plane.as_ref()) {
            new.check_change_from(old)?;
        }
        if plan.changes_kubelet_minor(Some(&old)) && plan.rollout.as_ref().is_some_and(|it| it.drain.is_none()) {
            report.warn("a node takes a new minor version of the kubelet only once it is drained; set `rollout.drain`");
        }
        let difference = Difference::between(Some(&old), &plan);
        Ok(Preview { plan, difference, against: Against::Config(other.origin()) })
    }
}

/// What applying the plan would do. A node that has joined asks its API server what a run would ask it.
pub(super) async fn preview_plan(
    engine: &Engine,
    plan: &Plan,
    state: &State,
    is_forced: bool,
    report: &Report,
) -> Result<Difference, Error> {
    let takes_turn = !is_forced && !turn::is_first_boot(engine, plan)?;
    let allowed = if takes_turn { Impact::Repair } else { Impact::Disruption };
    let intent = Intent { purpose: Purpose::Apply, allowed, reach: Reach::Disk, is_forced };
    check_cluster_settings(&Context::new(engine, plan, State::default(), intent, report)).await?;
    let (plan, intent) = match generation::hold_against(engine, plan, state, intent).await.zip(state.target_plan()) {
        Some((hold, current)) => {
            generation::report_hold(hold, report)?;
            (current, Intent::to(state.target_purpose()))
        }
        None => (plan, intent),
    };
    let mut difference = Run::new(engine, plan, state.clone(), intent, report).await?.preview().await?.difference();
    difference.removed_labels = state.plan.as_ref().map(|old| plan.labels_removed_since(old)).unwrap_or_default();
    let effects = &mut difference.effects;
    if let Some(rollout) = plan.rollout.as_ref().filter(|rollout| rollout.reboots && takes_turn)
        && !effects.iter().any(|effect| matches!(effect, Effect::RebootInTurn { .. }))
        && let because = reboot::reasons(engine.root(), state, true).await
        && !because.is_empty()
    {
        let turn = [Effect::TakeSlot { pool: rollout.pool.clone() }, Effect::Drain, Effect::RebootInTurn { because }];
        effects.extend(Vec::from_iter(turn.into_iter().filter(|effect| !effects.contains(effect))));
    }
    Ok(difference)
}
