//! Hetzner Cloud's metadata service.

use nodeup_plan::Instance;

use crate::metadata::Metadata;
use crate::{Context, Error};

const ID: &str = "/hetzner/v1/metadata/instance-id";

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let metadata = Metadata::new(context)?;
    let instance_id = metadata.word(ID).await?;
    let yaml = |text: &str| serde_saphyr::from_str(text).ok();
    let (cloud_hostname, region, zone, public_ipv4, private_networks, public_network) = tokio::try_join!(
        metadata.optional_word("/hetzner/v1/metadata/hostname"),
        metadata.optional_word("/hetzner/v1/metadata/region"),
        metadata.optional_word("/hetzner/v1/metadata/availability-zone"),
        metadata.optional_address("/hetzner/v1/metadata/public-ipv4"),
        metadata.optional_document("/hetzner/v1/metadata/private-networks", yaml),
        metadata.optional_document("/hetzner/v1/metadata/network-config", yaml),
    )?;
    let first_network = private_networks.items("").find(|network| network.text("/interface_num") == "1");
    Ok(Instance {
        cloud_hostname,
        instance_id,
        region,
        zone,
        private_ipv4: first_network.unwrap_or_default().address("/ip"),
        public_ipv4,
        ipv6: public_network.first_ipv6("/config/0/subnets", "/address"),
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context) -> Result<String, Error> {
    Ok(format!("x-hetzner-id {}", Metadata::new(context)?.word(ID).await?))
}
