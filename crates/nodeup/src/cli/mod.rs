//! The commands and their flags. The doc comments here are the help text.

mod arguments;
mod config;
mod kops;
pub(crate) mod nodeadm;
mod spelling;

use std::ffi::OsString;
use std::path::Path;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use nodeup_agent::units;
use nodeup_host::Root;
use nodeup_types::{NodePath, go_boolean};

pub(crate) use self::arguments::{
    Apply, Bundle, Doctor, Facts, Fleet, FleetCommand, Import, Install, New, Pin, Prepare, Render, Reset, Rollback,
    Status, Userdata, Validate, Wait,
};
use self::config::USUAL_CONFIG;
use self::spelling::Typed;

const EXAMPLES: &str = "\
Examples:
  nodeup validate --conf node.yaml
  nodeup --dry-run --conf node.yaml --against deployed.yaml
  nodeup render --conf fleet.yaml --conf pool.yaml --check golden/pool
  nodeup userdata --conf node.yaml --format cloud-init --agent-url URL --agent-sha256 HASH
  sudo nodeup --conf node.yaml

Exit status: 0 done, 1 failed, 2 bad usage or config, 3 differences found or the time is up.";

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
    #[arg(long, short, global = true, value_name = "FORM", default_value = "text", display_order = 101)]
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
    #[arg(skip)]
    typed: Vec<Typed>,
}

impl Invocation {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run || self.target.as_deref() == Some("dryrun")
    }

    /// A script that was written for kOps' nodeup expects its output.
    pub(crate) fn is_kops_dry_run(&self) -> bool {
        self.typed.iter().any(|flag| matches!(flag.name.as_str(), "dryrun" | "target"))
    }

    pub(crate) fn words_without(&self, flags: &[&str]) -> Vec<String> {
        let kept = self.typed.iter().filter(|flag| !flags.contains(&flag.name.as_str()));
        kept.flat_map(|flag| &flag.words).map(|word| word.to_string_lossy().into_owned()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
    /// Only for a dry run
    Markdown,
    /// Only for `status`
    Prometheus,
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
    /// Print a config for the `kubeadm join` command on standard input
    #[command(after_help = "Examples:
  kubeadm token create --print-join-command | nodeup new --kubelet 1.34.3 > node.yaml")]
    New(New),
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
  sudo nodeup install --conf - < node.yaml
  sudo nodeup install --nodeadm")]
    Install(Install),
    /// Print a config for this node, which kubeadm or Kubespray has set up
    #[command(after_help = "Examples:
  sudo nodeup import > node.yaml
  sudo nodeup import --root /mnt/disk")]
    Import(Import),
    /// Do everything but join, for a machine image or a warm pool
    #[command(after_help = "Examples:
  sudo nodeup prepare --conf node.yaml
  nodeup prepare --conf node.yaml --dry-run
  nodeup prepare --conf node.yaml --root /mnt/image")]
    Prepare(Prepare),
    /// Gather a config's downloads, its images and nodeup in one file, for nodes that reach no server
    #[command(after_help = "Examples:
  nodeup bundle --conf node.yaml --out node.bundle --image registry.k8s.io/kube-proxy:v1.34.1
  nodeup bundle --conf node.yaml --out arm64.bundle --arch arm64 --agent dist/arm64/nodeup
  tar -xf node.bundle nodeup && sudo ./nodeup install --conf node.yaml --bundle node.bundle")]
    Bundle(Bundle),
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
    /// Show which node is on which config, or follow, pause or resume a rollout
    #[command(after_help = "Examples:
  nodeup fleet
  nodeup fleet wait --conf pool.yaml --timeout 2h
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
    /// Print the token that an EKS node's kubelet logs in with
    #[command(
        subcommand,
        after_help = "Examples:
  nodeup eks get-token --cluster-name prod --region eu-west-1"
    )]
    Eks(nodeadm::Eks),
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
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
    /// Print the manual page, in roff
    #[command(after_help = "Examples:
  nodeup man | man -l -
  nodeup man > /usr/local/share/man/man1/nodeup.1")]
    Man,
}

/// Exits, with status 2, on bad usage.
pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Invocation {
    let (command, mut arguments) = (kops::with_klog_flags(Invocation::command()), Vec::from_iter(arguments));
    if arguments.len() == 1 && units::is_enabled(&Root::machine()) {
        arguments.push("apply".into());
    }
    let typed = spelling::by_flag(&command, arguments.split_off(arguments.len().min(1)));
    arguments.extend(spelling::normalize(&command, &typed));
    let mut invocation =
        Invocation::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit());
    if let Command::Apply(Apply { conf, root: None, .. }) | Command::Validate(Validate { conf, .. }) =
        &mut invocation.command
        && typed.iter().all(|flag| flag.name != "conf")
        && !Path::new(USUAL_CONFIG).exists()
        && let Some(installed) = Some(units::configs(&Root::machine())).filter(|configs| !configs.is_empty())
    {
        conf.locations = installed;
    }
    Invocation { typed, ..invocation }
}
