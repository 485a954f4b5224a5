//! Reads a machine's facts from its cloud, and makes the token that proves its identity to kops-controller.
//!
//! Each cloud's module makes a single attempt. [`Provider`] retries that from the start, so that an expired session is
//! opened again, and a change whose response was lost is not made twice.

mod answer;
mod aws;
mod azure;
mod context;
mod digitalocean;
mod document;
mod envelope;
mod gce;
mod hetzner;
mod linode;
mod metadata;
mod metal;
mod openstack;
mod provider;
mod scaleway;

pub use azure::TokenForm;
use context::Context;
pub use nodeup_fetch::CloudError as Error;
pub use provider::Provider;
