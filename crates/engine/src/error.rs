//! Why a run ended early. Each variant is one thing that the caller does next.

use nodeup_fetch::{Fault, Retryable};
use nodeup_plan::Inherited;
use nodeup_types::{Invalid, Sha256Digest};

use crate::Impact;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Refuse: the config cannot be applied to this node, however often that is tried.
    #[error("{0}")]
    Refused(String),
    /// Retry now: a server is not up yet, or a lock is held.
    #[error("{0}")]
    Transient(String),
    /// Stop: this run has failed, though a later one may not.
    #[error("{0}")]
    Failed(String),
    /// Stop, and tell the pool: the kernel or the package manager rejects the config, as it would on the other nodes.
    #[error("{0}")]
    Rejected(String),
    /// Roll back: the node does not work, and no outage explains that.
    #[error("{0}")]
    Unhealthy(String),
    /// Roll back: the API server answered before the change and does not now, which may also be an outage.
    #[error("{0}")]
    CutOff(String),
    /// Take a slot of the pool, and run again. Nothing was restarted.
    #[error("the change waits for a slot")]
    NeedsSlot(SlotRequest),
    /// Render the config again with these settings of the cluster, and run again. Nothing was written.
    #[error("the cluster gives its nodes other settings")]
    RenderAgain(Option<Inherited>),
    /// Leave the node as it is: it needs a certificate that is not issued to a node that is Ready.
    #[error("{0}")]
    AlreadyRegistered(String),
    /// Exit: the machine is rebooting, and the next boot's run continues.
    #[error("rebooting {0}; the next run carries on")]
    Rebooting(String),
    /// Read the config again, and run again. The node is a canary, and its soak goes on.
    #[error("the change is soaking")]
    Soaking,
}

#[derive(Debug)]
pub struct SlotRequest {
    pub impact: Impact,
    /// Running pods would not survive the change.
    pub needs_drain: bool,
    /// Hashes of what the config's sources and its cluster give now, and did not give the current generation.
    pub new_inputs: Vec<Sha256Digest>,
}

impl SlotRequest {
    /// For a turn that no changeset has asked for.
    pub fn for_impact(impact: Impact) -> Self {
        Self { impact, needs_drain: impact == Impact::Disruption, new_inputs: Vec::new() }
    }
}

/// Why [`crate::decide`] gives no changeset.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The config has to change, or the node has to be drained.
    #[error(transparent)]
    Config(#[from] Invalid),
    /// Something on this machine is missing or in the way, and the same config may work later.
    #[error("{0}")]
    Machine(String),
}

impl Error {
    pub fn calls_for_rollback(&self) -> bool {
        matches!(self, Self::Unhealthy(_) | Self::CutOff(_))
    }

    /// Whether the work is unfinished rather than failed, so that the node's turn stays open.
    pub fn goes_on(&self) -> bool {
        matches!(self, Self::NeedsSlot(_) | Self::RenderAgain(_) | Self::Rebooting(_) | Self::Soaking)
    }

    /// If every URL gives other bytes than the config pins, the config is at fault.
    pub(crate) fn download(what: &str, is_pinned: bool, cause: &nodeup_fetch::Error) -> Self {
        let message = format!("cannot download {what}: {cause}");
        if is_pinned && cause.faults().all(Fault::is_mismatch) { Self::Refused(message) } else { Self::Failed(message) }
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        matches!(self, Self::Transient(_))
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Config(invalid) => invalid.into(),
            Refusal::Machine(cause) => Self::Failed(cause),
        }
    }
}

impl From<nodeup_host::Error> for Error {
    fn from(error: nodeup_host::Error) -> Self {
        match error {
            nodeup_host::Error::Transient(cause) => Self::Transient(cause),
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<nodeup_cluster::Error> for Error {
    fn from(error: nodeup_cluster::Error) -> Self {
        if error.is_retryable() {
            Self::Transient(error.to_string())
        } else {
            nodeup_identity::Error::from(error).into()
        }
    }
}

impl From<nodeup_kubeadm::Error> for Error {
    fn from(error: nodeup_kubeadm::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<nodeup_kubeadm::Refusal> for Refusal {
    fn from(refusal: nodeup_kubeadm::Refusal) -> Self {
        match refusal {
            nodeup_kubeadm::Refusal::Config(invalid) => Self::Config(invalid),
            nodeup_kubeadm::Refusal::Cluster(cause) => Self::Machine(cause),
        }
    }
}

impl From<nodeup_identity::Error> for Error {
    fn from(error: nodeup_identity::Error) -> Self {
        match error {
            nodeup_identity::Error::Refused(cause) => Self::Refused(cause),
            nodeup_identity::Error::AlreadyRegistered(cause) => Self::AlreadyRegistered(cause),
            nodeup_identity::Error::Failed(cause) => Self::Failed(cause),
        }
    }
}
