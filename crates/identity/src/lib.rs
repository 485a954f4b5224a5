//! How a node gets its credentials: from a bootstrap token, from a kubeconfig, from kubeadm, from IAM, or as certificates that are issued
//! for it. It gives the contents of the files that hold them, and the engine writes those.
//!
//! A node that has joined needs no server and no bootstrap secret for any of this.

mod bootstrap;
mod certificates;
mod credentials;
mod direct;
mod error;
mod iam;
mod kubelet;
mod request;

pub use bootstrap::{ca_source, credential_of, parse_kubeconfig};
pub use certificates::register;
pub use credentials::Credentials;
pub use error::Error;
pub use iam::planned_kubeconfig;
pub use kubelet::{
    KubeletIdentity, api_of, endpoint_for_kubelet, kubelet_api, own_credential, read_file, take_name_from_kubeadm,
};
pub use request::{DiscoveredCa, Request, Sources};
