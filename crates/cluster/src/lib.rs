//! The parts of the Kubernetes API that a node needs, the certificates and kubeconfigs to reach it,
//! and kops-controller, which issues those on a kOps cluster.

mod api;
mod certificate;
mod client;
mod control_plane;
mod controller;
mod credential;
mod discovery;
mod drain;
mod endpoint;
mod error;
mod etcd;
mod founding;
mod issuer;
mod json;
mod keypair;
mod kubeconfig;
mod kubectl;
mod node;
mod notice;
mod pool;
mod registration;
mod requests;
mod selectors;
mod user;

pub use api::Api;
pub use certificate::{CaBundle, ClientCertificate, first_expiry};
pub use client::Hosts;
pub use control_plane::{KubeadmConfig, has_api_server};
pub use controller::{Controller, ControllerError, ControllerSettings, NodeConfig};
pub use credential::{Credential, Plugin};
pub use discovery::discover_ca;
pub use endpoint::Endpoint;
pub use error::Error;
pub use etcd::{Etcd, EtcdMember};
pub use founding::retry_while_founding;
pub use issuer::Issuer;
pub use keypair::{Keypair, PrivateKey};
pub use kubeconfig::Kubeconfig;
pub use node::{Lease, Node, Pod};
pub use notice::{Member, RolloutStatus};
pub use pool::{Claimant, Marks, Pool, Queue, Turn};
pub use registration::register;
pub use requests::PendingRequest;
pub use user::User;
