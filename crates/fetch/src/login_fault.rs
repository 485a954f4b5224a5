use crate::Retryable;

/// Why there is no login to a cloud.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LoginFault {
    cause: String,
    is_retryable: bool,
    /// No login is configured, so a public file may be read anonymously.
    pub(crate) is_absent: bool,
}

impl LoginFault {
    pub(crate) fn new(cause: impl Into<String>, is_retryable: bool) -> Self {
        Self { cause: cause.into(), is_retryable, is_absent: false }
    }

    pub(crate) fn permanent(cause: impl Into<String>) -> Self {
        Self::new(cause, false)
    }

    pub(crate) fn transient(cause: impl Into<String>) -> Self {
        Self::new(cause, true)
    }

    pub(crate) fn mark_absent(self) -> Self {
        Self { is_absent: true, ..self }
    }

    pub(crate) fn with_remedy(self, remedy: &str) -> Self {
        Self { cause: format!("{}; {remedy}", self.cause), ..self }
    }
}

impl Retryable for LoginFault {
    fn is_retryable(&self) -> bool {
        self.is_retryable
    }
}
