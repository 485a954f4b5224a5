//! The errors of a request to kops-controller, each with its remedy.

use nodeup_fetch::{RequestError, Retryable};
use nodeup_plan::Cloud;
use reqwest::StatusCode;

const MAX_REASON_LENGTH: usize = 300;

#[derive(Debug, thiserror::Error)]
#[error("kops-controller at {server} {fault}{others}")]
pub struct ControllerError {
    pub(super) server: String,
    pub(super) fault: Fault,
    /// A line for each of the other servers that were tried.
    pub(super) others: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("is not ready yet: {0}; the control plane publishes its address once it is up")]
    NotPublished(&'static str),
    #[error("cannot be reached: {0}; check that the control plane is up, and that the firewall lets this node in")]
    Unreachable(String),
    #[error(
        "cannot be trusted: {0}; check that this machine's user data is of this cluster, and not older than its CA"
    )]
    Untrusted(String),
    #[error("was not asked: {0}")]
    Token(nodeup_cloud::Error),
    #[error("was not asked: {0}")]
    Unusable(String),
    #[error(
        "does not accept this machine's identity (403); its log has the reason. \
         Check the clock, and that the machine belongs to an instance group of this cluster"
    )]
    Refused,
    #[error("answers 409: this machine's Node is Ready, and it gives nothing to a node that has joined")]
    AlreadyRegistered,
    #[error(
        "answers 409: this machine's Node exists, and on OpenStack it gives nothing until that is gone. \
         Stop the kubelet, and delete the Node with `kubectl delete node`"
    )]
    NodeExists,
    #[error("answered {status}{}; {remedy}", quoted(reason))]
    Status { status: StatusCode, reason: String, remedy: &'static str, is_retryable: bool },
    #[error("sent an answer that is not of its protocol; check that the address is the controller's")]
    BadResponse,
}

/// kops-controller answers 400 for many causes, and only its message tells them apart. Each entry has a part of that
/// message, the remedy, and whether a retry can help.
const BAD_REQUESTS: [(&str, &str, bool); 5] = [
    ("callback failed", "check that the control plane can reach port 3987 of this machine", true),
    ("failed to build node config", "check that the instance group is in the state store, and see its log", true),
    (
        "keypair ID",
        "the CA is being rotated, so roll the control plane first, and replace nodes whose config is older",
        false,
    ),
    ("key name not enabled", "run `kops update cluster`, and roll the control plane before the nodes", false),
    ("unexpected APIVersion", "this release of kOps is not supported", false),
];

impl Fault {
    pub(super) fn of_status(status: StatusCode, body: &[u8], cloud: Cloud) -> Self {
        let text = String::from_utf8_lossy(body);
        let line = text.lines().next().unwrap_or_default();
        let reason: String = line.chars().filter(|letter| !letter.is_control()).take(MAX_REASON_LENGTH).collect();
        let (remedy, is_retryable) = match status {
            StatusCode::CONFLICT if cloud == Cloud::OpenStack => return Self::NodeExists,
            StatusCode::CONFLICT => return Self::AlreadyRegistered,
            StatusCode::BAD_REQUEST => BAD_REQUESTS
                .iter()
                .find(|(words, ..)| reason.contains(words))
                .map_or(("see its log", false), |(_, remedy, is_retryable)| (*remedy, *is_retryable)),
            _ if status.is_retryable() => ("see its log, and check that it can reach the API server", true),
            _ => ("check that the address is the controller's", false),
        };
        Self::Status { status, reason, remedy, is_retryable }
    }

    /// Whether asking another server would end the same way.
    pub(super) fn is_same_on_every_server(&self) -> bool {
        matches!(self, Self::AlreadyRegistered | Self::NodeExists | Self::Token(_))
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        match error.into() {
            RequestError::Invalid(cause) => Self::Unusable(cause),
            RequestError::Untrusted(cause) => Self::Untrusted(cause),
            RequestError::ProxyLogin(cause) | RequestError::Unreachable(cause) => Self::Unreachable(cause),
        }
    }
}

fn quoted(reason: &str) -> String {
    if reason.is_empty() { String::new() } else { format!(" ({reason})") }
}

impl ControllerError {
    pub(crate) fn is_already_registered(&self) -> bool {
        matches!(self.fault, Fault::AlreadyRegistered | Fault::NodeExists)
    }

    /// Joins the errors of all servers. One that answered comes first, because its error says the most.
    pub(super) fn of_all(mut failures: Vec<Self>) -> Option<Self> {
        failures.sort_by_key(|error| matches!(error.fault, Fault::NotPublished(_) | Fault::Unreachable(_)));
        let mut failures = failures.into_iter();
        let first = failures.next()?;
        Some(Self { others: failures.map(|other| format!("\n  {other}")).collect(), ..first })
    }
}

impl Retryable for ControllerError {
    fn is_retryable(&self) -> bool {
        match &self.fault {
            // A new machine may not be in its cloud's inventory yet, nor have set its clock.
            Fault::NotPublished(_) | Fault::Unreachable(_) | Fault::Refused => true,
            Fault::Token(error) => error.is_retryable(),
            Fault::Status { is_retryable, .. } => *is_retryable,
            Fault::Untrusted(_)
            | Fault::Unusable(_)
            | Fault::AlreadyRegistered
            | Fault::NodeExists
            | Fault::BadResponse => false,
        }
    }

    /// The controller asks the cloud's API about the machine before each answer. Hetzner's allows a whole project
    /// 3,600 calls an hour. A gateway's error is that of a load balancer, which has not reached the controller.
    fn is_costly(&self) -> bool {
        match &self.fault {
            Fault::Refused | Fault::AlreadyRegistered | Fault::NodeExists => true,
            Fault::Status { status, .. } => !matches!(status.as_u16(), 502..=504),
            _ => false,
        }
    }
}
