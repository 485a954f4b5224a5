//! The changes that a node asks AWS to make. Each of them is idempotent.

use nodeup_fetch::aws::xml_element;
use nodeup_plan::CloudTask;

use super::api::{AUTO_SCALING, Api, EC2, has_no_lifecycle_action};
use super::imds;
use crate::metadata::Metadata;
use crate::{Context, Error};

pub(crate) async fn perform(context: &Context, task: &CloudTask) -> Result<(), Error> {
    let metadata = imds::metadata(context).await?;
    let api = Api { context, region: &imds::region(&metadata).await? };
    match task {
        CloudTask::Ipv6Prefix => assign_prefix(&metadata, api).await,
        CloudTask::CompleteLifecycleAction { group, hook } => complete(&metadata, api, group, hook).await,
    }
}

async fn assign_prefix(metadata: &Metadata<'_>, api: Api<'_>) -> Result<(), Error> {
    let interface =
        format!("/latest/meta-data/network/interfaces/macs/{}", metadata.word("/latest/meta-data/mac").await?);
    let id = metadata.word(&format!("{interface}/interface-id")).await?;
    if metadata.optional_word(&format!("{interface}/ipv6-prefix")).await?.is_empty() {
        api.call(EC2, "AssignIpv6Addresses", &[("NetworkInterfaceId", &id), ("Ipv6PrefixCount", "1")]).await?;
        tracing::info!("{id} now has an IPv6 prefix");
    }
    Ok(())
}

async fn complete(metadata: &Metadata<'_>, api: Api<'_>, group: &str, hook: &str) -> Result<(), Error> {
    let group = ("AutoScalingGroupName", group);
    let hooks =
        api.call(AUTO_SCALING, "DescribeLifecycleHooks", &[group, ("LifecycleHookNames.member.1", hook)]).await?;
    if xml_element(&hooks, "LifecycleHookName").is_none() {
        return Ok(());
    }
    let id = metadata.word("/latest/meta-data/instance-id").await?;
    let parameters = [group, ("LifecycleHookName", hook), ("InstanceId", &id), ("LifecycleActionResult", "CONTINUE")];
    if !has_no_lifecycle_action(&api.call(AUTO_SCALING, "CompleteLifecycleAction", &parameters).await?) {
        tracing::info!("completed the lifecycle hook {hook}");
    }
    Ok(())
}
