//! The machine, or the tree, that one command works on.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodeup_cluster::Api;
use nodeup_fetch::{Bundle, Cache, Fetcher, Watcher};
use nodeup_host::{Lock, Root};
use nodeup_plan::Download;
use nodeup_types::{NodePath, Sha256Digest};

use crate::state::{DIRECTORY, State, Store};
use crate::{Error, Report};

pub const CACHE_DIRECTORY: &str = "/var/cache/nodeup";
/// What the node has learnt from signed configs.
pub const SIGNATURES: &str = "/var/lib/nodeup/signatures.json";
/// Longer than a run with default deadlines takes to fail.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Engine {
    pub(crate) root: Root,
    pub(crate) cache: Cache,
    pub(crate) watcher: Option<Watcher>,
    pub(crate) bundle: Option<Bundle>,
    /// Files that may hold logins which no plan has.
    pub(crate) login_files: &'static [&'static str],
    lock: OnceCell<Lock>,
    // One command may make several runs. These spare the later ones the work.
    store: Store,
    pub(crate) has_read_cluster_settings: Cell<bool>,
    /// The connection over which they were read.
    pub(crate) kubelet_api: Cell<Option<Api>>,
    /// This command has started containerd ahead of a new machine's downloads.
    pub(crate) has_started_containerd: Cell<bool>,
    /// The contents in the cache whose hash has been checked.
    pub(crate) verified_blobs: RefCell<BTreeSet<Sha256Digest>>,
    /// What each source's command has printed.
    pub(crate) outputs: RefCell<BTreeMap<Vec<String>, Vec<u8>>>,
}

impl Engine {
    /// Touches nothing. `cache` is beneath the root too.
    pub fn new(root: Root, cache: &NodePath) -> Result<Self, Error> {
        Ok(Self {
            cache: Cache::new(|part| root.locate(&cache.join(part)))?,
            root,
            watcher: None,
            bundle: None,
            login_files: &[],
            lock: OnceCell::new(),
            store: Store::default(),
            has_read_cluster_settings: Cell::default(),
            kubelet_api: Cell::default(),
            has_started_containerd: Cell::default(),
            verified_blobs: RefCell::default(),
            outputs: RefCell::default(),
        })
    }

    /// Has the progress of downloads told to `watcher`.
    pub fn watched_by(self, watcher: Option<Watcher>) -> Self {
        Self { watcher, ..self }
    }

    /// Has downloads taken from this bundle, if it has them.
    pub fn with_bundle(self, bundle: Option<Bundle>) -> Self {
        Self { bundle, ..self }
    }

    /// Puts a plain download that is no part of a plan at a path, as a program.
    pub async fn place_program(&self, fetcher: &Fetcher, download: &Download, path: &NodePath) -> Result<(), Error> {
        let asset = fetcher.download(&self.cache, download, None).await;
        let sha256 = asset.map_err(|cause| Error::download(path.name(), true, &cause))?.sha256;
        Ok(self.root.copy_program(&self.cache.blob(sha256), sha256, path)?)
    }

    /// Has the logins in these files masked wherever another program's output is shown.
    pub fn masking(self, login_files: &'static [&'static str]) -> Self {
        Self { login_files, ..self }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Whether nodeup has ever run here.
    pub fn manages(root: &Root) -> bool {
        root.exists(&NodePath::fixed(DIRECTORY))
    }

    /// Waits for any other command, and keeps others waiting until the engine is dropped.
    pub async fn lock(&self) -> Result<(), Error> {
        if self.lock.get().is_none() {
            _ = self.lock.set(Lock::acquire(&self.root, &NodePath::fixed(DIRECTORY), LOCK_TIMEOUT).await?);
        }
        Ok(())
    }

    /// The state as it is stored now. `report` gets a warning if its spare has to be used.
    pub fn load(&self, report: &Report) -> Result<State, Error> {
        self.store.load(&self.root, report)
    }

    /// The same with no warning.
    pub fn state(&self) -> Result<State, Error> {
        self.load(&Report::quiet())
    }

    pub fn save(&self, state: &State) -> Result<(), Error> {
        self.store.save(&self.root, state)
    }
}
