//! A control plane's decisions, and its way back from a failure.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod decide;
mod founding;
mod undo;
