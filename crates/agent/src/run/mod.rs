//! The commands that change a node, and their dry runs.
//!
//! Each file uses only those after it: `apply` (which config, and retries), `turn` (the pool), `generation` (holds and
//! the boot), `rollback`, and then the engine.

mod apply;
mod attempt;
mod configure;
mod copied_disk;
mod first_release_holds;
mod generation;
mod prepare;
mod preview;
mod reset;
mod rollback;
mod turn;
mod usage;

pub use apply::Apply;
pub use attempt::Attempt;
pub use prepare::Prepare;
pub use preview::{Against, Preview};
pub use reset::reset;
pub use rollback::roll_back;
