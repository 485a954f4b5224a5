//! Scaleway's metadata service.

use nodeup_plan::Instance;

use crate::document::Document;
use crate::metadata::Metadata;
use crate::{Context, Error};

const ENDPOINTS: [&str; 2] = ["http://169.254.42.42", "http://[fd00:42::42]"];
const SERVER: &str = "/conf?format=json";

/// An instance with no IPv4 address reaches only the second endpoint.
async fn server(context: &Context) -> Result<Document, Error> {
    if context.environment.get("NODEUP_METADATA_URL").is_some() {
        return Metadata::new(context)?.json(SERVER).await;
    }
    match Metadata::at(context, ENDPOINTS[0])?.json(SERVER).await {
        Err(error) => Metadata::at(context, ENDPOINTS[1])?.json(SERVER).await.or(Err(error)),
        outcome => outcome,
    }
}

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let server = server(context).await?;
    // The metadata service still uses the original names of the two oldest zones.
    let zone = match server.word("/location/zone_id")?.as_str() {
        "ams1" => "nl-ams-1".to_owned(),
        "par1" => "fr-par-1".to_owned(),
        zone => zone.to_owned(),
    };
    Ok(Instance {
        cloud_hostname: server.text("/hostname"),
        instance_id: server.word("/id")?,
        instance_type: server.text("/commercial_type"),
        region: zone.rsplit_once('-').map(|(region, _)| region.into()).unwrap_or_default(),
        zone,
        private_ipv4: server.address("/private_ip"),
        public_ipv4: server.address("/public_ips_v4/0/address"),
        ipv6: server.address("/public_ips_v6/0/address"),
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context) -> Result<String, Error> {
    Ok(format!("x-scaleway-instance-server-id {}", server(context).await?.word("/id")?))
}
