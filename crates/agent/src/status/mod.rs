//! What runs say of themselves, and `nodeup status`.

mod file;
mod node;
mod report;

pub use file::now;
pub(crate) use file::{StatusFile, is_done, last_error, last_written, remove};
pub use node::{read, wait};
pub use report::{count, report, summary_of_plan, summary_of_run};
