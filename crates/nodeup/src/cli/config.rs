//! The flags that say which config, and for which machine.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use nodeup_agent::config::{KopsPlaces, Overrides, Source};
use nodeup_types::GoDuration;

pub(super) const USUAL_CONFIG: &str = "node.yaml";

#[derive(Debug, Args)]
pub(crate) struct Conf {
    /// The config: a file, a directory of layers, `-` or a URL, pinned by `#sha256=HASH`. Repeats; later layers win
    #[arg(long = "conf", value_name = "CONFIG", value_hint = ValueHint::AnyPath, default_value = USUAL_CONFIG)]
    pub(crate) locations: Vec<String>,
    /// How long to keep trying a config URL [default: 5m to apply, else 10s]
    #[arg(long = "conf-timeout", value_name = "DURATION")]
    timeout: Option<GoDuration>,
    #[command(flatten)]
    set: Set,
    #[command(flatten)]
    pub(crate) signed: Signed,
    #[command(flatten)]
    kops: Places,
}

#[derive(Debug, Args)]
pub(crate) struct Set {
    /// Set a key to this text, over all layers, as in `node.name=worker-1`. Repeats
    #[arg(long = "set", value_name = "KEY=VALUE")]
    values: Vec<String>,
    /// Set a key to a file's text. Repeats
    #[arg(long = "set-file", value_name = "KEY=FILE")]
    files: Vec<String>,
}

impl Set {
    pub(crate) fn overrides(&self) -> Overrides {
        Overrides { values: self.values.clone(), files: self.files.clone() }
    }
}

#[derive(Debug, Args)]
pub(crate) struct Signed {
    /// A minisign public key. Each layer then needs a .minisig beside it. Repeats; any of the keys may sign
    #[arg(long = "conf-key", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) keys: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Bundled {
    /// Take downloads and images from this file, which `nodeup bundle` has made
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) bundle: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Machine {
    /// The machine's facts: a file, or a name from `nodeup facts --list`
    #[arg(long, value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    pub(crate) facts: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "With a kOps config")]
pub(crate) struct Places {
    /// The nodeupconfig.yaml, in place of the one that kops-controller or the store has
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    node_config: Option<String>,
    /// The cluster's folder in the state store, or a copy of it
    #[arg(long, value_name = "DIR|URL", value_hint = ValueHint::DirPath)]
    store: Option<String>,
}

impl Conf {
    pub(crate) fn source(&self) -> Source {
        let (timeout, keys) = (self.timeout.map(|timeout| timeout.0), self.signed.keys.clone());
        Source { timeout, keys, overrides: self.set.overrides(), ..self.kops.source(&self.locations) }
    }
}

impl Places {
    pub(crate) fn source(&self, locations: &[String]) -> Source {
        let kops = KopsPlaces { node_config: self.node_config.clone(), store: self.store.clone() };
        Source { locations: locations.to_vec(), kops, ..Source::default() }
    }
}
