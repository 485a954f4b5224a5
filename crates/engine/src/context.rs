//! What every phase of a run needs.

use std::path::PathBuf;
use std::rc::Rc;

use nodeup_fetch::{Fetcher, Options};
use nodeup_host::Root;
use nodeup_host::systemd::{Status, Systemd};
use nodeup_plan::Plan;
use nodeup_types::{NodePath, Sha256Digest, UnitName};

use crate::state::{State, original_path};
use crate::{Engine, Error, Intent, Report, Resolved};

#[derive(Clone)]
pub struct Context<'a> {
    pub(crate) engine: &'a Engine,
    pub root: &'a Root,
    pub plan: &'a Plan,
    pub(crate) report: &'a Report,
    pub(crate) intent: Intent,
    /// A transition reaches the disk only with the next [`Self::save`].
    pub state: State,
    systemd: Option<Rc<Systemd>>,
    /// This and the fields below are filled in by `resolve`.
    pub(crate) resolved: Resolved,
    pub(crate) fetcher: Fetcher,
    /// The proxy's variables for a source's command, and the CAs that it is to trust.
    pub(crate) command_proxy: Vec<(String, String)>,
    pub(crate) command_cas: Vec<u8>,
    /// The proxy's variables for the package manager, or why they are not known.
    pub(crate) package_proxy: Result<Vec<(String, String)>, String>,
}

impl<'a> Context<'a> {
    pub fn new(engine: &'a Engine, plan: &'a Plan, state: State, intent: Intent, report: &'a Report) -> Self {
        let mut options = Options {
            no_proxy: plan.no_proxy.clone(),
            may_ask_metadata: engine.root.is_machine(),
            watcher: engine.watcher.clone(),
            bundle: engine.bundle.clone(),
            ..Options::new(plan.timeout.0)
        };
        let stated =
            plan.environment.iter().map(|(name, it)| (name.clone(), String::from_utf8_lossy(it.expose()).into()));
        options.environment.extend(stated);
        let fetcher = Fetcher::new(options);
        let (systemd, resolved, command_proxy, command_cas) = Default::default();
        let (root, package_proxy) = (&engine.root, Ok(Vec::new()));
        Self {
            engine,
            root,
            plan,
            report,
            intent,
            state,
            systemd,
            resolved,
            fetcher,
            command_proxy,
            command_cas,
            package_proxy,
        }
    }

    /// It has the plan's proxy, CAs and logins once the sources have been read.
    pub fn fetcher(&self) -> &Fetcher {
        &self.fetcher
    }

    pub(crate) fn with_state(&self, state: State) -> Self {
        Self { state, ..self.clone() }
    }

    /// Connects to systemd, unless this is a tree beneath `--root`, where nothing runs.
    pub(crate) async fn connected(self) -> Result<Self, Error> {
        let systemd = if self.root.is_machine() { Some(Rc::new(Systemd::connect().await?)) } else { None };
        Ok(Self { systemd, ..self })
    }

    pub(crate) fn systemd(&self) -> Result<&Systemd, Error> {
        self.systemd.as_deref().ok_or_else(|| Error::Failed("there is no systemd to ask beneath --root".into()))
    }

    pub(crate) async fn status(&self, unit: &UnitName) -> Result<Status, Error> {
        Ok(self.systemd()?.status(unit).await?)
    }

    pub(crate) fn save(&self) -> Result<(), Error> {
        self.engine.save(&self.state)
    }

    /// Whether the plan, or what its sources give, differs from the current generation.
    pub(crate) fn is_change(&self) -> bool {
        self.state.is_changed_by(self.plan, &self.resolved)
    }

    /// Where containerd answers once the plan is applied.
    pub(crate) fn runtime_socket(&self) -> NodePath {
        self.plan.cri_socket.clone().unwrap_or(NodePath::fixed("/run/containerd/containerd.sock"))
    }

    /// Where it answers until then.
    pub(crate) fn running_socket(&self) -> Option<&NodePath> {
        self.state.plan.as_ref().and_then(|current| current.cri_socket.as_ref()).or(self.plan.cri_socket.as_ref())
    }

    /// Whether this command has checked the cache's copy of a content.
    pub(crate) fn has_verified(&self, digest: Sha256Digest) -> bool {
        self.engine.verified_blobs.borrow().contains(&digest)
    }

    /// The copy of a content in `originals/`, if that is intact.
    pub(crate) fn original(&self, digest: Sha256Digest) -> Option<PathBuf> {
        let path = original_path(digest);
        if self.root.digest(&path) == Some(digest) { self.root.locate(&path).ok() } else { None }
    }

    /// The best place to read a content from that is in the cache or among the originals.
    pub(crate) fn stored_file(&self, digest: Sha256Digest) -> PathBuf {
        let original = if self.has_verified(digest) { None } else { self.original(digest) };
        original.unwrap_or_else(|| self.engine.cache.blob(digest))
    }
}
