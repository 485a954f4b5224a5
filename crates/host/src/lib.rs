//! The machine: its facts, the one atomic write, the kernel, mounts, packages, systemd and the container runtime.

mod accounts;
mod attributes;
pub mod containers;
pub mod cri;
mod error;
pub mod facts;
mod hashes;
pub mod images;
pub mod kernel;
mod lock;
pub mod mounts;
pub mod packages;
pub mod program;
mod read_ahead;
pub mod reboot;
mod root;
pub mod sandbox;
pub mod systemd;
pub mod teardown;
mod write;

pub use accounts::Accounts;
pub use attributes::Attributes;
pub use error::Error;
use error::cannot;
pub use hashes::KnownHashes;
pub use lock::Lock;
pub use read_ahead::read_ahead;
pub use root::{Found, Owner, Root, Space};
pub use write::{Batch, Staged};
