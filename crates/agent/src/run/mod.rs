//! The commands that change a node, and their dry runs.
//!
//! Each file uses only those after it: `apply` (retries), `load` (which config), `update` (a new agent), `turn` (the
//! pool), `proof` (gates and the soak), `reboot`, `generation` (holds and the boot), `rollback`, and then the engine.

mod apply;
mod attempt;
mod configure;
mod copied_disk;
mod first_release_holds;
mod generation;
mod load;
mod prepare;
mod preview;
mod proof;
mod reboot;
mod reset;
mod rollback;
mod turn;
mod update;
mod usage;

pub use apply::Apply;
pub use attempt::Attempt;
pub(crate) use attempt::unless_stopped;
pub use prepare::Prepare;
pub use preview::{Against, Preview};
pub(crate) use reboot::reasons as reboot_reasons;
pub use reset::reset;
pub use rollback::roll_back;
pub use update::is_candidate;
