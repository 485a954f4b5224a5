//! Asks a cluster for the settings that it gives its nodes. If the plan was rendered with others, the run ends with
//! [`Error::RenderAgain`] before its first write. One command asks only once.

use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_identity::{Credentials, KubeletIdentity};
use nodeup_plan::{Inherited, Join};

use crate::{Context, Error, Purpose};

/// A node that has joined goes on with the settings that it read last.
const JOINED_TIMEOUT: Duration = Duration::from_secs(3);

/// The plan's join, if this run is to ask and no earlier one has.
fn yet_to_ask<'a>(context: &Context<'a>) -> Option<&'a Join> {
    let join = context.plan.join.as_ref().filter(|join| join.bootstrap.reads_cluster_settings())?;
    let may_ask = context.root.is_machine() && context.intent.purpose == Purpose::Apply;
    (may_ask && !context.engine.has_read_cluster_settings.get()).then_some(join)
}

/// For a node that has joined. It asks before a run begins, since a hold may depend on the answer.
pub async fn check_cluster_settings(context: &Context<'_>) -> Result<(), Error> {
    let Some(join) = yet_to_ask(context) else { return Ok(()) };
    let Some(kubelet) = KubeletIdentity::read(context.root, join) else { return Ok(()) };
    let Ok(api) = kubelet.api(context.root, context.plan) else { return Ok(()) };
    context.engine.has_read_cluster_settings.set(true);
    let asking = api.inherited(&join.kubelet_version, context.plan.inherited.as_ref());
    let cause = match tokio::time::timeout(JOINED_TIMEOUT, asking).await {
        Ok(Ok(settings)) if settings == context.plan.inherited => {
            context.engine.kubelet_api.set((!kubelet.is_incomplete).then_some(api));
            return Ok(());
        }
        Ok(Ok(settings)) => return Err(Error::RenderAgain(settings)),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server does not answer".into(),
    };
    tracing::info!("keeping the cluster's settings as they were last read: {cause}");
    Ok(())
}

/// A new node asks with its bootstrap credential, while its downloads run.
pub(super) async fn of_new_node(context: &Context<'_>, credentials: &Credentials) -> Result<Option<Inherited>, Error> {
    let known = &context.plan.inherited;
    if credentials.kubelet.is_none()
        && let Some(api) = credentials.api(context.plan)?
        && let Some(join) = yet_to_ask(context)
    {
        context.engine.has_read_cluster_settings.set(true);
        let ask = async || api.inherited(&join.kubelet_version, known.as_ref()).await;
        return Ok(retry(context.plan.timeout.0, ask).await?);
    }
    Ok(known.clone())
}
