use nodeup_types::Invalid;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum Error {
    /// The config is at fault, so trying again is of no use.
    Refused(String),
    /// The issuer gives no certificate to a node that is Ready.
    AlreadyRegistered(String),
    Failed(String),
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Refused(invalid.to_string())
    }
}

impl From<nodeup_host::Error> for Error {
    fn from(error: nodeup_host::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<nodeup_cluster::Error> for Error {
    fn from(error: nodeup_cluster::Error) -> Self {
        match error {
            nodeup_cluster::Error::WrongCa { .. } => Self::Refused(error.to_string()),
            _ if error.is_already_registered() => Self::AlreadyRegistered(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
