//! Where content or a secret comes from, and what a run knows of it.

use derive_more::Display;
use nodeup_types::{NodePath, Secret, Sha256Digest, redact_url};
use serde::{Deserialize, Serialize};

/// All but `Inline` are read on the node. A source prints as a reference, with neither its content nor a hash of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    #[display("the config")]
    Inline(Secret),
    #[display("the file {_0}")]
    File(NodePath),
    #[display("the variable {_0}")]
    Env(String),
    #[display("the output of {}", _0.first().map_or("", String::as_str))]
    Exec(Vec<String>),
    #[display("{}", urls.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(" or "))]
    Urls { urls: Vec<String>, sha256: Sha256Digest },
}

/// Empty content.
impl Default for Source {
    fn default() -> Self {
        Self::Inline(Secret::new(""))
    }
}

/// How far a run may go to read something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It reads files and variables only, as a dry run does.
    Disk,
    /// It also runs commands, downloads, and asks the cluster.
    Network,
}

/// The result of reading something that a run may not be able to read.
#[derive(Clone, Debug, Default)]
pub enum Lookup<T> {
    Known(T),
    /// A real run would read it, but this is a dry run.
    Pending,
    /// This run does without it, and leaves what depends on it alone.
    #[default]
    Skipped,
}

impl<T> Lookup<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Pending | Self::Skipped => None,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Known(value) => Lookup::Known(convert(value)),
            Self::Pending => Lookup::Pending,
            Self::Skipped => Lookup::Skipped,
        }
    }

    pub fn try_map<U, E>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Result<Lookup<U>, E> {
        match self {
            Self::Known(value) => convert(value).map(Lookup::Known),
            Self::Pending => Ok(Lookup::Pending),
            Self::Skipped => Ok(Lookup::Skipped),
        }
    }
}
