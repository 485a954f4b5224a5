//! The flags of the commands that help to write a config.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use clap_complete::Shell;
use nodeup_plan::Architecture;
use nodeup_types::GoDuration;

use super::config::Machine;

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

#[derive(Debug, Args)]
pub(crate) struct Completions {
    /// The shell to complete for
    pub(crate) shell: Shell,
}
