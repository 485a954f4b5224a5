//! What holds a change back: a pause, or the mark that a node has left when the change failed there.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use nodeup_cluster::{Pool, RolloutStatus};
use nodeup_engine::{Error, State};
use nodeup_fetch::retry;
use nodeup_plan::Rollout;
use nodeup_types::Sha256Digest;

use crate::member::{Member, UNNAMED, pool_is_unreachable};

const ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).unwrap();

/// The config's name, with a suffix if the config holds secrets or only `inputs` from its sources and its cluster have
/// changed. The suffix is 16 bits of a slow hash: enough to tell two secrets apart, and too few to confirm a guess.
pub fn mark_name(rollout: Option<&Rollout>, inputs: &[Sha256Digest]) -> String {
    let Some(rollout) = rollout else { return UNNAMED.into() };
    let secrets: String = rollout.secrets.iter().chain(inputs).map(ToString::to_string).collect();
    if secrets.is_empty() {
        return rollout.config.clone();
    }
    let mut suffix = [0; 2];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, rollout.config.as_bytes(), secrets.as_bytes(), &mut suffix);
    format!("{}-{:04x}", rollout.config, u16::from_be_bytes(suffix))
}

/// The names of the marks that would hold a change back.
pub struct MarkNames {
    /// The one that this config is marked by.
    pub own: String,
    /// The one for any secrets.
    config: String,
    /// The one for what its sources and its cluster now give, if that is new.
    pub with_inputs: Option<String>,
}

impl MarkNames {
    pub fn all(&self) -> Vec<String> {
        [&self.own, &self.config].into_iter().chain(&self.with_inputs).cloned().collect()
    }
}

impl Member<'_> {
    pub fn mark_names(&self, new_inputs: &[Sha256Digest]) -> MarkNames {
        let with_inputs = (!new_inputs.is_empty()).then(|| mark_name(Some(&self.rollout), new_inputs));
        MarkNames { own: mark_name(Some(&self.rollout), &[]), config: self.rollout.config.clone(), with_inputs }
    }

    pub async fn mark(&self, name: &str, cause: &str) -> Result<(), Error> {
        let (pool, why) = (self.pool().await?, RolloutStatus::brief(&format!("{}: {cause}", self.node)));
        Ok(retry(self.time_limit(), async || pool.mark_failed(name, Some(&why)).await).await?)
    }

    /// Marks the config that the node has rolled back from. It gives the state that says so, which is yet to be saved.
    pub async fn send_mark(&self) -> Result<State, Error> {
        let mut state = self.engine.state()?;
        if let Some(name) = state.take_unsent_mark() {
            let cause = state.history.hold.as_ref().and_then(|hold| hold.cause.as_deref());
            self.mark(&name, cause.unwrap_or("rolled back by request")).await?;
        }
        Ok(state)
    }

    /// Why the pool holds the change back, if it does.
    pub async fn why_held(&self, pool: &Pool, names: &[String]) -> Result<Option<String>, Error> {
        let marks = retry(self.time_limit(), async || pool.marks().await).await.map_err(pool_is_unreachable)?;
        let paused = marks.is_paused.then(|| format!("the pool {} is paused", self.rollout.pool));
        Ok(names.iter().find_map(|name| marks.failed.get(name)).map(|why| self.describe_mark(why)).or(paused))
    }

    pub async fn warn_if_marked(&self) {
        if let Ok(pool) = self.pool().await
            && let Ok(marks) = pool.marks().await
            && !marks.failed.is_empty()
            && let Some(why) = self.mark_names(&[]).all().iter().find_map(|name| marks.failed.get(name))
        {
            self.report.warn(format!("a new node has no other config to take, but {}", self.describe_mark(why)));
        }
    }

    pub fn describe_mark(&self, why: &str) -> String {
        format!("the config {} is marked as failed for the pool {}, by {why}", self.rollout.config, self.rollout.pool)
    }
}
