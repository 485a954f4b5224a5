//! What `nodeup fleet` reads of the pools, and what it may do to one. The comments of `Action` are its help text.

use std::collections::BTreeMap;

use futures_util::future::{FutureExt, TryFutureExt, try_join, try_join_all};
use nodeup_cluster::{Api, Error, Member, Pool, Queue};

use crate::progress::is_mark_of;

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Let no further node begin a change
    Pause,
    /// End a pause
    Resume,
    /// Let the pool take a config that is marked as failed
    Clear {
        /// Default: every one
        config: Option<String>,
    },
    /// Free the slot, or the place as a canary, of a node that will not come back
    Release { node: String },
}

/// The pools by their names, and their nodes.
pub async fn look(api: &Api, only: Option<&str>) -> Result<(BTreeMap<String, Queue>, Vec<Member>), Error> {
    let (mut pools, mut members) = try_join(Pool::all(api), api.members()).await?;
    members.retain(|member| only.is_none_or(|only| member.pool == only));
    members.iter().for_each(|member| _ = pools.entry(member.pool.clone()).or_default());
    pools.retain(|name, _| only.is_none_or(|only| name == only));
    Ok((pools, members))
}

/// Gives what it did, in words.
pub async fn act(api: Api, name: &str, line: &Queue, action: &Action, is_dry_run: bool) -> Result<Vec<String>, Error> {
    let pool = Pool::new(api, name);
    let requests = match action {
        Action::Pause if !line.marks.is_paused => vec![(format!("pause {name}"), pool.pause(true).boxed_local())],
        Action::Resume if line.marks.is_paused => vec![(format!("resume {name}"), pool.pause(false).boxed_local())],
        Action::Clear { config } => {
            let is_meant = |mark: &&String| config.as_ref().is_none_or(|config| is_mark_of(mark, config));
            let marks = line.marks.failed.keys().filter(is_meant);
            marks
                .map(|mark| (format!("let {name} take the config {mark}"), pool.mark_failed(mark, None).boxed_local()))
                .collect()
        }
        Action::Release { node } if line.holders.contains(node) || line.soaking.contains_key(node) => {
            let release = try_join(pool.release(node), pool.end_soak(node)).map_ok(drop);
            vec![(format!("free the slot of {node}"), release.boxed_local())]
        }
        Action::Pause | Action::Resume | Action::Release { .. } => Vec::new(),
    };
    let (done, requests): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    if !is_dry_run {
        try_join_all(requests).await?;
    }
    Ok(done)
}
