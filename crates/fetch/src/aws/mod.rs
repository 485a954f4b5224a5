//! AWS's credentials, endpoints and request signatures, for S3 and for any other service.

mod chain;
mod metadata;
mod settings;
mod signature;

pub(crate) use chain::find;
pub(crate) use metadata::find_region;
pub use metadata::metadata_endpoint;
pub use settings::endpoint;
pub(crate) use settings::{DEFAULT_REGION, domain, endpoint_override, region};
pub use signature::{Credentials, Request};

pub use crate::encoding::xml_element;
