//! The flags of each command.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueHint};
use nodeup_fleet::operator::Action;
use nodeup_plan::{Architecture, Cloud};
use nodeup_types::{GoDuration, NodePath, Version};

use super::config::{Bundled, Conf, Machine, Places, Set, Signed};
use crate::userdata::{AgentHash, Format, SIZE_LIMITS};

#[derive(Debug, Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
    #[command(flatten)]
    pub(crate) bundled: Bundled,
    /// Write beneath this directory, and start, run and join nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
    /// With --dry-run: compare with a node that has this config. Repeats, for layers
    #[arg(long, value_name = "CONFIG", value_hint = ValueHint::AnyPath, conflicts_with = "root")]
    pub(crate) against: Vec<String>,
    /// Apply the config now, despite a rollback from it, its pool, an older signature or a new nodeup that has failed
    #[arg(long)]
    pub(crate) force: bool,
    /// Read and hash every installed file, even one that is known not to have been written to
    #[arg(long)]
    pub(crate) verify: bool,
    /// With --dry-run: exit with 3 if anything would change
    #[arg(long)]
    pub(crate) exit_code: bool,
    /// With --against and a kOps config: the nodeupconfig.yaml of that node
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "against")]
    pub(crate) against_node_config: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Prepare {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
    #[command(flatten)]
    pub(crate) bundled: Bundled,
    /// Write beneath this directory, and start and run nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Render {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// Write golden files to this directory
    #[arg(long, value_name = "DIR", group = "rendering")]
    pub(crate) out: Option<PathBuf>,
    /// Compare with the golden files in this directory, and exit with 3 if they differ
    #[arg(long, value_name = "DIR", group = "rendering")]
    pub(crate) check: Option<PathBuf>,
    /// Print the layers as one config, less its secrets
    #[arg(long, group = "rendering")]
    pub(crate) merged: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Validate {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
}

#[derive(Debug, Args)]
pub(crate) struct Userdata {
    /// The config. A file, a directory or `-` is embedded; a URL is left for the node to fetch. Repeats
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath, required = true)]
    pub(crate) locations: Vec<String>,
    #[command(flatten)]
    pub(crate) machine: Machine,
    #[command(flatten)]
    pub(crate) set: Set,
    #[command(flatten)]
    pub(crate) signed: Signed,
    /// Have the node take downloads and images from the bundle that its image has at this path
    #[arg(long, value_name = "PATH")]
    pub(crate) bundle: Option<NodePath>,
    /// What will read it
    #[arg(long, default_value = "cloud-init")]
    pub(crate) format: Format,
    /// Where the node gets nodeup, plain or `.xz`; `%p` is the architecture. Repeats; tried in order
    #[arg(long, value_name = "URL", required_unless_present = "agent_path", requires = "agent_sha256")]
    pub(crate) agent_url: Vec<String>,
    /// The SHA-256 of the unpacked binary, for one architecture or for any. Repeats
    #[arg(long, value_name = "[ARCH=]HASH")]
    pub(crate) agent_sha256: Vec<AgentHash>,
    /// Use the nodeup that the machine's image has at this path
    #[arg(long, value_name = "PATH", conflicts_with_all = ["agent_url", "agent_sha256"])]
    pub(crate) agent_path: Option<NodePath>,
    /// Keep within this cloud's size limit
    #[arg(long, value_parser = SIZE_LIMITS.map(|(cloud, _)| cloud))]
    pub(crate) cloud: Option<String>,
    /// Embed secrets other than the bootstrap token. Whatever reaches the metadata service can read them
    #[arg(long)]
    pub(crate) embed_secrets: bool,
    /// Start before cloud-init's last two stages, if nothing in those prepares the machine for nodeup
    #[arg(long)]
    pub(crate) start_early: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Install {
    /// The config. At each boot a URL is followed and a path is read again; `-` is copied. Repeats
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath, required_unless_present = "nodeadm")]
    pub(crate) locations: Vec<String>,
    #[command(flatten)]
    pub(crate) set: Set,
    #[command(flatten)]
    pub(crate) signed: Signed,
    #[command(flatten)]
    pub(crate) bundled: Bundled,
    /// Take the place of EKS' nodeadm and its two units, from the next boot on
    #[arg(long, conflicts_with_all = ["locations", "values", "files", "keys", "bundle"])]
    pub(crate) nodeadm: bool,
    /// Install and enable beneath this directory, and start nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct New {
    /// The kubelet's version, such as the server's in `kubectl version`
    #[arg(long, value_name = "VERSION")]
    pub(crate) kubelet: Version,
}

