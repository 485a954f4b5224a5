//! A change that has failed on one node is marked on the pool's Lease, so that no other node takes it.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use nodeup_cluster::{Notice, Pool};
use nodeup_fetch::retry;
use nodeup_plan::Rollout;
use nodeup_types::Sha256Digest;

use super::{Member, unchanged};
use crate::Error;

/// The name of any config that has no `rollout`, while a pool takes it.
pub(crate) const UNNAMED: &str = "without-rollout";
const ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).unwrap();

/// The config's name and, if it holds secrets or only the `news` of its sources and its cluster have changed, a suffix
/// for those. That has 16 bits of a slow hash: enough to tell two secrets apart, and too few to confirm a guess.
pub(crate) fn name(rollout: &Rollout, news: &[Sha256Digest]) -> String {
    let secrets: String = rollout.secrets.iter().chain(news).map(ToString::to_string).collect();
    if secrets.is_empty() {
        return rollout.config.clone();
    }
    let mut suffix = [0; 2];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, rollout.config.as_bytes(), secrets.as_bytes(), &mut suffix);
    format!("{}-{:04x}", rollout.config, u16::from_be_bytes(suffix))
}

impl Member<'_> {
    /// The marks that hold this change back.
    pub(super) fn names(&self, news: &[Sha256Digest]) -> Vec<String> {
        let of_news = (!news.is_empty()).then(|| name(&self.rollout, news));
        [name(&self.rollout, &[]), self.rollout.config.clone()].into_iter().chain(of_news).collect()
    }

    pub(super) async fn mark(&self, name: &str, cause: &str) -> Result<(), Error> {
        let (pool, why) = (self.pool(&self.rollout).await?, Notice::brief(&format!("{}: {cause}", self.node)));
        Ok(retry(self.patience(), async || pool.mark_failed(name, Some(&why)).await).await?)
    }

    pub(super) async fn why_held(&self, pool: &Pool, names: &[String]) -> Result<Option<String>, Error> {
        let marks = retry(self.patience(), async || pool.marks().await).await.map_err(unchanged)?;
        let paused = marks.is_paused.then(|| format!("the pool {} is paused", self.rollout.pool));
        Ok(names.iter().find_map(|name| marks.failed.get(name)).map(|why| self.has_failed(why)).or(paused))
    }

    pub(super) async fn warn_if_marked(&self) {
        if let Ok(pool) = self.pool(&self.rollout).await
            && let Ok(marks) = pool.marks().await
            && !marks.failed.is_empty()
            && let Some(why) = self.names(&[]).iter().find_map(|name| marks.failed.get(name))
        {
            self.report.warn(format!("a new node has no other config to take, but {}", self.has_failed(why)));
        }
    }

    pub(super) fn has_failed(&self, why: &str) -> String {
        format!("the config {} is marked as failed for the pool {}, by {why}", self.rollout.config, self.rollout.pool)
    }
}
