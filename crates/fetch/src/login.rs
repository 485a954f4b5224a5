//! What the logins of all clouds share: caching one until it expires, and getting one from a server or a program.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::{CloudError, Fault, Retryable, read_body};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// The assumed lifetime of a token whose issuer states none.
pub(crate) const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_SIZE: usize = 8 << 20;

/// A login and its remaining lifetime, which is None if it does not expire.
pub(crate) type Expiring<T> = (T, Option<Duration>);

/// Caches one login for all the transfers of a run.
#[derive(smart_default::SmartDefault)]
pub(crate) struct LoginCache<T>(Mutex<Option<Attempt<T>>>);

struct Attempt<T> {
    ended: Instant,
    outcome: Result<Expiring<T>, CloudError>,
}

impl<T: Clone> LoginCache<T> {
    pub(crate) async fn get(
        &self,
        log_in: impl Future<Output = Result<Expiring<T>, CloudError>>,
    ) -> Result<T, CloudError> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        // Callers that waited for an attempt share its outcome, so an unresponsive service costs only one timeout.
        let attempt = match last.take().filter(|attempt| attempt.ended > asked || attempt.is_fresh()) {
            Some(attempt) => attempt,
            None => Attempt { outcome: log_in.await, ended: Instant::now() },
        };
        last.insert(attempt).outcome.clone().map(|(login, _)| login)
    }

    /// Drops the login, after a server has rejected it.
    pub(crate) async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

impl<T> Attempt<T> {
    fn is_fresh(&self) -> bool {
        let has_time_left = |lifetime: Duration| self.ended.elapsed() < lifetime - RENEWAL_MARGIN.min(lifetime / 2);
        self.outcome.as_ref().is_ok_and(|(_, lifetime)| lifetime.is_none_or(has_time_left))
    }
}

/// The time left until an RFC 3339 timestamp.
pub(crate) fn time_until(timestamp: &str) -> Duration {
    let moment = OffsetDateTime::parse(timestamp, &Rfc3339).map(SystemTime::from);
    moment.ok().and_then(|moment| moment.duration_since(SystemTime::now()).ok()).unwrap_or_default()
}

/// A service that issues logins. `name` is what errors call it.
#[derive(Clone, Copy)]
pub(crate) struct TokenService<'a> {
    pub(crate) name: &'a str,
    /// The HTTP statuses that are retried for this service, besides the usual ones.
    pub(crate) also_retries: &'a [u16],
}

impl TokenService<'_> {
    pub(crate) async fn send(self, request: RequestBuilder) -> Result<Response, CloudError> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // Only OAuth's error code is quoted: the prose around it may repeat what was sent.
        let answer = self.json::<serde_json::Value>(response).await.unwrap_or_default();
        let is_code = |code: &&str| code.len() < 40 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let code = answer["error"].as_str().filter(is_code).map(|code| format!(" ({code})")).unwrap_or_default();
        let is_retryable = status.is_retryable() || self.also_retries.contains(&status.as_u16());
        Err(CloudError::new(format!("{} answered {status}{code}", self.name), is_retryable))
    }

    pub(crate) async fn text(self, response: Response) -> Result<String, CloudError> {
        let body = read_body(response, MAX_RESPONSE_SIZE).await.map_err(|error| self.unreachable(error))?;
        let body = body.ok_or_else(|| CloudError::permanent(format!("{} answered with over 8 MiB", self.name)))?;
        Ok(String::from_utf8_lossy(&body).trim().into())
    }

    pub(crate) async fn json<T: DeserializeOwned>(self, response: Response) -> Result<T, CloudError> {
        parse(self.name, &self.text(response).await?)
    }

    /// Sends an OAuth request, and returns the bearer token in the response.
    pub(crate) async fn token(self, request: RequestBuilder) -> Result<Expiring<String>, CloudError> {
        let answer: serde_json::Value = self.json(self.send(request).await?).await?;
        let token = answer["access_token"].as_str().ok_or_else(|| invalid_login(self.name))?;
        // Azure's metadata service writes the number as text.
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        Ok((token.into(), Some(seconds.map_or(DEFAULT_LIFETIME, Duration::from_secs))))
    }

    fn unreachable(self, error: reqwest::Error) -> CloudError {
        match Fault::from(error) {
            Fault::Network(cause) => CloudError::transient(format!("{} cannot be reached: {cause}", self.name)),
            fault => CloudError::permanent(format!("{} cannot be asked: {fault}", self.name)),
        }
    }
}

/// Parses a login. serde's message is dropped, because it quotes values.
pub(crate) fn parse<T: DeserializeOwned>(source: &str, json: &str) -> Result<T, CloudError> {
    serde_json::from_str(json).map_err(|_| invalid_login(source))
}

pub(crate) fn invalid_login(source: &str) -> CloudError {
    CloudError::permanent(format!("{source} gave something that is no login"))
}

/// Reads a file that holds a token or a key.
pub(crate) fn read(path: impl AsRef<Path>) -> Result<String, CloudError> {
    let text = std::fs::read_to_string(&path).map(|text| text.trim().into());
    text.map_err(|cause| CloudError::permanent(format!("cannot read {}: {cause}", path.as_ref().display())))
}

/// Runs a cloud's CLI, and returns what it prints.
pub(crate) async fn output_of(command: &mut Command) -> Result<String, CloudError> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let cause = match tokio::time::timeout(PROGRAM_TIMEOUT, running).await {
        Ok(Ok(output)) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        Ok(Ok(output)) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let lines = || stderr.lines().map(str::trim).filter(|line| !line.is_empty());
            let line = lines().find(|line| line.to_ascii_lowercase().contains("error")).or_else(|| lines().next());
            let line = line.map(|line| line.chars().filter(|letter| !letter.is_control()).take(200).collect());
            format!("failed: {}", line.unwrap_or_else(|| output.status.to_string()))
        }
        Ok(Err(cause)) if cause.kind() == std::io::ErrorKind::NotFound => "is not installed".into(),
        Ok(Err(cause)) => format!("cannot be run: {cause}"),
        Err(_) => format!("did not end in {}s", PROGRAM_TIMEOUT.as_secs()),
    };
    Err(CloudError::permanent(format!("`{program}` {cause}")))
}
