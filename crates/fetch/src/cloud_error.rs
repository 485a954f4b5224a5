use std::time::Duration;

use crate::Retryable;

/// Why there is no login to a cloud, or why a request to one has failed. Its message holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct CloudError {
    cause: String,
    is_retryable: bool,
    retry_after: Option<Duration>,
    /// No login is configured, so a public file may be read anonymously.
    pub(crate) is_absent: bool,
}

impl CloudError {
    pub fn new(cause: impl Into<String>, is_retryable: bool) -> Self {
        Self { cause: cause.into(), is_retryable, retry_after: None, is_absent: false }
    }

    pub fn permanent(cause: impl Into<String>) -> Self {
        Self::new(cause, false)
    }

    pub fn transient(cause: impl Into<String>) -> Self {
        Self::new(cause, true)
    }

    pub fn with_retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    pub(crate) fn mark_absent(self) -> Self {
        Self { is_absent: true, ..self }
    }

    pub(crate) fn with_remedy(self, remedy: &str) -> Self {
        Self { cause: format!("{}; {remedy}", self.cause), ..self }
    }
}

impl Retryable for CloudError {
    fn is_retryable(&self) -> bool {
        self.is_retryable
    }

    fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
