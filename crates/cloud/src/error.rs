use std::fmt;
use std::time::Duration;

use nodeup_fetch::{LoginFault, Retryable};

/// What the cloud was asked, and why it gave no answer. It holds no secret.
#[derive(Debug)]
pub struct Error {
    message: String,
    is_retryable: bool,
    pause: Option<Duration>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>, is_retryable: bool) -> Self {
        Self { message: message.into(), is_retryable, pause: None }
    }

    pub(crate) fn lasting(message: impl Into<String>) -> Self {
        Self::new(message, false)
    }

    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self::new(message, true)
    }

    pub(crate) fn after(self, pause: Option<Duration>) -> Self {
        Self { pause, ..self }
    }

    /// Whether a later try can succeed with nothing changed by hand.
    pub fn is_retryable(&self) -> bool {
        self.is_retryable
    }
}

impl From<LoginFault> for Error {
    fn from(fault: LoginFault) -> Self {
        Self::new(fault.to_string(), fault.is_retryable())
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        self.is_retryable
    }

    fn asks_for_pause(&self) -> Option<Duration> {
        self.pause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
