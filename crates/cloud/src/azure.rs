//! Azure's Instance Metadata Service.

use nodeup_plan::Instance;
use nodeup_types::Sha256Digest;

use crate::metadata::Metadata;
use crate::{Context, Error};

/// This API version has every field that is read here, and is available in every region.
const VERSION: &str = "api-version=2021-02-01";
/// kops-controller compares the nonce with this many digits of the body's hash.
const NONCE_LENGTH: usize = 32;

/// The release of kops-controller that a token is for. No config says which one runs, and on Azure their tokens differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenForm {
    Current,
    Kops136,
}

fn metadata(context: &Context) -> Result<Metadata<'_>, Error> {
    Ok(Metadata::new(context)?.with_header("metadata", "true"))
}

pub(crate) async fn instance(context: &Context) -> Result<Instance, Error> {
    let machine = metadata(context)?.json(&format!("/metadata/instance?{VERSION}")).await?;
    Ok(Instance {
        cloud_hostname: machine.text("/compute/osProfile/computerName"),
        instance_id: machine.word("/compute/vmId")?,
        instance_type: machine.text("/compute/vmSize"),
        region: machine.text("/compute/location"),
        zone: machine.text("/compute/zone"),
        private_ipv4: machine.address("/network/interface/0/ipv4/ipAddress/0/privateIpAddress"),
        public_ipv4: machine.address("/network/interface/0/ipv4/ipAddress/0/publicIpAddress"),
        ipv6: machine.address("/network/interface/0/ipv6/ipAddress/0/privateIpAddress"),
        azure_resource_id: machine.word("/compute/resourceId")?,
        ..Instance::default()
    })
}

pub(crate) async fn token(context: &Context, form: TokenForm, body: &[u8]) -> Result<String, Error> {
    let metadata = metadata(context)?;
    let compute = metadata.json(&format!("/metadata/instance/compute?{VERSION}")).await?;
    let proof = match form {
        TokenForm::Kops136 => compute.word("/vmId")?,
        TokenForm::Current => {
            let nonce: String = Sha256Digest::of(body).to_string().chars().take(NONCE_LENGTH).collect();
            // kops-controller reads the document that this version gives.
            let path = format!("/metadata/attested/document?api-version=2025-04-07&nonce={nonce}");
            metadata.json(&path).await?.word("/signature")?
        }
    };
    Ok(format!("x-azure-id {} {proof}", compute.word("/resourceId")?))
}
