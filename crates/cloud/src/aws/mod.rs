//! Amazon EC2: the facts of an instance, and tokens that AWS STS verifies.

mod api;
mod eks;
mod imds;
mod interface;
mod tasks;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use nodeup_fetch::aws::xml_element;
use nodeup_plan::{Instance, InstanceNeeds};
use sha2::{Digest, Sha256};

use self::api::{Api, EC2, STS};
use self::imds::{metadata, region};
pub(crate) use self::tasks::perform;
use crate::{Context, Error};

pub(crate) async fn instance(context: &Context, needs: InstanceNeeds) -> Result<Instance, Error> {
    let metadata = metadata(context).await?;
    let identity = metadata.json("/latest/dynamic/instance-identity/document").await?;
    let (region, instance_type) = (identity.word("/region")?, identity.word("/instanceType")?);
    let (cloud_hostname, public_ipv4, ipv6, capacity, primary_interface, lifecycle_state) = tokio::try_join!(
        metadata.optional_word("/latest/meta-data/local-hostname"),
        metadata.optional_address("/latest/meta-data/public-ipv4"),
        metadata.optional_address("/latest/meta-data/ipv6"),
        only_if(needs.capacity, capacity(Api { context, region: &region }, &instance_type)),
        only_if(needs.primary_interface, async {
            interface::with_address(&context.environment, &metadata.word("/latest/meta-data/mac").await?)
        }),
        only_if(needs.warming, metadata.optional_word("/latest/meta-data/autoscaling/target-lifecycle-state")),
    )?;
    Ok(Instance {
        cloud_hostname,
        instance_id: identity.word("/instanceId")?,
        instance_type,
        region,
        zone: identity.word("/availabilityZone")?,
        private_ipv4: identity.address("/privateIp"),
        public_ipv4,
        ipv6,
        primary_interface,
        warming: lifecycle_state.starts_with("Warmed:"),
        ..capacity
    })
}

async fn only_if<T: Default>(is_needed: bool, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    if is_needed { read.await } else { Ok(T::default()) }
}

async fn capacity(api: Api<'_>, instance_type: &str) -> Result<Instance, Error> {
    let answer = api.call(EC2, "DescribeInstanceTypes", &[("InstanceType.1", instance_type)]).await?;
    let network = xml_element(&answer, "networkInfo").unwrap_or_default();
    // Each card has a limit of the same name as the instance's.
    let network = xml_element(network, "networkCards").map_or(network.into(), |cards| network.replace(cards, ""));
    let number = |name: &str| {
        let number = xml_element(&network, name).and_then(|number| number.trim().parse().ok());
        number.ok_or_else(|| Error::permanent(format!("EC2 gives no {name} for {instance_type}; check its endpoint")))
    };
    Ok(Instance {
        max_enis: number("maximumNetworkInterfaces")?,
        ipv4_per_eni: number("ipv4AddressesPerInterface")?,
        gpu: xml_element(&answer, "gpuInfo").is_some(),
        ..Instance::default()
    })
}

/// The token holds the headers of a signed request to STS, which kops-controller sends on to learn who signed it.
pub(crate) async fn token(context: &Context, body: &[u8]) -> Result<String, Error> {
    let region = region(&metadata(context).await?).await?;
    let hash = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(body));
    let api = Api { context, region: &region };
    let request = api.sign(STS, "GetCallerIdentity", &[], &[("X-Kops-Request-Sha", &hash)]).await?;
    let headers: BTreeMap<_, _> = request.headers.into_iter().map(|(name, value)| (name, [value])).collect();
    Ok(format!("x-aws-sts {}", BASE64_STANDARD.encode(serde_json::json!(headers).to_string())))
}
