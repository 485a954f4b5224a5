//! What a run did. Each entry is logged as it is made.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::pin::pin;
use std::time::Instant;

use futures_util::future::{Either, select};
use nodeup_plan::{Action, Change, ChangeKind, Effect, PodRestart, UnitAction};
use nodeup_types::UnitName;
use serde::Serialize;
use smart_default::SmartDefault;

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub name: String,
    /// Seconds since the run began.
    pub start: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct LabelChange {
    pub key: String,
    /// None if the label was removed.
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    pub units: Vec<UnitAction>,
    pub pods: Vec<PodRestart>,
    /// The modules and sysctls that were set.
    pub kernel: Vec<String>,
    pub effects: Vec<Effect>,
    pub labels: Vec<LabelChange>,
    pub warnings: Vec<String>,
    pub steps: Vec<Step>,
    pub failed_step: Option<String>,
    /// The generation that the node rolled back to by itself.
    pub rolled_back_to: Option<u64>,
}

impl Outcome {
    /// Puts what an earlier attempt of the same command has done before what this one has.
    pub fn after(mut self, earlier: Self) -> Self {
        self.changes.splice(..0, earlier.changes);
        self.units.splice(..0, earlier.units);
        self.pods.splice(..0, earlier.pods);
        self.kernel.splice(..0, earlier.kernel);
        self.effects.splice(..0, earlier.effects);
        self.labels.splice(..0, earlier.labels);
        self
    }
}

/// Past this many steps, the listener gets at most a tenth of the time, since each call hands it the whole run.
const MANY_STEPS: usize = 50;

type Listener = Box<dyn Fn(&Outcome, &str)>;

#[derive(SmartDefault)]
pub struct Report {
    #[default(Instant::now())]
    began: Instant,
    outcome: RefCell<Outcome>,
    open_steps: RefCell<Vec<String>>,
    listener: Option<Listener>,
    listener_paused_until: Cell<Option<Instant>>,
    is_quiet: bool,
}

impl Report {
    /// It logs no warning, and keeps none.
    pub fn quiet() -> Self {
        Self { is_quiet: true, ..Self::default() }
    }

    /// `listener` is told what has been done so far and the step under way, whenever that changes.
    pub fn with_listener(listener: impl Fn(&Outcome, &str) + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..Self::default() }
    }

    pub fn into_outcome(self) -> Outcome {
        self.outcome.into_inner()
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.is_quiet && self.note_warning(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    /// For a warning that the caller shows in its own way, if it is new. Says whether it is.
    pub fn note_warning(&self, warning: String) -> bool {
        let warnings = &mut self.outcome.borrow_mut().warnings;
        let is_new = !warnings.contains(&warning);
        warnings.extend(is_new.then_some(warning));
        is_new
    }

    /// Times a piece of work. Steps may overlap.
    pub fn step<T, E>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> {
        // On the heap, or a run's future would hold every step's, and outgrow a thread's stack.
        self.time(name, Box::pin(work))
    }

    async fn time<T, E>(&self, name: &str, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        // A failure that another step follows was not the end of the run, unless that step is the rollback.
        if self.outcome.borrow().rolled_back_to.is_none() {
            self.outcome.borrow_mut().failed_step = None;
        }
        self.open_steps.borrow_mut().push(name.to_owned());
        let telling = async {
            while let Some(rest) = self.tell_listener() {
                tokio::time::sleep_until(rest.into()).await;
            }
            pending::<std::convert::Infallible>().await
        };
        let start = Instant::now();
        let result = match select(pin!(telling), pin!(work)).await {
            Either::Right((result, _)) => result,
        };
        let [start, seconds] = [start - self.began, start.elapsed()].map(|time| time.as_millis() as f64 / 1000.0);
        tracing::debug!("{name} took {seconds}s");
        self.outcome.borrow_mut().steps.push(Step { name: name.to_owned(), start, seconds });
        if result.is_err() {
            self.fail_step(name);
        }
        self.open_steps.borrow_mut().retain(|open| open != name);
        self.tell_listener();
        result
    }

    pub(crate) fn fail_step(&self, name: &str) {
        self.outcome.borrow_mut().failed_step.get_or_insert_with(|| name.to_owned());
    }

    /// If the listener is paused, says until when.
    fn tell_listener(&self) -> Option<Instant> {
        let (start, outcome) = (Instant::now(), self.outcome.borrow());
        let rest = self.listener_paused_until.get().filter(|until| *until > start);
        if let (None, Some(listener), Some(step)) = (rest, &self.listener, self.open_steps.borrow().last()) {
            listener(&outcome, step);
            self.listener_paused_until.set((outcome.steps.len() > MANY_STEPS).then(|| start + start.elapsed() * 10));
        }
        rest
    }

    pub fn rolled_back_to(&self, generation: u64) {
        self.outcome.borrow_mut().rolled_back_to = Some(generation);
    }

    pub(crate) fn changed(&self, change: Change) {
        let verb = match change.kind() {
            ChangeKind::Create => "created",
            ChangeKind::Update => "updated",
            ChangeKind::Delete => "deleted",
        };
        tracing::info!("{verb} {}", change.path);
        self.outcome.borrow_mut().changes.push(change);
    }

    pub(crate) fn acted(&self, action: &UnitAction) {
        tracing::info!("{} {}: {}", action.action, action.name, action.reason());
        self.outcome.borrow_mut().units.push(action.clone());
    }

    pub(crate) fn restarted_pod(&self, restart: PodRestart) {
        tracing::info!("restart the static pod {}: {}", restart.name, restart.reason());
        self.outcome.borrow_mut().pods.push(restart);
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Outcome { changes, units, kernel, effects, .. } = &*self.outcome.borrow();
        changes.is_empty() && units.is_empty() && kernel.is_empty() && effects.is_empty()
    }

    pub(crate) fn started_units(&self) -> Vec<UnitName> {
        let units = &self.outcome.borrow().units;
        units.iter().filter(|unit| unit.action != Action::Stop).map(|unit| unit.name.clone()).collect()
    }

    pub(crate) fn set_in_kernel(&self, setting: String) {
        tracing::info!("set {setting}");
        self.outcome.borrow_mut().kernel.push(setting);
    }

    pub fn did(&self, effect: Effect) {
        tracing::info!("{effect}");
        self.outcome.borrow_mut().effects.push(effect);
    }

    pub fn has_done(&self, effect: &Effect) -> bool {
        self.outcome.borrow().effects.contains(effect)
    }

    pub(crate) fn labelled(&self, change: LabelChange) {
        match &change.value {
            Some(value) => tracing::info!("set the label {}={value}", change.key),
            None => tracing::info!("removed the label {}", change.key),
        }
        self.outcome.borrow_mut().labels.push(change);
    }
}
