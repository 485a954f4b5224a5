//! Throwaway Kubernetes clusters whose nodes run a real systemd, in namespaces with no route out.
//!
//! It needs root. It guards against accidents and is not a security boundary. `docs/development/testbed.md` is the
//! manual.
//!
//! ```no_run
//! use nodeup_testbed::{Cluster, ClusterOptions, NodeOptions};
//!
//! let cluster = Cluster::start(ClusterOptions::default())?;
//! let node = cluster.boot(NodeOptions::named("worker"))?;
//! assert_eq!(node.sh("hostname")?, "worker\n");
//! # anyhow::Ok(())
//! ```

pub mod cargo;
#[cfg(target_os = "linux")]
pub mod clouds;
#[cfg(target_os = "linux")]
mod cluster;
mod content;
#[cfg(target_os = "linux")]
pub mod debian;
mod digest;
#[cfg(target_os = "linux")]
pub mod eks_image;
pub mod host_tools;
pub mod http;
#[cfg(target_os = "linux")]
mod kept;
#[cfg(target_os = "linux")]
pub mod kops;
#[cfg(target_os = "linux")]
mod lock;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod node;
mod pki;
#[cfg(target_os = "linux")]
mod prerequisites;
pub mod program;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod state_dir;
mod tcp;
#[cfg(target_os = "linux")]
mod vm;
#[cfg(target_os = "linux")]
mod vm_host;
mod wait;
#[cfg(target_os = "linux")]
mod web;

#[cfg(target_os = "linux")]
pub use self::cluster::{
    Balancer, Cluster, ClusterOptions, IGNORED_PREFLIGHT_ERRORS, KUBE_PROXY_CONFIGURATION, PrivateRegistry,
    RegistryAuth, RegistryOptions,
};
pub use self::content::Content;
pub use self::digest::{sha256, sha256_file};
#[cfg(target_os = "linux")]
pub use self::kept::KeptCluster;
#[cfg(target_os = "linux")]
pub use self::node::{DiskFile, Node, NodeOptions};
pub use self::pki::{Authority, Identity};
#[cfg(target_os = "linux")]
pub use self::prerequisites::{ARCH, ETCD_TAG, Prerequisites, Program, Release, VmOs, aws_cli, prepare, seaweedfs};
#[cfg(target_os = "linux")]
pub use self::sandbox::sweep;
pub use self::tcp::relay;
#[cfg(target_os = "linux")]
pub use self::vm::Vm;
#[cfg(target_os = "linux")]
pub use self::vm_host::VmHost;
pub use self::wait::{TIMEOUT_SCALE, scaled, wait_for};
