//! The errors of a fetch: one fault for each URL, with a remedy and with whether a retry can help.

use std::fmt;
use std::time::Duration;

use nodeup_plan::LegacyAlgorithm;
use nodeup_types::{Sha256Digest, redact_url};
use reqwest::StatusCode;

use crate::{CloudError, RequestError, Retryable};

const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

/// Why one URL could not be fetched.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}; check the address and the network")]
    Network(String),
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Login(#[from] CloudError),
    /// `code` is an object store's error code, such as `NoSuchKey`.
    #[error("the server answered {status}{}", explain(*status, code.as_deref()))]
    Status { status: StatusCode, code: Option<String>, retry_after: Option<Duration> },
    #[error("it cannot be read: {0}")]
    File(std::io::Error),
    #[error("its SHA-256 is {actual}, but {expected} was expected; either the file has changed or the hash is wrong")]
    Mismatch { expected: Sha256Digest, actual: Sha256Digest },
    #[error(
        "its {} is {actual}, but {expected} was expected; either the file has changed or the hash is wrong",
        algorithm
    )]
    LegacyMismatch { algorithm: LegacyAlgorithm, expected: String, actual: String },
    #[error("it lists no SHA-256 for {0}; pin the download with `sha256`")]
    NotListed(String),
    #[error("it is over the limit of {0}")]
    TooLarge(String),
    #[error("it cannot be unpacked: {0}")]
    Archive(String),
    #[error("it cannot be stored in {directory}: {cause}")]
    Cache { directory: String, cause: std::io::Error },
}

fn explain(status: StatusCode, code: Option<&str>) -> String {
    let hint = match (status.as_u16(), code.unwrap_or_default()) {
        (_, "RequestTimeTooSkewed") => "; check this machine's clock",
        (_, "SignatureDoesNotMatch" | "InvalidAccessKeyId") => "; check the access key and its secret",
        (_, "ExpiredToken") => "; log in again",
        (_, code) if NO_BUCKET.contains(&code) => "; check the bucket's name",
        (401 | 403, _) => "; check who may read it",
        (404 | 410, _) => "; check the path, and that this version exists",
        (407, _) => "; check the login in the proxy's URL",
        _ => "",
    };
    code.map_or_else(|| hint.into(), |code| format!(" ({code}){hint}"))
}

impl Fault {
    /// Whether the bytes arrived and had the wrong hash.
    pub fn is_mismatch(&self) -> bool {
        matches!(self, Self::Mismatch { .. } | Self::LegacyMismatch { .. })
    }

    fn is_not_found(&self) -> bool {
        match self {
            Self::Status { status: StatusCode::NOT_FOUND, code, .. } => {
                !NO_BUCKET.contains(&code.as_deref().unwrap_or_default())
            }
            Self::File(cause) => cause.kind() == std::io::ErrorKind::NotFound,
            _ => false,
        }
    }
}

impl From<nodeup_types::Invalid> for Fault {
    fn from(invalid: nodeup_types::Invalid) -> Self {
        Self::Unusable(invalid.to_string())
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        match RequestError::from(error) {
            RequestError::Invalid(cause) => Self::Unusable(cause),
            RequestError::Untrusted(cause) => {
                Self::Unusable(format!("{cause}; add its CA to `trust.ca` or to the OS's trust store"))
            }
            RequestError::ProxyLogin(_) => {
                Self::Unusable("the proxy asks for a login; check the one in its URL".into())
            }
            RequestError::Unreachable(cause) => Self::Network(cause),
        }
    }
}

impl Retryable for Fault {
    fn is_retryable(&self) -> bool {
        match self {
            Self::Network(_) => true,
            Self::Login(fault) => fault.is_retryable(),
            // The clock of a machine that has just booted may still be set.
            Self::Status { status, code, .. } => {
                status.is_retryable() || matches!(code.as_deref(), Some("RequestTimeTooSkewed" | "RequestTimeout"))
            }
            _ => false,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

impl Retryable for StatusCode {
    fn is_retryable(&self) -> bool {
        matches!(self.as_u16(), 408 | 425 | 429 | 500 | 502..=504 | 507 | 520..=599)
    }
}

/// The last fault of each URL that was tried. URLs are held without their secrets.
#[derive(Debug)]
pub struct Error(pub(crate) Vec<(String, Fault)>);

impl Error {
    pub(crate) fn one(url: &str, fault: Fault) -> Self {
        Self(vec![(redact_url(url), fault)])
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter().map(|(_, fault)| fault)
    }

    /// Whether every URL said that there is no such file. A missing bucket or a denied request does not count.
    pub fn is_not_found(&self) -> bool {
        !self.0.is_empty() && self.faults().all(Fault::is_not_found)
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        self.faults().any(Retryable::is_retryable)
    }

    fn retry_after(&self) -> Option<Duration> {
        self.faults().filter(|fault| fault.is_retryable()).map(Retryable::retry_after).min().flatten()
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.0.len() > 1 { "\n  " } else { "" };
        self.0.iter().try_for_each(|(url, fault)| write!(formatter, "{separator}{url}: {fault}"))
    }
}
