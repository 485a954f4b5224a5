//! Throwaway Kubernetes clusters whose nodes run a real systemd, in namespaces with no route out.
//!
//! It needs root. It guards against accidents and is not a security boundary. `docs/development/testbed.md` is the manual.
//!
//! ```no_run
//! use xtask::testbed::{Cluster, ClusterOptions, NodeOptions};
//!
//! let cluster = Cluster::start(ClusterOptions::default())?;
//! let node = cluster.boot(NodeOptions::named("worker"))?;
//! assert_eq!(node.sh("hostname")?, "worker\n");
//! # anyhow::Ok(())
//! ```

pub mod cli;
mod cluster;
mod content;
mod digest;
mod kept;
mod network;
mod node;
mod pki;
mod prerequisites;
mod sandbox;
mod vm;
mod vm_host;
mod wait;
mod web;

use std::path::{self, PathBuf};

use anyhow::{Context, Result};

pub use self::cluster::{Balancer, Cluster, ClusterOptions, Demand, PrivateRegistry, RegistryOptions};
pub use self::content::Content;
pub use self::digest::{sha256, sha256_file};
pub use self::kept::KeptCluster;
pub use self::node::{DiskFile, Node, NodeOptions};
pub use self::pki::{Authority, Identity};
pub use self::prerequisites::{ARCH, Prerequisites, Program, Release, VmOs, prepare, seaweedfs};
pub use self::sandbox::sweep;
pub use self::vm::Vm;
pub use self::vm_host::VmHost;
pub use self::wait::{TIMEOUT_SCALE, scaled, wait_for};
pub use self::web::http::Request;

/// The directory that holds the cache and the running clusters.
fn state_dir() -> Result<PathBuf> {
    let dir = std::env::var_os("NODEUP_TESTBED_DIR").unwrap_or_else(|| "/var/cache/nodeup-testbed".into());
    path::absolute(dir).context("NODEUP_TESTBED_DIR is not a usable path")
}
