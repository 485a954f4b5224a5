//! The commands and flags of EKS' nodeadm, which the binary takes when it is called by that name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use nodeup_agent::config::USER_DATA;

/// Makes this instance a node of an EKS cluster. This is nodeup, in nodeadm's place.
#[derive(Debug, Parser)]
#[command(name = "nodeadm", version, arg_required_else_help = true, max_term_width = 100)]
#[command(after_help = "`nodeup --help` has the dry run, status, doctor and rollback.")]
pub(crate) struct Nodeadm {
    #[command(subcommand)]
    pub(crate) command: NodeadmCommand,
    /// Log in detail
    #[arg(long, global = true)]
    development: bool,
    #[arg(short = 'd', hide = true)]
    is_verbose: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum NodeadmCommand {
    /// Write the node's files, start containerd and the kubelet, and verify them
    Init(Init),
    /// Check or print the merged config
    #[command(subcommand)]
    Config(ConfigCommand),
    /// What the kubelet runs for its credentials
    #[command(subcommand)]
    Eks(Eks),
}

#[derive(Debug, Args)]
pub(crate) struct Init {
    #[command(flatten)]
    pub(crate) sources: Sources,
    /// Keep the merged config here, and use it if the sources have none
    #[arg(long, value_name = "FILE")]
    pub(crate) config_cache: Option<PathBuf>,
    /// A phase to leave out. Repeats
    #[arg(long, short, value_name = "PHASE", value_delimiter = ',')]
    pub(crate) skip: Vec<Phase>,
    /// Configure and start only this one: containerd or kubelet. Repeats
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    pub(crate) daemon: Vec<String>,
    /// Write beneath this directory, and start, run and join nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
    /// The machine's facts: a file, or a name from `nodeup facts --list`
    #[arg(long, value_name = "FILE|NAME")]
    pub(crate) facts: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Phase {
    /// Write the files that scripts may edit
    Config,
    /// Mount the disks, and start the daemons
    Run,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ConfigCommand {
    /// Report everything that is wrong with the config
    Check(Sources),
    /// Print the merged NodeConfig as JSON
    Dump {
        #[command(flatten)]
        sources: Sources,
        /// Use the config in this file if the sources have none
        #[arg(long, value_name = "FILE")]
        config_cache: Option<PathBuf>,
        /// Write it to this file
        #[arg(long, short = 'o', value_name = "FILE")]
        config_output: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Sources {
    /// imds://user-data, or file://PATH for a file or a directory. Repeats; later ones win
    #[arg(long = "config-source", short = 'c', value_name = "URL", value_delimiter = ',')]
    #[arg(default_value = USER_DATA, value_parser = location)]
    pub(crate) locations: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Eks {
    /// Print an ExecCredential for an EKS cluster, as `aws eks get-token` does
    GetToken {
        /// The cluster's name or, on an Outpost, its ID
        #[arg(long, alias = "cluster-id", value_name = "NAME")]
        cluster_name: String,
        /// The region whose STS is to vouch for the token
        #[arg(long)]
        region: String,
    },
}

fn location(source: &str) -> Result<String, &'static str> {
    match source.split_once("://") {
        Some(("imds", _)) => Ok(USER_DATA.into()),
        Some(("file", path)) if !path.is_empty() => Ok(path.into()),
        _ => Err("write imds://user-data or file://PATH"),
    }
}

impl Nodeadm {
    /// None unless the binary is called as nodeadm. Exits on bad usage, with 1 as for any failure of nodeadm's.
    pub(crate) fn parse_if_called(arguments: &[OsString]) -> Option<Self> {
        Path::new(arguments.first()?).file_name().filter(|name| *name == "nodeadm")?;
        Some(Self::try_parse_from(arguments).unwrap_or_else(|error| {
            _ = error.print();
            std::process::exit(error.use_stderr().into())
        }))
    }

    pub(crate) fn verbosity(&self) -> u32 {
        if self.development || self.is_verbose { 4 } else { 0 }
    }
}
