//! The errors of requests into the cluster, each with its remedy.

use nodeup_fetch::Retryable;
use reqwest::StatusCode;

use crate::ControllerError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the API server {server}: {cause}; check its address, DNS and the firewall")]
    Unreachable { server: String, cause: String },
    #[error("cannot trust the API server {server}: {cause}; check the CA, and that its certificate has this name")]
    Untrusted { server: String, cause: String },
    #[error("the API server {server} refuses {credential}")]
    Unauthorized { server: String, credential: String },
    #[error("the API server is not ready, and {0}")]
    Starting(Box<Error>),
    #[error("the API server answered {status} for {path}{message}")]
    Status { path: String, status: StatusCode, message: String, cause: Option<String> },
    #[error(
        "the cluster's CA has {found}, but `cluster.caHash` is {pins}; \
         check that this is the right cluster, and copy the hash from `kubeadm token create --print-join-command`"
    )]
    WrongCa { found: String, pins: String },
    #[error("cannot read {what}: {cause}; {remedy}")]
    Unread { what: &'static str, cause: String, remedy: &'static str },
    #[error(transparent)]
    Controller(Box<ControllerError>),
    #[error("cannot listen on port {port} for kops-controller's callback: {cause}; see what else uses that port")]
    NoCallback { port: u16, cause: String },
    #[error(
        "cannot register with the discovery service {url}: {cause}; check its address, and the keyset discovery-ca"
    )]
    Unregistered { url: String, cause: String, is_retryable: bool },
    #[error(
        "the node is not drained after {timeout}: {obstacle}; make room for its pods, or raise `rollout.drain.timeout`"
    )]
    NotDrained { timeout: nodeup_types::GoDuration, obstacle: String },
    #[error("the kubeconfig's exec plugin {program} gave no credential: {cause}")]
    Plugin { program: String, cause: String },
    #[error("etcd at {url}: {cause}")]
    Etcd { url: String, cause: String },
    #[error("{0}")]
    Malformed(String),
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        self.has_status(StatusCode::NOT_FOUND)
    }

    pub(crate) fn is_denial(&self) -> bool {
        matches!(self, Self::Unauthorized { .. }) || self.has_status(StatusCode::FORBIDDEN)
    }

    pub(crate) fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { status, .. } if *status == wanted)
    }

    /// Whether kops-controller answered 409, as it does while this machine's Node is Ready or, on OpenStack, exists.
    pub fn is_already_registered(&self) -> bool {
        matches!(self, Self::Controller(error) if error.is_already_registered())
    }

    /// Wraps the error to say what was being read, unless the server could not be asked at all or a retry can help.
    pub(crate) fn while_reading(self, what: &'static str, remedy: &'static str) -> Self {
        match self {
            Self::Status { .. } | Self::Malformed(_) if !self.is_retryable() => {
                Self::Unread { what, cause: self.to_string(), remedy }
            }
            _ => self,
        }
    }
}

impl From<ControllerError> for Error {
    fn from(error: ControllerError) -> Self {
        Self::Controller(Box::new(error))
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Starting(_) | Self::Plugin { .. } | Self::Etcd { .. } => true,
            Self::Status { status, .. } => status.is_retryable(),
            Self::Controller(error) => error.is_retryable(),
            Self::Unregistered { is_retryable, .. } => *is_retryable,
            _ => false,
        }
    }

    fn is_costly(&self) -> bool {
        self.has_status(StatusCode::TOO_MANY_REQUESTS) || matches!(self, Self::Controller(error) if error.is_costly())
    }
}
