//! What a mock cloud remembers between requests.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Instant;

use nodeup_plan::Cloud;

use super::machine::Machine;
use super::tpm::Tpm;
use crate::http::Request;

/// What a mock does in place of answering.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    /// A web page with status 200, as from something else at that address.
    Garbage,
    HangUp,
    /// It does what was asked, and then hangs up.
    LostAnswer,
    /// It keeps the connection open until the client gives up.
    Silence,
}

pub(super) struct State {
    pub(super) cloud: Cloud,
    pub(super) machine: Machine,
    pub(super) address: SocketAddr,
    pub(super) directory: PathBuf,
    /// The session tokens that have been given out.
    pub(super) sessions: Vec<String>,
    pub(super) machine_key: rcgen::KeyPair,
    pub(super) tpm: Option<Tpm>,
    pub(super) faults: Vec<InjectedFault>,
    pub(super) log: Vec<Request>,
}

/// A fault for the requests that have `marker` in their path or body.
pub(super) struct InjectedFault {
    pub(super) marker: String,
    pub(super) fault: Fault,
    pub(super) times: usize,
    pub(super) until: Option<Instant>,
}

impl State {
    /// Logs a request, and returns the fault that it is to get, if any.
    pub(super) fn receive(&mut self, request: &Request) -> Option<Fault> {
        self.log.push(request.clone());
        let injected = self.faults.iter_mut().find(|InjectedFault { marker, times, until, .. }| {
            *times > 0 && until.is_none_or(|until| Instant::now() < until) && request.mentions(marker)
        })?;
        injected.times -= 1;
        Some(injected.fault)
    }

    /// Returns a new session token.
    pub(super) fn open_session(&mut self) -> String {
        let token = format!("session-secret-{}", self.sessions.len());
        self.sessions.push(token.clone());
        token
    }

    pub(super) fn has_session(&self, token: Option<&str>) -> bool {
        self.sessions.iter().any(|known| Some(known.as_str()) == token)
    }
}
