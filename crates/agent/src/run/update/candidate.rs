//! Runs the candidate with this command's arguments, and judges how it ends. No lock is held meanwhile.

use std::os::unix::process::ExitStatusExt;
use std::process::{Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use nodeup_engine::state::AbortedTurn;
use nodeup_engine::{Report, State};
use nodeup_fetch::Retryable;
use nodeup_host::Root;
use nodeup_host::program::LONG_TIMEOUT;
use nodeup_identity::kubelet_api;
use nodeup_types::GoDuration;

use super::candidacy::{Candidacy, SUFFIX, candidate_path};
use crate::{Failure, Status, status};

const NOT_WANTED: i32 = Status::CandidateNotWanted as i32;
const REBOOTING: i32 = Status::CandidateRebooting as i32;
const SIGKILL: i32 = 9;
const LOOK_EVERY: Duration = Duration::from_secs(30);

/// The candidate's run stands for this command's.
pub(crate) struct Ended {
    pub(crate) status: Status,
    pub(crate) output: String,
}

/// It stays so after it has renamed itself.
pub fn is_candidate() -> bool {
    static IS: OnceLock<bool> = OnceLock::new();
    *IS.get_or_init(|| std::env::current_exe().is_ok_and(|path| path.to_string_lossy().ends_with(SUFFIX)))
}

/// Whether this is a candidate that the config no longer asks for.
pub(crate) fn is_dismissed(root: &Root) -> bool {
    is_candidate() && Candidacy::read(root).is_none()
}

/// None if this agent is to go on: there is no candidate, or it is no longer wanted, or it has been abandoned.
pub(crate) async fn supervise(root: &Root) -> Result<Option<Ended>, Failure> {
    let is_open = |candidacy: &Candidacy| candidacy.failure.is_none() && root.is_machine() && !is_candidate();
    let Some(candidacy) = Candidacy::read(root).filter(is_open) else { return Ok(None) };
    let path = candidate_path(&candidacy.program)?;
    if root.anew().digest(&path) != Some(candidacy.sha256) {
        // It has taken its place and was then killed, or someone has removed it.
        return Ok(Candidacy::remove(root).map(|()| None)?);
    }
    Candidacy { is_excused: false, ..candidacy.clone() }.write(root)?;
    tracing::info!("handing over to nodeup {}", candidacy.version);
    let (mut command, start) = (tokio::process::Command::new(path.as_str()), SystemTime::now());
    command.args(std::env::args_os().skip(1)).env_remove("NOTIFY_SOCKET").stdout(Stdio::piped()).kill_on_drop(true);
    let ran = tokio::select! {
        ran = async { command.spawn()?.wait_with_output().await } => ran.map_err(|error| format!("does not start: {error}")),
        () = until_silent(root, candidacy.longest_silence) => Err(format!("has hung for {}", GoDuration(candidacy.longest_silence))),
    };
    let ended = |ran: &Output, status| Some(Ended { status, output: String::from_utf8_lossy(&ran.stdout).into() });
    // One that has got as far as to take its place, or to stand down, has removed it.
    let mut candidacy = Candidacy::read(root).filter(|now| now.is_of(&candidacy));
    let cause = match &ran {
        Err(cause) => cause.clone(),
        Ok(ran) => match ran.status.code() {
            Some(0) => return Ok(ended(ran, Status::Done)),
            Some(NOT_WANTED) if candidacy.is_none() => return Ok(None),
            Some(REBOOTING) => return Ok(ended(ran, Status::Failed)),
            Some(2) if candidacy.as_ref().is_none_or(|it| it.is_excused) => return Ok(ended(ran, Status::Refused)),
            Some(1) if candidacy.as_ref().is_none_or(|it| it.is_excused) || is_hindered(root, start).await => {
                return Ok(ended(ran, Status::Failed));
            }
            code if matches!(code, Some(1 | 2)) || ran.status.signal() == Some(SIGKILL) => {
                // The fault may be a server's or the OOM killer's, so it gets a second run.
                if let Some(candidacy) = candidacy.as_mut().filter(|it| code != Some(2) && !it.has_failed_once) {
                    candidacy.has_failed_once = true;
                    return Ok(candidacy.write(root).map(|()| ended(ran, Status::Failed))?);
                }
                format!("has failed its first run: {}", status::last_error(root))
            }
            _ => format!("has crashed, with {}", ran.status),
        },
    };
    let Some(candidacy) = candidacy else { return Err(Failure::Failed(format!("the new nodeup {cause}"))) };
    Candidacy { failure: Some(format!("nodeup {} {cause}", candidacy.version)), ..candidacy }.write(root)?;
    Ok(None)
}

/// Whether this agent would have failed too, in a run that began at `start`: the node's drain was blocked, its gates
/// could not be judged, or its API server does not answer.
async fn is_hindered(root: &Root, start: SystemTime) -> bool {
    let state = State::load(root, &Report::quiet()).unwrap_or_default();
    let api = state.plan.as_ref().and_then(|plan| kubelet_api(root, plan).zip(plan.node_name()));
    let is_recent = |turn: &AbortedTurn| turn.at.elapsed().is_ok_and(|age| age < LONG_TIMEOUT);
    match api {
        _ if state.claim.is_none() && state.boot.aborted_turn.as_ref().is_some_and(is_recent) => true,
        _ if state.gates().is_some_and(|gates| gates.undecided_at >= Some(start)) => true,
        Some((api, node)) => api.node(node).await.is_err_and(|error| error.is_retryable()),
        None => false,
    }
}

async fn until_silent(root: &Root, longest: Duration) {
    let (mut last, mut since) = (status::last_written(root), Instant::now());
    while since.elapsed() < longest {
        tokio::time::sleep(LOOK_EVERY).await;
        if std::mem::replace(&mut last, status::last_written(root)) != last {
            since = Instant::now();
        }
    }
}
