//! Sends one HTTP request to a cloud, and reads the whole response.

use std::time::Duration;

use nodeup_fetch::{RequestError, Retryable, read_body};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, StatusCode};

use crate::Error;

const MAX_SIZE: usize = 4 << 20;

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) text: String,
    pub(crate) bytes: Vec<u8>,
}

impl Answer {
    /// Both texts are for errors: `asked` names the server and the request, and `remedy` says what to check.
    pub(crate) async fn fetch(request: RequestBuilder, asked: &str, remedy: &str) -> Result<Self, Error> {
        let request_failed = |error: reqwest::Error| {
            let cause = RequestError::from(error);
            Error::new(format!("cannot ask {asked}: {cause}; {remedy}"), cause.is_retryable())
        };
        let response = request.send().await.map_err(request_failed)?;
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = read_body(response, MAX_SIZE).await.map_err(request_failed)?;
        let body = body.ok_or_else(|| Error::permanent(format!("asked {asked}, and got more than 4 MiB; {remedy}")))?;
        let text = String::from_utf8_lossy(&body).trim().to_owned();
        Ok(Self { status, retry_after: retry_after.map(Duration::from_secs), text, bytes: body })
    }
}
