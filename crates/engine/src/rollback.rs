//! Going back to the last generation that passed the proof.

use nodeup_host::Root;
use nodeup_plan::{Difference, KUBELET_DIRECTORY, Plan};
use nodeup_types::{Invalid, NodePath};

use crate::history::{Generation, lasting_effects};
use crate::rollout::Member;
use crate::state::State;
use crate::{Engine, Error, Report};

/// With less than this free, anything may fail.
const LEAST_SPACE: u64 = 32 << 20;
const IN_USE: [&str; 5] = ["/etc", "/run", "/var/lib/containerd", KUBELET_DIRECTORY, "/var/lib/nodeup"];

impl Engine {
    /// Goes back on request. The config that it leaves is not applied again until it changes.
    pub async fn roll_back(&self, report: &Report) -> Result<(), Error> {
        if Self::manages(&self.root) {
            self.lock().await?;
        }
        let mut state = State::load(&self.root, report)?;
        let history = state.history.clone();
        let earlier = self.turn_back(&mut state, None, report)?;
        state.save(&self.root)?;
        let result = async { self.begin(&earlier.plan, report).await?.complete().await }.await;
        let mut state = State::load(&self.root, report)?;
        if state.history.is_returning {
            // It has failed before its first write.
            state.history = history;
            return state.save(&self.root).and(result);
        }
        if let Some(member) = Member::of(self, &earlier.plan, &state, report) {
            _ = member.settle().await.inspect_err(|error| report.warn(format!("the next run tells the pool: {error}")));
            member.announce("held", "rolled back by request").await;
        }
        result
    }

    /// Refuses a node that has no generation to go back to.
    pub fn check_way_back(&self) -> Result<(), Error> {
        let report = Report::quiet();
        Ok(self.turn_back(&mut State::load(&self.root, &report)?, None, &report).map(drop)?)
    }

    /// The plan that [`Self::roll_back`] would apply, and what that would do.
    pub async fn preview_roll_back(&self, report: &Report) -> Result<(Plan, Difference), Error> {
        let mut state = State::load(&self.root, report)?;
        let earlier = self.turn_back(&mut state, None, report)?;
        let difference = self.preview_upholding(state, &earlier.plan, report).await?;
        Ok((earlier.plan, difference))
    }

    pub(crate) async fn or_go_back(&self, result: Result<(), Error>, report: &Report) -> Result<(), Error> {
        match result {
            Err(error) if error.calls_for_way_back() => Err(Box::pin(self.recover(error, report)).await?),
            result => result,
        }
    }

    /// Gives the error that the run ends with, which says whose the fault is and whether the way back worked.
    async fn recover(&self, cause: Error, report: &Report) -> Result<Error, Error> {
        let mut state = State::load(&self.root, report)?;
        if !state.history.is_on_trial || state.history.is_returning {
            return Ok(cause);
        } else if state.generation.as_ref().is_some_and(Plan::runs_api_server) {
            // What looks like a fault may be an upgrade that only goes forward.
            return Ok(Error::Unhealthy(format!("{cause}\n`nodeup rollback` goes back to the generation before")));
        }
        let (was_broken, is_full) = (state.history.was_broken, is_short_of_space(&self.root));
        let summary = cause.to_string().lines().next().unwrap_or_default().to_owned();
        let Generation { number, plan, .. } = self.turn_back(&mut state, Some(summary.clone()), report)?;
        state.save(&self.root)?;
        tracing::warn!("going back to generation {number}, because {summary}");
        report.went_back_to(number);
        let way_back = report.step("roll back", async { self.begin(&plan, report).await?.complete().await }).await;

        let mut state = State::load(&self.root, report)?;
        let message = match way_back {
            Ok(()) if is_full => {
                state.history.rejected = None;
                format!(
                    "the change failed on a disk that is full, and the node is back on generation {number}: {cause}"
                )
            }
            Ok(()) => format!("the new config broke the node, which is back on generation {number}: {cause}"),
            Err(Error::CutOff(_)) if matches!(cause, Error::CutOff(_)) => {
                state.history.rejected.iter_mut().for_each(|rejected| rejected.owed_mark = None);
                format!(
                    "{cause}\nThe node is back on generation {number} and still gets no answer, so nodeup cannot tell \
                     an outage from something that the change has left behind, such as a hook's firewall rule; \
                     if it was an outage, apply the config again with --force"
                )
            }
            Err(error) if was_broken || is_full => {
                state.history.rejected = None;
                format!("the node works neither with the new config: {cause}\nnor back on generation {number}: {error}")
            }
            Err(error) => {
                format!("the new config broke the node: {cause}\nGoing back to generation {number} failed too: {error}")
            }
        };
        state.save(&self.root)?;
        Ok(Error::Failed(message))
    }

    fn turn_back(&self, state: &mut State, cause: Option<String>, report: &Report) -> Result<Generation, Invalid> {
        let earlier = state.turn_back(&self.root, cause).ok_or_else(|| {
            Invalid::new("there is no earlier good generation to go back to", "apply the config that you want")
        })?;
        for effect in lasting_effects(state, &earlier.plan) {
            report.warn(format!("going back does not undo {effect}"));
        }
        Ok(earlier)
    }
}

pub(crate) fn is_short_of_space(root: &Root) -> bool {
    let mut spaces = IN_USE.iter().filter_map(|path| root.space(&NodePath::fixed(path)));
    spaces.any(|space| (space.bytes < LEAST_SPACE && space.percent < 5.0) || space.percent_of_inodes < 0.1)
}
