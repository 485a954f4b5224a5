//! How a command ends.

use nodeup_config::Diagnostics;
use nodeup_types::{Invalid, Severity};

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    /// Bad usage or a bad config, which is never retried.
    Refused = 2,
    Differs = 3,
    /// Only the old agent sees these, from a new one on trial.
    CandidateNotWanted = 75,
    CandidateRebooting = 77,
}

#[derive(Debug)]
pub enum Failure {
    Failed(String),
    Refused(String),
    /// The source did not give the config, which a joined node can boot without.
    Unavailable(Status, String),
    /// kops-controller serves nothing to a node that is Ready.
    AlreadyRegistered(String),
    /// The machine is about to reboot, after which the work goes on.
    Rebooting(String),
    /// For a slot of its pool, for the end of a soak, or for a new agent to take over. The run goes on with the config
    /// read anew.
    Waiting,
    /// Between an old and a new agent. Whatever there was to say has been said.
    HandedOver(Status),
    /// By a signal.
    Stopped,
    /// The config has errors. They may pass if they are due to the machine, such as its host name.
    Config {
        diagnostics: Diagnostics,
        is_retryable: bool,
    },
}

impl Failure {
    pub fn status(&self) -> Status {
        match self {
            Self::Unavailable(status, _) | Self::HandedOver(status) => *status,
            Self::Refused(_) | Self::Config { is_retryable: false, .. } => Status::Refused,
            _ => Status::Failed,
        }
    }

    /// For the `error` of a JSON report.
    pub fn message(&self) -> String {
        match self {
            Self::Failed(message)
            | Self::Refused(message)
            | Self::Unavailable(_, message)
            | Self::Rebooting(message)
            | Self::AlreadyRegistered(message) => message.clone(),
            Self::Waiting => "the run waits for a slot, a soak or a new nodeup".into(),
            Self::HandedOver(_) => "a new agent has made the run".into(),
            Self::Stopped => "the run was told to stop; the next one takes it up".into(),
            Self::Config { diagnostics, .. } => {
                let errors = diagnostics.shown.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
                errors.map(ToString::to_string).collect::<Vec<_>>().join("\n")
            }
        }
    }
}

impl From<nodeup_engine::Error> for Failure {
    fn from(error: nodeup_engine::Error) -> Self {
        match error {
            nodeup_engine::Error::Rebooting(_) => Self::Rebooting(error.to_string()),
            nodeup_engine::Error::NeedsSlot(_) | nodeup_engine::Error::Soaking => Self::Waiting,
            nodeup_engine::Error::Refused(cause) => Self::Refused(cause),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<nodeup_host::Error> for Failure {
    fn from(error: nodeup_host::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.to_string())
    }
}

impl From<Diagnostics> for Failure {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Config { diagnostics, is_retryable: false }
    }
}
