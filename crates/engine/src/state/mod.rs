//! What nodeup remembers between runs.
//!
//! Any module can read a [`State`]'s fields. Only the methods in this folder, its transitions, can change them.

mod bookkeeping;
mod control_plane;
mod fields;
mod files;
mod gates;
mod generations;
mod history;
mod hold;
mod os_units;
mod pool;
mod records;
mod stored;

pub(crate) use fields::original_path;
pub use fields::{DIRECTORY, Fields, State};
pub use history::{Generation, Health, History, Hold, Phase};
pub use hold::NameMark;
pub use records::{
    AbortedTurn, Baseline, CloudStep, FileRecord, GatedDaemonSet, Gates, ImageRecord, Inputs, Installed, Network,
    OpenFile, Original, PendingRestart, Rank, RegistryBaseline, Restarts, Runtimes, SlotClaim, Soak,
};
pub(crate) use stored::Store;
