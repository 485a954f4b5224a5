//! OpenStack: the config drive if there is one, or else the metadata service.

mod drive;
mod fat;
mod iso;

use std::fs::File;
use std::io::ErrorKind;

use nodeup_plan::Instance;

use crate::document::Document;
use crate::metadata::Metadata;
use crate::{Context, Error};

/// Some tools write a FAT label in capitals.
const DRIVES: [&str; 2] = ["/dev/disk/by-label/config-2", "/dev/disk/by-label/CONFIG-2"];
const SERVER: &str = "/openstack/latest/meta_data.json";
const NETWORK: &str = "/openstack/latest/network_data.json";

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    if let Some(instance) = from_drive(context) {
        return Ok(instance);
    }
    let metadata = Metadata::new(context)?;
    let server = metadata.json(SERVER).await?;
    // Only the EC2-compatible keys have the first three, and a cloud may turn those keys off.
    let (instance_type, private_ipv4, public_ipv4, network) = tokio::try_join!(
        metadata.optional_line("/latest/meta-data/instance-type"),
        metadata.optional_address("/latest/meta-data/local-ipv4"),
        metadata.optional_address("/latest/meta-data/public-ipv4"),
        metadata.optional_document(NETWORK, |text| serde_json::from_str(text).ok()),
    )?;
    Ok(Instance { instance_type, private_ipv4, public_ipv4, ..instance_from(&server, &network)? })
}

pub(crate) async fn token(context: &Context) -> Result<String, Error> {
    let id = match from_drive(context) {
        Some(instance) => instance.instance_id,
        None => Metadata::new(context)?.json(SERVER).await?.word("/uuid")?,
    };
    Ok(format!("x-openstack-id {id}"))
}

fn instance_from(server: &Document, network: &Document) -> Result<Instance, Error> {
    Ok(Instance {
        cloud_hostname: server.text("/hostname"),
        instance_id: server.word("/uuid")?,
        zone: server.text("/availability_zone"),
        ipv6: network.first_ipv6("/networks", "/ip_address"),
        ..Instance::default()
    })
}

fn from_drive(context: &Context) -> Option<Instance> {
    let paths = context.environment.get("NODEUP_CONFIG_DRIVE").map_or(DRIVES.to_vec(), |path| vec![path]);
    paths.into_iter().find_map(|path| {
        let outcome = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => Err(error.to_string()),
            Ok(drive) => read(&drive).ok_or_else(|| format!("it is not ISO 9660 or FAT16 with a usable {SERVER}")),
        };
        outcome.inspect_err(|cause| tracing::warn!("passing over the config drive {path}: {cause}")).ok()
    })
}

fn read(drive: &File) -> Option<Instance> {
    let document = |path: &str| {
        let bytes = iso::file(drive, path).or_else(|| fat::file(drive, path))?;
        Some(Document::new(serde_json::from_slice(&bytes).ok()?, path.into()))
    };
    let ec2_compatible = document("/ec2/latest/meta-data.json").unwrap_or_default();
    Some(Instance {
        instance_type: ec2_compatible.text("/instance-type"),
        private_ipv4: ec2_compatible.address("/local-ipv4"),
        public_ipv4: ec2_compatible.address("/public-ipv4"),
        ..instance_from(&document(SERVER)?, &document(NETWORK).unwrap_or_default()).ok()?
    })
}
