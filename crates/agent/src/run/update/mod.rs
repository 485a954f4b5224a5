//! The agent replaces itself with the binary that the config names.
//!
//! The old binary stays where the unit finds it. It puts the new one beside itself, has that check the config and the
//! state, takes the node's slot, and starts it as a child, the candidate. The candidate applies the config, and renames
//! itself over the old one once the node has passed. If it fails instead, the old one takes the node back.

mod candidacy;
mod candidate;

use nodeup_engine::resolve::read_sources;
use nodeup_engine::{Context, Engine, Error, Intent, Purpose, Report, State};
use nodeup_fleet::{Member, mark_name};
use nodeup_host::Root;
use nodeup_host::program::{LONG_TIMEOUT, Program, SHORT_TIMEOUT};
use nodeup_plan::{Checksum, Download, Effect, Facts, Plan};
use nodeup_render::settings::Settings;
use nodeup_types::{Mode, NodePath, Sha256Digest, Version};

use self::candidacy::{Candidacy, candidate_path, saved_state};
pub use self::candidate::is_candidate;
pub(super) use self::candidate::{Ended, is_dismissed, supervise};
use super::{generation, rollback, turn};
use crate::config::{Config, Location, Place, Source, use_route};
use crate::{Failure, units};

/// Tells the user data's script that the binary is not to be replaced by the one that it names.
const INSTALLED: &str = "/var/lib/nodeup/agent.sha256";

/// The agent that a config asks for, on a node that has another.
pub(super) struct Update<'a> {
    config: &'a nodeup_config::Config,
    download: Download,
    pub(super) version: Version,
    sha256: Sha256Digest,
    program: NodePath,
}

impl<'a> Update<'a> {
    /// It reads only `agent`, so the rest of the config may be for a later release.
    pub(super) fn of(config: &'a Config, facts: &Facts, root: &Root) -> Option<Self> {
        let Config::Native(config) = config else { return None };
        let download = nodeup_render::agent_download(config.settings(), facts).filter(|_| root.is_machine())?;
        let (Checksum::Pinned(sha256), Some(version)) = (&download.checksum, download.version.clone()) else {
            return None;
        };
        let (sha256, program) = (*sha256, units::program(root)?);
        (root.digest(&program) != Some(sha256)).then_some(Self { config, download, version, sha256, program })
    }

    fn settings(&self) -> &Settings {
        self.config.settings()
    }

    /// Whether this process is the candidate that the config asks for.
    pub(super) fn is_this_process(&self, root: &Root) -> bool {
        is_candidate()
            && Candidacy::read(root)
                .is_some_and(|candidacy| candidacy.sha256 == self.sha256 && candidacy.failure.is_none())
    }

    /// Ends with [`Failure::Waiting`] once the candidate is to take over. Otherwise it says whether this agent is to
    /// apply the config itself, as on a new machine, which is better a node with the old agent than none.
    pub(super) async fn begin(
        &self,
        source: &Source,
        is_forced: bool,
        engine: &Engine,
        facts: &Facts,
        report: &Report,
    ) -> Result<bool, Failure> {
        if Location::parse_all(&source.locations)?.iter().any(|location| location.place == Place::Stdin) {
            return Err(Failure::Refused(
                "a new agent cannot read standard input again; put the config in a file".into(),
            ));
        }
        engine.lock().await?;
        let state = engine.load(report)?;
        let is_new = state.target_plan().map_or(Ok(true), |plan| turn::is_first_boot(engine, plan))?;
        let member = state.target_plan().and_then(|plan| Member::of(engine, plan, &state, report));
        let member = member.filter(|_| !is_new).map(|it| it.under(self.settings().rollout.as_deref()));
        let mut candidacy = self.candidacy(&state);
        let failure = match Candidacy::read(engine.root()).filter(|last| last.is_of(&candidacy) && !is_forced) {
            Some(Candidacy { failure: Some(cause), .. }) => Failure::Refused(format!("{cause}; {}", candidacy::REMEDY)),
            _ => match self.check(engine, facts, &state, report).await {
                Ok(()) => {
                    return hand_over(&candidacy, engine, member.filter(|_| !is_forced)).await.map(|()| false);
                }
                Err(Error::Rejected(cause)) => {
                    candidacy.failure = Some(cause);
                    candidacy.write(engine.root())?;
                    abandon_candidate(engine, report).await.err().unwrap_or(Failure::Stopped)
                }
                Err(error) => error.into(),
            },
        };
        if is_new && self.config.render(facts).0.is_some() {
            report.warn(format!("this nodeup goes on in place of the new one: {}", failure.message()));
            return Ok(true);
        }
        if let Some(plan) = state.target_plan().filter(|_| !is_new) {
            _ = generation::reconcile(engine, plan, engine.state()?.granted_impact(), report).await;
        }
        Err(failure)
    }

