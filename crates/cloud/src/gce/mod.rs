//! Google Compute Engine: its metadata server, and tokens that the instance's vTPM signs.

mod tpm;

use nodeup_plan::Instance;

use crate::metadata::Metadata;
use crate::{Context, Error, envelope};

const PROJECT: &str = "/computeMetadata/v1/project/project-id";
const NAME: &str = "/computeMetadata/v1/instance/name";
const ZONE: &str = "/computeMetadata/v1/instance/zone";

fn metadata(context: &Context) -> Result<Metadata<'_>, Error> {
    let endpoint = context.environment.metadata_url(Some("GCE_METADATA_HOST"));
    Ok(Metadata::at(context, &endpoint)?.with_header("metadata-flavor", "Google"))
}

/// Reads a name such as `projects/1/zones/us-east1-b`, and returns its last part.
async fn short_name(metadata: &Metadata<'_>, path: &str) -> Result<String, Error> {
    Ok(metadata.word(path).await?.rsplit('/').next().unwrap_or_default().into())
}

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let metadata = metadata(context)?;
    let (gce_project, gce_instance_name, zone, instance_id, instance_type, cloud_hostname) = tokio::try_join!(
        metadata.word(PROJECT),
        metadata.word(NAME),
        short_name(&metadata, ZONE),
        metadata.word("/computeMetadata/v1/instance/id"),
        short_name(&metadata, "/computeMetadata/v1/instance/machine-type"),
        metadata.word("/computeMetadata/v1/instance/hostname"),
    )?;
    let (private_ipv4, public_ipv4, ipv6) = tokio::try_join!(
        metadata.optional_address("/computeMetadata/v1/instance/network-interfaces/0/ip"),
        metadata.optional_address("/computeMetadata/v1/instance/network-interfaces/0/access-configs/0/external-ip"),
        metadata.optional_address("/computeMetadata/v1/instance/network-interfaces/0/ipv6s"),
    )?;
    Ok(Instance {
        cloud_hostname,
        instance_id,
        instance_type,
        region: zone.rsplit_once('-').map(|(region, _)| region.into()).unwrap_or_default(),
        zone,
        private_ipv4,
        public_ipv4,
        ipv6,
        gce_project,
        gce_instance_name,
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context, body: &[u8]) -> Result<String, Error> {
    let metadata = metadata(context)?;
    let (project, zone, name) =
        tokio::try_join!(metadata.word(PROJECT), short_name(&metadata, ZONE), metadata.word(NAME))?;
    let claims = envelope::claims(&[("gcpProjectID", &project), ("zone", &zone), ("instance", &name)], body);
    let location = context.environment.get("NODEUP_TPM").map(str::to_owned);
    let sign = move || Ok(envelope::token("x-gce-tpm", &claims, &tpm::sign(location.as_deref(), &claims)?));
    tokio::task::spawn_blocking(sign).await.map_err(|error| Error::permanent(format!("signing stopped: {error}")))?
}