#[derive(Debug, Args)]
pub(crate) struct Import {
    /// Read the tree beneath this directory, and run nothing and ask no cluster
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Facts {
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// Read them from the tree beneath this directory
    #[arg(long, value_name = "DIR", conflicts_with = "facts")]
    pub(crate) root: Option<PathBuf>,
    /// Also ask the metadata service of this cloud, on which this machine runs
    #[arg(long, value_name = "CLOUD", conflicts_with_all = ["facts", "root", "list"])]
    pub(crate) cloud: Option<Cloud>,
    /// List the names of the built-in facts
    #[arg(long, conflicts_with_all = ["facts", "root"])]
    pub(crate) list: bool,
}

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

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// The config to check for. Repeats [default: what was last applied, or else the installed unit's]
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath)]
    pub(crate) locations: Vec<String>,
    /// Also ask the mirrors for this image. Repeats
    #[arg(long = "image", value_name = "IMAGE")]
    pub(crate) images: Vec<String>,
    /// Also write a support archive (.tar.gz) with the checks, settings and logs, less their secrets
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) bundle: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) kops: Places,
}

#[derive(Debug, Args)]
pub(crate) struct Fleet {
    #[command(subcommand)]
    pub(crate) command: Option<FleetCommand>,
    /// Only this pool. An action needs it if there are several
    #[arg(long, global = true)]
    pub(crate) pool: Option<String>,
    /// Default: KUBECONFIG, or else ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// In place of the kubeconfig's current one
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) context: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum FleetCommand {
    #[command(flatten)]
    Act(Action),
    /// Follow a rollout. Exit with 0 when every node has the config, 1 if it has failed, or 3 if the time is up
    Wait(Wait),
}

#[derive(Debug, Args)]
#[command(mut_group("Set", |set| set.requires("locations")))]
pub(crate) struct Wait {
    /// The config that was published, with all its layers. Without it, each node has to look at its config once more
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath)]
    pub(crate) locations: Vec<String>,
    #[command(flatten)]
    pub(crate) set: Set,
    /// Stop waiting after this long
    #[arg(long, value_name = "DURATION")]
    pub(crate) timeout: Option<GoDuration>,
}

#[derive(Debug, Args)]
pub(crate) struct Bundle {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// The file to write
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) out: PathBuf,
    /// The nodes' architecture [default: that of --facts, or else amd64]
    #[arg(long = "arch", value_name = "ARCH", value_parser = architecture())]
    pub(crate) architecture: Option<Architecture>,
    /// An image to add, such as those of the cluster's DaemonSets. Repeats
    #[arg(long = "image", value_name = "IMAGE")]
    pub(crate) images: Vec<String>,
    /// An image to leave out, since the machine or an archive in the config has it. Repeats
    #[arg(long = "without-image", value_name = "IMAGE")]
    pub(crate) left_out: Vec<String>,
    /// The nodes' nodeup [default: the config's `agent.download`, or else this one]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) agent: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Pin {
    /// The config: a file or a directory of layers. Repeats; a pin goes into the layer that chooses the version
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath, required = true)]
    pub(crate) locations: Vec<String>,
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// The architectures to pin. Repeats
    #[arg(long = "arch", value_name = "ARCH", value_delimiter = ',', value_parser = architecture())]
    #[arg(default_values_t = Architecture::ALL)]
    pub(crate) architectures: Vec<Architecture>,
    /// Fetch and write nothing, and exit with 3 if anything is unpinned or stale
    #[arg(long)]
    pub(crate) check: bool,
    /// Pin what a plain http address serves, though anyone on the way could have changed it
    #[arg(long)]
    pub(crate) trust_http: bool,
    /// How long to keep trying a server that gives nothing
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    pub(crate) timeout: GoDuration,
}

fn architecture() -> impl TypedValueParser<Value = Architecture> {
    let names = [PossibleValue::new("amd64").alias("x86_64"), PossibleValue::new("arm64").alias("aarch64")];
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Architecture>())
}
