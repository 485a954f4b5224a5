//! Where content or a secret comes from, and what a run knows of it.

use std::fmt;

use nodeup_types::{NodePath, Secret, Sha256Digest, redact_url};
use serde::{Deserialize, Serialize};

/// All but `Inline` are read on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Inline(Secret),
    File(NodePath),
    Env(String),
    Exec(Vec<String>),
    Urls { urls: Vec<String>, sha256: Sha256Digest },
}

/// A reference to the source that gives away neither its content nor a hash of it.
impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inline(_) => formatter.write_str("the config"),
            Self::File(path) => write!(formatter, "the file {path}"),
            Self::Env(name) => write!(formatter, "the variable {name}"),
            Self::Exec(command) => write!(formatter, "the output of {}", command.first().map_or("", String::as_str)),
            Self::Urls { urls, .. } => {
                formatter.write_str(&urls.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(" or "))
            }
        }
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
