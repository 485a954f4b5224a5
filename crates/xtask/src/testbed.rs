//! `cargo xtask testbed`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use nodeup_testbed::{Cluster, ClusterOptions, KeptCluster, NodeOptions, prepare, sweep};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Which kept cluster, when there are several
    #[arg(long, value_name = "ID")]
    cluster: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Fetch and cache the prerequisites, and list them
    Prepare,
    /// Start a cluster with one bare node, and keep it until Ctrl-C
    Up {
        /// Give this file to the node's cloud-init
        #[arg(long, value_name = "FILE")]
        user_data: Option<PathBuf>,
    },
    /// Open a root shell in a node of the kept cluster
    Shell {
        /// The node [default: the first]
        node: Option<String>,
        /// Run this instead of a shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Run kubectl against the kept cluster
    #[command(disable_help_flag = true)]
    Kubectl {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// End the kept cluster
    Down,
    /// Remove what a crash of the host, or a kill of the clean-up itself, left behind
    Sweep,
}

pub(crate) fn run(Arguments { cluster, action }: Arguments) -> Result<()> {
    let kept = || KeptCluster::find(cluster.as_deref());
    match action {
        Action::Prepare => prepare().map(|prerequisites| println!("{prerequisites}")),
        Action::Up { user_data } => up(user_data),
        Action::Shell { node, command } => {
            let mut shell = kept()?.node_command(node.as_deref(), command.first().map_or("bash", String::as_str))?;
            shell.args(command.iter().skip(1)).envs(env::var_os("TERM").map(|term| ("TERM", term)));
            Err(shell.exec()).context("cannot start bash")
        }
        Action::Kubectl { arguments } => Err(kept()?.kubectl()?.args(arguments).exec()).context("cannot start nsenter"),
        Action::Down => kept()?.down(),
        Action::Sweep => sweep(),
    }
}

fn up(user_data: Option<PathBuf>) -> Result<()> {
    let read = |file: PathBuf| fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()));
    let user_data = user_data.map(read).transpose()?;
    let cluster = Cluster::start(ClusterOptions::default())?;
    let _node = cluster.boot(NodeOptions { user_data, ..NodeOptions::default() })?;
    println!("apiServer: {}", cluster.api_server());
    println!("caHash: {}", cluster.ca_hash());
    println!("bootstrapToken: {}", cluster.create_token()?);
    cluster.keep()
}
