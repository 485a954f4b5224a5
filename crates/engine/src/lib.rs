//! Brings a machine to a plan, and verifies that a pod can start on it.
//!
//! `run.rs` has the order of a run, and each phase is a folder: `resolve`, `observe`, `decide`, `apply` and `verify`.
//! What they hand to one another is plain data: [`Resolved`], [`observed::Observed`] and [`Changeset`].

mod apply;
pub mod changeset;
mod context;
mod decide;
pub mod edits;
mod engine;
mod error;
pub mod file_changes;
mod installed;
mod intent;
pub mod limits;
mod observe;
pub mod observed;
mod planned_disk;
mod planned_files;
pub mod registries;
mod report;
mod reset;
pub mod resolve;
mod resolved;
mod run;
mod secrets;
pub mod state;
mod status;
mod verify;

pub use changeset::Changeset;
pub use context::Context;
pub use decide::decide;
pub use engine::{CACHE_DIRECTORY, Engine, SIGNATURES};
pub use error::{Error, Refusal, SlotRequest};
pub use installed::is_live_node;
pub use intent::{Impact, Intent, Purpose};
pub use observe::{foreign_kubelet, overriding_drop_in, planned_settings};
pub use planned_disk::PlannedDisk;
pub use planned_files::PlannedFiles;
pub use report::{LabelChange, Outcome, Report, Step};
pub use reset::Reset;
pub use resolved::{Resolved, Unpacked};
pub use run::Run;
pub use secrets::{quote_output, redactor};
pub use state::State;
pub use status::{Expiry, HookStatus, expiries, hook_statuses};
