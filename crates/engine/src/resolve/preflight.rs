//! Refuses a kubelet that could not reach the cluster, or that the cluster cannot take, before anything is written.

use std::time::Duration;

use nodeup_cluster::{Api, retry_while_founding};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::facts;
use nodeup_identity::Credentials;
use nodeup_kubeadm::{Role, check_joinable};
use nodeup_plan::{Bootstrap, Join};
use nodeup_types::{Invalid, Version};

use crate::state::State;
use crate::{Context, Error};

const MOST_MINORS_BEHIND: u64 = 3;
const PREVIEW_TIMEOUT: Duration = Duration::from_secs(5);
const OVERRIDE: &str = "`kubelet.allowSkew: true` overrides this";

/// A joined node that keeps its server, its CA and its minor version asks the API server nothing.
/// Nor does a node whose API server is one of its own pods.
pub(super) async fn check(context: &Context<'_>, credentials: &Credentials) -> Result<(), Error> {
    let Some(join) = context.plan.join.as_ref() else { return Ok(()) };
    // A role may get its access entry after its nodes have started, and a kubelet that has been started keeps trying.
    if join.iam_kubeconfig().is_some() && !facts::is_running(context.root, nodeup_plan::KUBELET_UNIT) {
        return Ok(());
    }
    if credentials.kubelet.is_some() {
        check_against_earlier_join(join, &context.state)?;
    }
    if !context.root.is_machine() || context.plan.runs_api_server() {
        return Ok(());
    }
    let previous = context.state.plan.as_ref().and_then(|plan| Some(plan.join.as_ref()?.kubelet_version.line()));
    let is_joined = credentials.kubelet.is_some();
    let keeps_version = is_joined && (join.allow_skew || previous == Some(join.kubelet_version.line()));
    if keeps_version && !credentials.is_moving {
        return Ok(());
    }
    let Some(api) = credentials.api(context.plan)? else { return Ok(()) };
    let time_limit = context.plan.timeout.0;
    // This also tries the address, the CA and the credential, which the kubelet would only retry in its own log.
    let server = retry_while_founding(time_limit, async || api.version().await).await?;
    if join.is_direct()
        && let Some(user) = retry(time_limit, async || api.user().await).await?
    {
        user.check_is_node(&join.node_name)?;
    }
    if keeps_version {
        return Ok(());
    }
    match &context.plan.control_plane {
        Some(wanted) if context.resolved.role == Some(Role::Joiner) => check_joinable(&api, wanted, time_limit).await?,
        // Its own API server is upgraded before its kubelet.
        Some(_) => {}
        None if join.allow_skew => {}
        None if matches!(join.bootstrap, Bootstrap::Enrolled | Bootstrap::Iam { .. }) => {
            check_skew(&join.kubelet_version, &server)?
        }
        None => {
            check_skew(&join.kubelet_version, &server)?;
            wait_for_control_planes(&api, &join.kubelet_version, time_limit).await?;
        }
    }
    if !is_joined && join.bootstrap != Bootstrap::Enrolled {
        refuse_taken_name(context, &api, &join.node_name).await?;
    }
    if is_joined
        && !context.intent.awaits_drain(context.plan)
        && let Some(refusal) = retry(time_limit, async || undrained(&api, join).await).await?
    {
        return Err(refusal.into());
    }
    Ok(())
}

/// Refuses what a node that nodeup has joined cannot become without a reset.
fn check_against_earlier_join(join: &Join, state: &State) -> Result<(), Invalid> {
    let Some(earlier) = state.plan.as_ref().and_then(|plan| plan.join.as_ref()) else { return Ok(()) };
    let anew = "first drain and delete the Node and run `nodeup reset`";
    if join.bootstrap == Bootstrap::Kubeadm && earlier.bootstrap != Bootstrap::Kubeadm {
        let cause = "nodeup has joined this node, so it lacks the files that `joinBy: kubeadm` leaves to kubeadm";
        return Err(Invalid::new(cause, format!("keep `cluster` as it was, or {anew}")));
    }
    // A token or a plugin does not say whose it is, as a certificate does.
    let (old, new) = (&earlier.node_name, &join.node_name);
    if join.is_direct() && state.history.phase.has_been_good() && old != new && !old.is_empty() && !new.is_empty() {
        let cause = format!("this machine joined as {old}, and a Node cannot be renamed to {new}");
        return Err(Invalid::new(cause, format!("set `node.name: {old}`, or {anew}")));
    }
    Ok(())
}

