//! What every cloud's login needs: keeping it until it expires, and asking a server or a program for it.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::http::fault;
use crate::{Fault, Retryable};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// How long a token is taken to last if its issuer does not say.
pub(crate) const UNSTATED_LIFE: Duration = Duration::from_secs(300);
const LONGEST_PROGRAM: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 8 << 20;

/// Why there is no login to a cloud.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LoginFault {
    cause: String,
    is_retryable: bool,
    /// Nobody has asked for a login, so a public file may be read without one.
    pub(crate) is_absent: bool,
}

impl LoginFault {
    pub(crate) fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_retryable: false, is_absent: false }
    }

    pub(crate) fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_retryable: true, is_absent: false }
    }

    pub(crate) fn or_absent(self) -> Self {
        Self { is_absent: true, ..self }
    }

    pub(crate) fn advise(self, remedy: &str) -> Self {
        Self { cause: format!("{}; {remedy}", self.cause), ..self }
    }
}

impl Retryable for LoginFault {
    fn is_retryable(&self) -> bool {
        self.is_retryable
    }
}

/// A login, and how long it is good for if not for ever.
pub(crate) type Lease<T> = (T, Option<Duration>);

/// One login for all the transfers of a run.
pub(crate) struct Kept<T>(Mutex<Option<Attempt<T>>>);

struct Attempt<T> {
    ended: Instant,
    outcome: Result<Lease<T>, LoginFault>,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Kept<T> {
    pub(crate) async fn get(
        &self,
        log_in: impl Future<Output = Result<Lease<T>, LoginFault>>,
    ) -> Result<T, LoginFault> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        // Those who waited for an attempt share its outcome, so a silent service costs one wait and not one each.
        let attempt = match last.take().filter(|attempt| attempt.ended > asked || attempt.is_fresh()) {
            Some(attempt) => attempt,
            None => Attempt { outcome: log_in.await, ended: Instant::now() },
        };
        last.insert(attempt).outcome.clone().map(|(login, _)| login)
    }
}

impl<T> Kept<T> {
    /// For a login that a server no longer takes.
    pub(crate) async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

impl<T> Attempt<T> {
    fn is_fresh(&self) -> bool {
        let has_time_left = |life: Duration| self.ended.elapsed() < life - RENEWAL_MARGIN.min(life / 2);
        self.outcome.as_ref().is_ok_and(|(_, life)| life.is_none_or(has_time_left))
    }
}

/// The time left until an RFC 3339 timestamp.
pub(crate) fn time_until(timestamp: &str) -> Duration {
    let moment = OffsetDateTime::parse(timestamp, &Rfc3339).map(SystemTime::from);
    moment.ok().and_then(|moment| moment.duration_since(SystemTime::now()).ok()).unwrap_or_default()
}

/// A service that gives out logins, by the name that errors call it.
#[derive(Clone, Copy)]
pub(crate) struct Issuer<'a> {
    pub(crate) name: &'a str,
    /// The statuses, beyond the usual ones, with which it says "not yet".
    pub(crate) not_yet: &'a [u16],
}

impl Issuer<'_> {
    pub(crate) async fn ask(self, request: RequestBuilder) -> Result<Response, LoginFault> {
        let response = request.send().await.map_err(|error| self.unreachable(fault(error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // Only OAuth's error code is quoted: the prose around it may repeat what was sent.
        let answer = self.json::<serde_json::Value>(response).await.unwrap_or_default();
        let is_code = |code: &&str| code.len() < 40 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let code = answer["error"].as_str().filter(is_code).map(|code| format!(" ({code})")).unwrap_or_default();
        let is_retryable = status.is_retryable() || self.not_yet.contains(&status.as_u16());
        Err(LoginFault { cause: format!("{} answered {status}{code}", self.name), is_retryable, is_absent: false })
    }

    pub(crate) async fn text(self, mut response: Response) -> Result<String, LoginFault> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(fault(error)))? {
            body.extend(chunk);
            if body.len() > LARGEST_ANSWER {
                return Err(LoginFault::lasting(format!("{} answered with over 8 MiB", self.name)));
            }
        }
        Ok(String::from_utf8_lossy(&body).trim().into())
    }

    pub(crate) async fn json<T: DeserializeOwned>(self, response: Response) -> Result<T, LoginFault> {
        parse(self.name, &self.text(response).await?)
    }

    /// The bearer token in an OAuth answer.
    pub(crate) async fn token(self, request: RequestBuilder) -> Result<Lease<String>, LoginFault> {
        let answer: serde_json::Value = self.json(self.ask(request).await?).await?;
        let token = answer["access_token"].as_str().ok_or_else(|| no_login(self.name))?;
        // Azure's metadata service writes the number as text.
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        Ok((token.into(), Some(seconds.map_or(UNSTATED_LIFE, Duration::from_secs))))
    }

    fn unreachable(self, fault: Fault) -> LoginFault {
        match fault {
            Fault::Network(cause) => LoginFault::passing(format!("{} cannot be reached: {cause}", self.name)),
            fault => LoginFault::lasting(format!("{} cannot be asked: {fault}", self.name)),
        }
    }
}

/// serde's own message is dropped, since it quotes values.
pub(crate) fn parse<T: DeserializeOwned>(source: &str, json: &str) -> Result<T, LoginFault> {
    serde_json::from_str(json).map_err(|_| no_login(source))
}

pub(crate) fn no_login(source: &str) -> LoginFault {
    LoginFault::lasting(format!("{source} gave something that is no login"))
}

/// A file that holds a token or a key.
pub(crate) fn read(path: impl AsRef<Path>) -> Result<String, LoginFault> {
    let text = std::fs::read_to_string(&path).map(|text| text.trim().into());
    text.map_err(|cause| LoginFault::lasting(format!("cannot read {}: {cause}", path.as_ref().display())))
}

/// What a cloud's own command line prints.
pub(crate) async fn output_of(command: &mut Command) -> Result<String, LoginFault> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let cause = match tokio::time::timeout(LONGEST_PROGRAM, running).await {
        Ok(Ok(output)) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        Ok(Ok(output)) => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let lines = || complaint.lines().map(str::trim).filter(|line| !line.is_empty());
            let line = lines().find(|line| line.to_ascii_lowercase().contains("error")).or_else(|| lines().next());
            let line = line.map(|line| line.chars().filter(|letter| !letter.is_control()).take(200).collect());
            format!("failed: {}", line.unwrap_or_else(|| output.status.to_string()))
        }
        Ok(Err(cause)) if cause.kind() == std::io::ErrorKind::NotFound => "is not installed".into(),
        Ok(Err(cause)) => format!("cannot be run: {cause}"),
        Err(_) => format!("did not end in {}s", LONGEST_PROGRAM.as_secs()),
    };
    Err(LoginFault::lasting(format!("`{program}` {cause}")))
}
