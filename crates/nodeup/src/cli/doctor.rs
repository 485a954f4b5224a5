use std::path::PathBuf;

use clap::{Args, ValueHint};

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
    pub(crate) kops: super::config::Places,
}
