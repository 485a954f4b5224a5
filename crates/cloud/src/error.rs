use std::time::Duration;

use nodeup_fetch::{LoginFault, Retryable};

/// A failed request to a cloud. Its message holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    pub(crate) kind: Kind,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Permanent,
    Transient,
    /// The instance is not waiting at the Auto Scaling lifecycle hook, as after a reboot.
    NoLifecycleAction,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>, is_retryable: bool) -> Self {
        let kind = if is_retryable { Kind::Transient } else { Kind::Permanent };
        Self { message: message.into(), kind, retry_after: None }
    }

    pub(crate) fn permanent(message: impl Into<String>) -> Self {
        Self::new(message, false)
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::new(message, true)
    }

    pub(crate) fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn with_retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    /// Whether a later try can succeed with nothing changed by hand.
    pub fn is_retryable(&self) -> bool {
        self.kind == Kind::Transient
    }
}

impl From<LoginFault> for Error {
    fn from(fault: LoginFault) -> Self {
        Self::new(fault.to_string(), fault.is_retryable())
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        Self::is_retryable(self)
    }

    fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
