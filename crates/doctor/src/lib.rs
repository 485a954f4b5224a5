//! Looks for what stops a node from joining. It changes nothing, takes no lock, and tries each thing once.

mod bundle;
mod check;
mod cluster;
mod examine;
mod machine;
mod mirrors;
mod target;

pub use bundle::write_archive;
pub use check::{Check, Verdict};
pub use examine::{Diagnosis, examine};
