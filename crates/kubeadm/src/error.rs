//! Why a step has failed.

use nodeup_fetch::Retryable;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] nodeup_cluster::Error),
    #[error(transparent)]
    Host(#[from] nodeup_host::Error),
    /// Something that is starting or joining may only need more time.
    #[error("{0}")]
    NotYet(String),
    #[error("{0}")]
    Failed(String),
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        match self {
            Self::Cluster(error) => error.is_retryable(),
            Self::NotYet(_) => true,
            Self::Host(_) | Self::Failed(_) => false,
        }
    }
}
