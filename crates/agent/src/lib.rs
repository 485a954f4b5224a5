//! One run from end to end: which config, the boot, holds, the pool, and rolling back. Each command that looks at a
//! node or changes it has its function here, and the command line only prints the result.

pub mod bundle;
pub mod config;
mod console;
mod failure;
pub mod install;
pub mod kubeconfig;
mod node;
pub mod run;
pub mod status;
pub mod units;

pub use console::Console;
pub use failure::{Failure, Status};
pub use node::{Memory, engine, root};
