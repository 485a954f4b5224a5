//! Linode's metadata service.

use nodeup_plan::Instance;

use crate::metadata::Metadata;
use crate::{Context, Error};

async fn metadata(context: &Context) -> Result<Metadata<'_>, Error> {
    let metadata = Metadata::new(context)?;
    let metadata = metadata.with_session("/v1/token", "metadata-token-expiry-seconds", "metadata-token").await?;
    Ok(metadata.with_header("accept", "application/json"))
}

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let metadata = metadata(context).await?;
    let (linode, network) = tokio::try_join!(metadata.json("/v1/instance"), metadata.json("/v1/network"))?;
    Ok(Instance {
        cloud_hostname: linode.word("/label")?,
        instance_id: linode.word("/id")?,
        instance_type: linode.text("/type"),
        region: linode.text("/region"),
        private_ipv4: network.address("/ipv4/private/0"),
        public_ipv4: network.address("/ipv4/public/0"),
        ipv6: network.address("/ipv6/slaac"),
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context) -> Result<String, Error> {
    Ok(format!("x-linode-instance-id {}", metadata(context).await?.json("/v1/instance").await?.word("/id")?))
}