    fn candidacy(&self, state: &State) -> Candidacy {
        let rollout = self.settings().rollout.as_deref();
        let drain = rollout.and_then(|rollout| rollout.drain.as_ref()).map(|drain| drain.timeout);
        let waits = drain.into_iter().chain(rollout.and_then(|it| it.gate).map(|gate| gate.timeout));
        Candidacy {
            config: self.config.digest(),
            mark: rollout.map(|rollout| mark_name(Some(rollout), &[])),
            generation: state.history.number,
            longest_silence: waits.chain([self.settings().timeout()]).fold(LONG_TIMEOUT, |sum, wait| sum + wait.0),
            ..Candidacy::new(self.program.clone(), self.version.clone(), self.sha256)
        }
    }

    /// Downloads the binary, and has it preview this command. [`Error::Rejected`] says that it will never do.
    async fn check(&self, engine: &Engine, facts: &Facts, state: &State, report: &Report) -> Result<(), Error> {
        let (path, version) = (candidate_path(&self.program)?, &self.version);
        if engine.root().digest(&path) != Some(self.sha256) {
            let plan =
                self.config.render(facts).0.or(state.plan.clone()).unwrap_or(Plan::new(self.settings().timeout()));
            let plan = Plan { agent: Some(self.download.clone()), ..plan };
            let mut context = Context::new(engine, &plan, state.clone(), Intent::to(Purpose::Apply), report);
            // The new agent may be what it takes to read them.
            _ = read_sources(&mut context).await;
            let fetcher = context.fetcher().with_options(|options| use_route(self.settings(), options));
            report.step("download nodeup", engine.place_program(&fetcher, &self.download, &path)).await?;
        }
        let reject = |cause: String| Error::Rejected(format!("nodeup {version} {cause}"));
        let ran = Program::new(path.as_str(), ["--version"]).run(SHORT_TIMEOUT).await;
        let ran = ran.map_err(|error| reject(format!("does not start: {error}")))?;
        let stated = ran.success().map_err(|cause| reject(format!("does not start: {cause}")))?.trim();
        if stated.strip_prefix("nodeup ").and_then(|text| text.parse().ok()).as_ref() != Some(version) {
            return Err(reject(format!("is not what `agent.download` gives, which is {stated:.60}")));
        }
        let arguments = Vec::from_iter(std::env::args().skip(1).chain(["--dry-run".into()]));
        let preview = Program::user_defined(path.as_str(), arguments).run(LONG_TIMEOUT);
        let ran = report.step("check the new nodeup", async { Ok::<_, Error>(preview.await?) }).await?;
        match ran.success() {
            Ok(_) => Ok(()),
            Err(cause) if ran.status.code() == Some(1) => {
                Err(Error::Failed(format!("nodeup {version} could not preview the config: {cause}")))
            }
            Err(cause) => Err(reject(format!("does not accept the config or the state: {cause}"))),
        }
    }

