//! A droplet's metadata service.

use nodeup_plan::Instance;

use crate::metadata::Metadata;
use crate::{Context, Error};

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let droplet = Metadata::new(context)?.json("/metadata/v1.json").await?;
    Ok(Instance {
        cloud_hostname: droplet.text("/hostname"),
        instance_id: droplet.word("/droplet_id")?,
        region: droplet.text("/region"),
        private_ipv4: droplet.address("/interfaces/private/0/ipv4/ip_address"),
        public_ipv4: droplet.address("/interfaces/public/0/ipv4/ip_address"),
        ipv6: droplet.address("/interfaces/public/0/ipv6/ip_address"),
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context) -> Result<String, Error> {
    Ok(format!("x-digitalocean-droplet-id {}", Metadata::new(context)?.word("/metadata/v1/id").await?))
}
