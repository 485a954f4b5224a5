use std::fmt::Display;
use std::io::{self, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {subject}: {cause}{}", remedy(cause))]
    Io { verb: &'static str, subject: String, cause: io::Error },
    #[error("{0}")]
    Failed(String),
    /// A failure that a retry may get past, such as a lock that is held or a server that is not up.
    #[error("{0}")]
    Transient(String),
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => "; run as root",
        ErrorKind::ReadOnlyFilesystem => "; choose a path on a writable file system",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space",
        _ => "",
    }
}

/// Returns a function for `map_err` that adds what was being done, and to what.
pub(crate) fn cannot(verb: &'static str, subject: impl Display) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { verb, subject: subject.to_string(), cause }
}
