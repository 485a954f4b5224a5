//! The commands and their flags. The doc comments here are the help text.

mod config;
mod day_two;
mod doctor;
mod fleet;
mod kops;
mod spelling;
mod tools;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, ValueHint};
use nodeup_agent::units;
use nodeup_host::Root;
use nodeup_types::{NodePath, go_boolean};

use self::config::{Conf, Machine, USUAL_CONFIG};
pub(crate) use self::day_two::{Reset, Rollback, Status};
pub(crate) use self::doctor::Doctor;
pub(crate) use self::fleet::{Fleet, FleetAction};
pub(crate) use self::tools::{Completions, Pin};
use crate::userdata::{AgentHash, Cloud, Format};

const EXAMPLES: &str = "\
Examples:
  nodeup validate --conf node.yaml
  nodeup --dry-run --conf node.yaml --against deployed.yaml
  nodeup render --conf fleet.yaml --conf pool.yaml --check golden/pool
  nodeup userdata --conf node.yaml --format cloud-init --agent-url URL --agent-sha256 HASH
  sudo nodeup --conf node.yaml

Exit status: 0 done, 1 failed, 2 bad usage or config, 3 differences found.";

/// Turns a bare Linux machine into a Kubernetes node, and keeps it that way.
#[derive(Debug, Parser)]
#[command(name = "nodeup", version, after_help = EXAMPLES)]
#[command(args_override_self = true, arg_required_else_help = true, max_term_width = 100)]
pub(crate) struct Invocation {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Change nothing, and show what would change
    #[arg(long, global = true, alias = "dryrun", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = ArgAction::Set, default_value = "false", default_missing_value = "true")]
    #[arg(value_parser = go_boolean)]
    #[arg(hide_default_value = true, display_order = 100)]
    dry_run: bool,
    /// kOps' spelling: `dryrun` is --dry-run
    #[arg(long, global = true, hide = true, value_parser = ["direct", "dryrun"])]
    target: Option<String>,
    /// The form of the result
    #[arg(
        long = "output",
        short = 'o',
        global = true,
        value_name = "FORM",
        default_value = "text",
        display_order = 101
    )]
    pub(crate) form: Form,
    /// The form, for the commands that have only these two.
    #[arg(skip)]
    pub(crate) output: Output,
    /// How much to log; 4 and above adds detail
    #[arg(
        long = "v",
        global = true,
        value_name = "LEVEL",
        default_value_t = 0,
        hide_default_value = true,
        display_order = 102
    )]
    pub(crate) verbosity: u32,
    /// Where downloads are kept
    #[arg(long, global = true, value_name = "DIR", default_value = nodeup_engine::CACHE_DIRECTORY, display_order = 103)]
    pub(crate) cache: NodePath,
    #[command(flatten)]
    pub(crate) kops: kops::KopsFlags,
    /// Each flag's name, with its words as they were typed.
    #[arg(skip)]
    typed: Vec<(String, Vec<String>)>,
}

