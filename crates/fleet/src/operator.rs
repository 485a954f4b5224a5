//! What `nodeup fleet` reads of the pools, and what it may do to one.

use std::collections::BTreeMap;

use futures_util::future::{LocalBoxFuture, try_join, try_join_all};
use nodeup_cluster::{Api, Error, Member, Pool, Queue};

pub enum Action<'a> {
    Pause,
    Resume,
    /// Removes the marks of one config, or of all.
    Clear {
        config: Option<&'a str>,
    },
    Release {
        node: &'a str,
    },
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
pub async fn act(
    pool: &Pool,
    name: &str,
    line: &Queue,
    action: Action<'_>,
    is_dry_run: bool,
) -> Result<Vec<String>, Error> {
    let mut requests: Vec<(String, LocalBoxFuture<'_, Result<(), Error>>)> = Vec::new();
    match action {
        Action::Pause if !line.marks.is_paused => requests.push((format!("pause {name}"), Box::pin(pool.pause(true)))),
        Action::Resume if line.marks.is_paused => {
            requests.push((format!("resume {name}"), Box::pin(pool.pause(false))))
        }
        Action::Clear { config } => {
            let is_meant = |mark: &&String| config.is_none_or(|config| is_mark_of(mark, config));
            for failed in line.marks.failed.keys().filter(is_meant) {
                requests
                    .push((format!("let {name} take the config {failed}"), Box::pin(pool.mark_failed(failed, None))));
            }
        }
        Action::Release { node } if line.holders.iter().any(|holder| holder == node) => {
            requests.push((format!("free the slot of {node}"), Box::pin(pool.release(node))));
        }
        Action::Pause | Action::Resume | Action::Release { .. } => {}
    }
    let (done, requests): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    if !is_dry_run {
        try_join_all(requests).await?;
    }
    Ok(done)
}

/// A mark has the name of its config, followed by `-SUFFIX` if it is for particular secrets.
fn is_mark_of(mark: &str, config: &str) -> bool {
    mark.strip_prefix(config).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}
