//! Classifies reqwest's errors, and describes them without the URL, which may hold a secret.

use std::error::Error;
use std::{io, iter};

use tokio_rustls::rustls::{self, CertificateError};

use crate::Retryable;

/// Why an HTTP request got no response. Each variant holds the text of [`describe`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum RequestError {
    /// The request could not be built.
    Invalid(String),
    /// The server's certificate was rejected. One that is not valid yet does not count: the clock may still be set.
    Untrusted(String),
    /// The proxy answered 407.
    ProxyLogin(String),
    Unreachable(String),
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        let variant = if error.is_builder() {
            Self::Invalid
        } else if causes(&error).any(is_rejected_certificate) {
            Self::Untrusted
        } else if causes(&error).any(|cause| cause.to_string().ends_with("proxy authorization required")) {
            // hyper-util does not export the type of a tunnel's error, so only its message tells.
            Self::ProxyLogin
        } else {
            Self::Unreachable
        };
        variant(describe(error))
    }
}

impl Retryable for RequestError {
    fn is_retryable(&self) -> bool {
        matches!(self, Self::ProxyLogin(_) | Self::Unreachable(_))
    }
}

/// Returns the message of a failed request's innermost cause, without the request's URL.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        let unreached = "no connection was made in time: the name's lookup or the host did not answer";
        return if error.is_connect() { unreached } else { "the server fell silent" }.into();
    }
    let mut messages: Vec<_> = causes(&error.without_url()).map(ToString::to_string).collect();
    let cause = messages.pop().unwrap_or_default();
    if messages.iter().any(|outer| outer.starts_with("tunnel error")) {
        format!("at the proxy: {cause}")
    } else {
        cause
    }
}

/// Returns an error and its sources. The `source` of an `io::Error` skips the error that it wraps, and this does not.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &(dyn Error + 'static)), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => cause.source(),
    })
}

fn is_rejected_certificate(cause: &(dyn Error + 'static)) -> bool {
    let Some(rustls::Error::InvalidCertificate(reason)) = cause.downcast_ref() else { return false };
    !matches!(reason, CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. })
}
