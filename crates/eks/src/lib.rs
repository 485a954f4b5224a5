//! The dialect of EKS' nodeadm, `node.eks.aws/v1alpha1`. No I/O.
//!
//! [`Layers`] takes user data apart, and [`Config`] merges the parts. They are lowered to the settings that a native
//! config has, so mirrors, hooks and checks are shared. Only the files that nodeadm keeps at paths of its own are
//! written here, since users' scripts edit them there.

mod cache;
mod cluster;
mod config;
mod containerd;
mod daemon;
mod environment;
mod files;
mod kubelet;
mod machine;
mod node;
mod plan;
mod soci;
mod spec;
mod storage;
mod user_data;

pub use cache::Cache;
pub use config::{Config, Needs};
pub use daemon::Daemon;
pub use kubelet::{ECR_PROVIDER, follow_arguments, is_known_instance_type};
pub use machine::{LOCAL_PAUSE, PAUSE_ARCHIVE, image_facts};
pub use plan::{RUN_MARKER, UNITS};
pub use user_data::{LARGEST_USER_DATA, Layers};
