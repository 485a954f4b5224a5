//! Version 2 of EC2's instance metadata service (IMDS).

use nodeup_fetch::aws::metadata_endpoint;

use crate::metadata::Metadata;
use crate::{Context, Error};

pub(super) async fn metadata(context: &Context) -> Result<Metadata<'_>, Error> {
    let endpoint = metadata_endpoint(&context.environment)
        .ok_or_else(|| Error::permanent("a node on AWS needs the metadata service; unset AWS_EC2_METADATA_DISABLED"))?;
    let (ttl_header, header) = ("x-aws-ec2-metadata-token-ttl-seconds", "x-aws-ec2-metadata-token");
    Metadata::at(context, endpoint)?.with_session("/latest/api/token", ttl_header, header).await
}

/// Returns the region of the instance. `AWS_REGION` is not used, because it may be that of a bucket.
pub(super) async fn region(metadata: &Metadata<'_>) -> Result<String, Error> {
    metadata.word("/latest/meta-data/placement/region").await
}
