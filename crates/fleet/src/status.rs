//! Shows on the Node what the agent is doing, for `nodeup fleet`.

use nodeup_cluster::RolloutStatus;
use nodeup_engine::Error;

use crate::Member;

#[derive(Clone, Copy)]
pub enum Activity<'a> {
    Waiting,
    Applying,
    Soaking,
    Done,
    /// Each of these has its reason, or what is in its way.
    Draining(&'a str),
    Rebooting(&'a str),
    Held(&'a str),
    Failed(&'a str),
}

impl Member<'_> {
    /// Only a status that differs from the last one costs a request, and one that is lost fails nothing.
    pub async fn announce(&self, activity: Activity<'_>) {
        let Ok(mut state) = self.engine.state() else { return };
        let current = state.target_plan().and_then(|plan| plan.rollout.as_ref());
        let config = current.map(|rollout| rollout.config.clone()).unwrap_or_default();
        let differs = self.rollout.config != config;
        let (result, detail, shows_wanted) = match activity {
            Activity::Waiting => ("waiting", "", differs),
            Activity::Draining(why) => ("draining", why, differs),
            Activity::Rebooting(why) => ("rebooting", why, differs),
            Activity::Soaking => ("soaking", "", differs),
            Activity::Applying => ("applying", "", differs),
            // A node that is held against a config by itself is not done with it.
            Activity::Done if state.is_held_against(self.plan) => ("held", "rolled back by request", true),
            Activity::Done => ("done", "", false),
            Activity::Held(why) => ("held", why, differs),
            Activity::Failed(why) => ("failed", why, differs),
        };
        let wanted = if shows_wanted { self.rollout.config.clone() } else { String::new() };
        let status = RolloutStatus { config, wanted, result: result.into(), detail: RolloutStatus::brief(detail) };
        if state.boot.rollout_status.as_ref() == Some(&status) {
            return;
        }
        let published = async {
            self.own_api()?.publish(self.node, &status).await?;
            state.record_rollout_status(status);
            self.engine.save(&state)
        };
        _ = published.await.inspect_err(|error: &Error| tracing::info!("the Node does not show this result: {error}"));
    }
}
