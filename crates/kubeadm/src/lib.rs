//! Builds, upgrades and renews a control plane by driving kubeadm.
//!
//! It has the engine's shape: [`observe`] looks, [`decide`] gives the steps without any I/O, and [`Kubeadm`] takes
//! them. kubeadm records no progress, so the [`Record`] does, and each step can be taken again after a kill.
//! No step runs `kubeadm reset`, and only a node that may found a cluster runs `kubeadm init`.

mod backup;
mod command;
mod decide;
mod documents;
mod error;
mod etcd;
mod files;
mod generate;
mod hand_edits;
mod health;
mod leave;
mod manifest;
mod observe;
mod record;
mod role;
mod snapshot;
mod steps;
mod versions;
mod written;

pub use decide::{Changes, Moment, Refusal, check_removals, decide, is_renewal_urgent};
pub use documents::Secrets;
pub use error::Error;
pub use etcd::fault_of_other_members;
pub use files::certificate_files;
pub use hand_edits::Generated;
pub use health::wait_until_healthy;
pub use leave::{Departure, owned_files};
pub use manifest::{API_SERVER, Manifest};
pub use observe::{Cluster, Observed, observe, seconds_left};
pub use record::{Applied, Operation, Record};
pub use role::{Role, check_joinable, check_may_found, why_init_has_lapsed};
pub use steps::{Aftermath, Kubeadm};
