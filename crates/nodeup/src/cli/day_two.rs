//! The flags of the commands for a node that is already there.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use nodeup_types::GoDuration;

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// First wait for a run that is queued or under way to end
    #[arg(long)]
    pub(crate) wait: bool,
    /// Stop waiting after this long, and exit with 1
    #[arg(long, value_name = "DURATION", requires = "wait")]
    pub(crate) timeout: Option<GoDuration>,
    /// Write the metrics to this file, in one step, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) textfile: Option<PathBuf>,
    /// Look at the tree beneath this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Rollback {
    /// Act on the tree beneath this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Reset {
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// First evict the pods, and then delete the Node too
    #[arg(long, conflicts_with = "root")]
    pub(crate) drain: bool,
    /// One that may delete the Node [default: the config's `rollout.kubeconfig`]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "drain")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// Act on the tree beneath this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}