impl Invocation {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run || self.target.as_deref() == Some("dryrun")
    }

    /// A script that was written for kOps' nodeup expects its output.
    pub(crate) fn is_kops_dry_run(&self) -> bool {
        self.typed.iter().any(|(name, _)| matches!(name.as_str(), "dryrun" | "target"))
    }

    pub(crate) fn words_without(&self, flags: &[&str]) -> Vec<String> {
        self.typed
            .iter()
            .filter(|(name, _)| !flags.contains(&name.as_str()))
            .flat_map(|(_, words)| words.clone())
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Form {
    Text,
    Json,
    /// Only for `status`
    Prometheus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Output {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Converge this machine, or with --dry-run show how (the default command)
    #[command(after_help = "Examples:
  sudo nodeup --conf node.yaml
  sudo nodeup --conf 'https://config.example.com/node.yaml#sha256=HASH'
  nodeup --dry-run --conf node.yaml --against deployed.yaml --exit-code
  nodeup --conf node.yaml --root /mnt/image")]
    Apply(Apply),
    /// Print the desired state, write it as golden files, or compare it with them
    #[command(after_help = "Examples:
  nodeup render --conf node.yaml --out golden/
  nodeup render --conf node.yaml --check golden/ --facts debian-13-arm64
  nodeup render --conf fleet.yaml --conf pool.yaml --merged")]
    Render(Render),
    /// Report everything that is wrong with a config
    #[command(after_help = "Examples:
  nodeup validate --conf node.yaml
  nodeup validate --conf layers/ --facts flatcar --output json")]
    Validate(Validate),
    /// Print user data that downloads, verifies and installs nodeup
    #[command(after_help = "Examples:
  nodeup userdata --conf node.yaml --format cloud-init --cloud aws \\
    --agent-url 'https://files.example.com/linux/%p/nodeup' --agent-sha256 amd64=HASH --agent-sha256 arm64=HASH
  nodeup userdata --conf 'https://config.example.com/node.yaml#sha256=HASH' --format ignition \\
    --agent-url https://files.example.com/nodeup.xz --agent-sha256 HASH")]
    Userdata(Userdata),
    /// Install and start the unit that runs nodeup at each boot
    #[command(after_help = "Examples:
  sudo nodeup install --conf https://config.example.com/node.yaml
  sudo nodeup install --conf - < node.yaml")]
    Install(Install),
    /// Do everything but join, for a machine image or a warm pool
    #[command(after_help = "Examples:
  sudo nodeup prepare --conf node.yaml
  nodeup prepare --conf node.yaml --dry-run
  nodeup prepare --conf node.yaml --root /mnt/image")]
    Prepare(Prepare),
    /// Show how the last run went, with the node's generation, its drift and its certificates
    #[command(after_help = "Examples:
  sudo nodeup status
  sudo nodeup status --wait --timeout 10m --output json
  sudo nodeup status --textfile /var/lib/node_exporter/nodeup.prom")]
    Status(Status),
    /// Go back to the last good generation, and stay there until the config changes
    #[command(after_help = "Examples:
  sudo nodeup rollback --dry-run
  sudo nodeup rollback")]
    Rollback(Rollback),
    /// Stop the pods and services, remove what nodeup made, and put back what it replaced
    #[command(after_help = "Examples:
  sudo nodeup reset --dry-run
  sudo nodeup reset --yes")]
    Reset(Reset),
    /// Look for what stops this machine from joining, and for mirrors that do not work
    #[command(after_help = "Examples:
  sudo nodeup doctor
  sudo nodeup doctor --conf node.yaml --image docker.io/library/nginx:1
  sudo nodeup doctor --bundle support.tar.gz")]
    Doctor(Doctor),
    /// Show which node is on which config, or pause or resume a rollout
    #[command(after_help = "Examples:
  nodeup fleet
  nodeup fleet pause --pool batch
  nodeup fleet clear --pool batch")]
    Fleet(Fleet),
    /// Print this machine's facts, or built-in ones, as a file for --facts
    #[command(after_help = "Examples:
  ssh node-1 sudo nodeup facts > facts.yaml
  nodeup facts --list
  nodeup facts --facts rocky-9-arm64")]
    Facts(Facts),
    /// Write default versions and download hashes into a config, and keep its comments
    #[command(after_help = "Examples:
  nodeup pin --conf node.yaml
  nodeup pin --conf fleet.yaml --conf pool.yaml --arch arm64 --dry-run
  nodeup pin --conf node.yaml --facts flatcar
  nodeup pin --conf layers/ --check")]
    Pin(Pin),
    /// Print the config's JSON Schema, for editors
    #[command(after_help = "Examples:
  nodeup schema > nodeup.schema.json
  # Then start a config with this line:
  # yaml-language-server: $schema=nodeup.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Examples:
  source <(nodeup completions bash)
  nodeup completions zsh > ~/.zfunc/_nodeup
  nodeup completions fish > ~/.config/fish/completions/nodeup.fish")]
    Completions(Completions),
    /// Print the manual page, in roff
    #[command(after_help = "Examples:
  nodeup man | man -l -
  nodeup man > /usr/local/share/man/man1/nodeup.1")]
    Man,
}

#[derive(Debug, Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    pub(crate) conf: Conf,
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// Write beneath this directory, and start, run and join nothing
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
    /// With --dry-run: compare with a node that has this config. Repeats, for layers
    #[arg(long, value_name = "CONFIG", value_hint = ValueHint::AnyPath, conflicts_with = "root")]
    pub(crate) against: Vec<String>,
    /// Apply the config now, even if the node was rolled back from it or its pool would have it wait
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
    #[arg(long)]
    pub(crate) cloud: Option<Cloud>,
    /// Embed secrets other than the bootstrap token. Whatever reaches the metadata service can read them
    #[arg(long)]
    pub(crate) embed_secrets: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Install {
    /// The config. At each boot a URL is followed and a path is read again; `-` is copied. Repeats
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath, required = true)]
    pub(crate) locations: Vec<String>,
    /// Install and enable beneath this directory, and start nothing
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
    pub(crate) cloud: Option<nodeup_plan::Cloud>,
    /// List the names of the built-in facts
    #[arg(long, conflicts_with_all = ["facts", "root"])]
    pub(crate) list: bool,
}

/// Exits, with status 2, on bad usage.
pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Invocation {
    let (command, mut arguments) = (kops::with_klog_flags(Invocation::command()), Vec::from_iter(arguments));
    if arguments.len() == 1 && units::is_enabled(&Root::machine()) {
        arguments.push("apply".into());
    }
    let typed = spelling::by_flag(&command, arguments.iter().skip(1).cloned());
    let normal = spelling::normalize(&command, arguments.into_iter());
    let mut invocation =
        Invocation::from_arg_matches(&command.get_matches_from(normal)).unwrap_or_else(|error| error.exit());
    if let Command::Apply(Apply { conf, root: None, .. }) | Command::Validate(Validate { conf, .. }) =
        &mut invocation.command
        && typed.iter().all(|(name, _)| name != "conf")
        && !Path::new(USUAL_CONFIG).exists()
        && let Some(installed) = Some(units::configs(&Root::machine())).filter(|configs| !configs.is_empty())
    {
        conf.locations = installed;
    }
    let output = if invocation.form == Form::Json { Output::Json } else { Output::Text };
    Invocation { typed, output, ..invocation }
}