/// The dry run of a joined node reports the same refusals, but does not wait for an API server that is away.
pub(super) async fn preview(context: &Context<'_>, credentials: &Credentials) -> Result<(), Error> {
    let cause = match tokio::time::timeout(PREVIEW_TIMEOUT, check(context, credentials)).await {
        Ok(outcome @ (Ok(()) | Err(Error::Refused(_)))) => return outcome,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it does not answer".into(),
    };
    context.report.warn(format!("a run needs the API server for this change: {cause}"));
    Ok(())
}

/// The server that has answered may be the only one that has been upgraded yet.
async fn wait_for_control_planes(api: &Api, kubelet: &Version, time_limit: Duration) -> Result<(), Error> {
    match retry(time_limit, async || api.oldest_api_server().await).await? {
        Some(oldest) if kubelet.line() > oldest.line() => Err(Error::Failed(format!(
            "kubelet {kubelet} waits for the control planes, of which one still runs {oldest}; \
             if none does, run `kubectl delete configmap -n nodeup-system upgrade`"
        ))),
        _ => Ok(()),
    }
}

/// This is not the config's fault: a machine that has just been replaced stays Ready for about a minute.
async fn refuse_taken_name(context: &Context<'_>, api: &Api, name: &str) -> Result<(), Error> {
    let node = match retry(context.plan.timeout.0, async || api.node(name).await).await {
        Err(error) if error.is_retryable() => return Err(error.into()),
        // Only kubeadm lets a bootstrap token look.
        node => node.ok(),
    };
    if node.is_some_and(|node| node.why_not_ready.is_none() && Some(node.boot_id) != facts::boot_id(context.root)) {
        return Err(Error::Failed(format!(
            "another machine is Ready as {name}; give this one another `node.name` or, if that one is gone, \
             run `kubectl delete node {name}`"
        )));
    }
    Ok(())
}

pub fn check_skew(kubelet: &Version, server: &Version) -> Result<(), Invalid> {
    let ((major, minor), ours) = (server.line(), kubelet.line());
    let oldest = minor.saturating_sub(MOST_MINORS_BEHIND);
    if ((major, oldest)..=(major, minor)).contains(&ours) {
        return Ok(());
    }
    let relation = if ours > (major, minor) { "newer than" } else { "more than three minor versions behind" };
    Err(Invalid::new(
        format!("kubelet {kubelet} is {relation} the API server, which runs {server}"),
        format!("set `kubelet.version` between {major}.{oldest} and {major}.{minor}; {OVERRIDE}"),
    ))
}

async fn undrained(api: &Api, join: &Join) -> Result<Option<Invalid>, nodeup_cluster::Error> {
    let name = &join.node_name;
    let node = match api.node(name).await {
        Err(error) if error.is_not_found() => return Ok(None),
        node => node?,
    };
    let running = node.kubelet_version.filter(|running| running.line() != join.kubelet_version.line());
    let Some(running) = running.filter(|_| !node.is_cordoned) else { return Ok(None) };
    let pods = api.evictable_pods(name).await?;
    let Some(pod) = pods.first() else { return Ok(None) };
    let new = &join.kubelet_version;
    let cause =
        format!("going from kubelet {running} to {new} may restart containers, and {name} still runs the pod {pod}");
    Ok(Some(Invalid::new(cause, format!("run `kubectl drain {name}` first; {OVERRIDE}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_may_trail_the_server_by_three_minors_and_never_lead_it() {
        let allowed = |minor| check_skew(&Version::new(1, minor, 9), &Version::new(1, 34, 0)).is_ok();
        assert_eq!([30, 31, 34, 35].map(allowed), [false, true, true, false]);
    }
}
