//! Tells the workers whether the API servers are all of one minor version.

use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_plan::Plan;
use nodeup_types::Version;

use crate::Error;
use crate::files::admin_api;

/// `own` is None for a node that leaves.
pub(crate) async fn publish_versions(root: &Root, plan: &Plan, own: Option<Version>) -> Result<(), Error> {
    let api = admin_api(root, plan)?;
    let publish = async || {
        let mut servers = api.api_servers().await?;
        servers.remove(plan.node_name().unwrap_or_default());
        let versions = Vec::from_iter(servers.into_values().chain(own.clone()));
        let oldest = versions.iter().min().filter(|oldest| versions.iter().any(|other| other.line() != oldest.line()));
        api.publish_oldest_api_server(oldest).await
    };
    Ok(retry(plan.timeout.0, publish).await?)
}
