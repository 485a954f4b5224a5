//! AWS's credentials, endpoints and request signatures, for S3 and for any other service.

mod chain;
mod credentials;
mod metadata;
mod settings;
mod signature;

pub(crate) use chain::find;
pub use credentials::Credentials;
pub(crate) use metadata::find_region;
pub use metadata::metadata_endpoint;
pub use settings::endpoint;
pub(crate) use settings::{DEFAULT_REGION, domain, endpoint_override, region};
pub use signature::Request;

pub use crate::encoding::xml_element;