    /// For the candidate, after a run that has succeeded. It replaces the old binary only if the node has taken the config.
    pub(super) fn install(&self, engine: &Engine, plan: &Plan, report: &Report) -> Result<(), Failure> {
        let (root, state) = (engine.root(), engine.state()?);
        if state.has(plan) && state.gates().is_none() {
            root.write(&NodePath::fixed(INSTALLED), format!("{}\n", self.sha256).as_bytes(), Mode::PRIVATE)?;
            root.rename(&candidate_path(&self.program)?, &self.program)?;
            report.did(Effect::UpdateAgent { version: self.version.clone() });
        }
        Ok(Candidacy::remove(root)?)
    }
}

/// Returns only if the pool holds the node back.
async fn hand_over(candidacy: &Candidacy, engine: &Engine, member: Option<Member<'_>>) -> Result<(), Failure> {
    if let Some(member) = member
        && !turn::take_slot_for_agent(&member).await?
    {
        return Ok(());
    }
    let root = engine.root();
    if let Some(bytes) = root.read(&State::path())? {
        root.write(&saved_state(), &bytes, Mode::PRIVATE)?;
    }
    candidacy.write(root)?;
    Err(Failure::Waiting)
}

/// A candidate is not to blame for a run that has another config than its own, or none.
pub(super) fn excuse_unless_own(config: Option<&Config>, root: &Root) -> Result<(), Failure> {
    let digest = if let Some(Config::Native(config)) = config { config.digest() } else { None };
    match Candidacy::read(root).filter(|_| is_candidate()) {
        Some(candidacy) => Ok(Candidacy { is_excused: candidacy.config != digest, ..candidacy }.write(root)?),
        None => Ok(()),
    }
}

/// For a config that asks for no other agent than the installed one. A candidate then has no business here.
pub(super) fn end_candidacy(root: &Root) -> Result<(), Failure> {
    if let Some(candidacy) = Candidacy::read(root) {
        root.remove(&candidate_path(&candidacy.program)?)?;
        Candidacy::remove(root)?;
    }
    Ok(())
}

/// After a candidate has failed: rolls back what it has applied, and marks its config. It then ends with the cause.
pub(super) async fn abandon_candidate(engine: &Engine, report: &Report) -> Result<(), Failure> {
    let root = engine.root();
    let Some(candidacy) = Candidacy::read(root).filter(|candidacy| !candidacy.is_abandoned) else { return Ok(()) };
    let Some(cause) = candidacy.failure.clone() else { return Ok(()) };
    if State::is_unreadable(root)? {
        State::restore(root, root.read(&saved_state())?.as_deref())?;
        report.warn(format!(
            "nodeup {} has left a state that cannot be read, so the one from before it is back; \
             remove any file or unit that its config has added",
            candidacy.version
        ));
    }
    let state = engine.load(report)?;
    let agent = state.plan.as_ref().and_then(|plan| plan.agent.as_ref());
    let has_applied = agent.is_some_and(|agent| agent.checksum == Checksum::Pinned(candidacy.sha256))
        && state.history.number != candidacy.generation
        && state.history.previous.is_some();
    let mut message = cause.clone();
    if has_applied && rollback::is_automatic(&state) {
        let rolled_back = rollback::after_verification(engine, &cause, report).await;
        message = rolled_back.err().map_or(message, |error| error.to_string());
    }
    let state = engine.state()?;
    if let Some(member) = state.target_plan().and_then(|plan| Member::of(engine, plan, &state, report))
        && !turn::is_first_boot(engine, member.plan)?
        && let Some(name) = &candidacy.mark
    {
        member.mark(name, &cause).await?;
    }
    root.remove(&candidate_path(&candidacy.program)?)?;
    root.remove(&saved_state())?;
    Candidacy { is_abandoned: true, ..candidacy }.write(root)?;
    Err(Failure::Failed(format!("{message}\nThe node keeps its nodeup; {}", candidacy::REMEDY)))
}
