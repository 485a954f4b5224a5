//! Gets the plan's images into containerd, and pins them. One that is dropped is unpinned, and left to the
//! kubelet's garbage collection, since a pod may be using it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodeup_fetch::retry;
use nodeup_host::images::{self, Ctr, ImageStatus};
use nodeup_host::systemd::Systemd;
use nodeup_host::{Error as HostError, cri, facts};
use nodeup_plan::{Change, Effect, HOSTS_FILE, Image, Proxy, Script};
use nodeup_types::NodePath;

use crate::context::{Context, Purpose};
use crate::planned::Files;
use crate::state::{Placed, State};
use crate::units::is_read_by_systemd;
use crate::{Error, assets, registries, verify};

const AT_ONCE: usize = 4;
/// Parts of the paths of files that bear on a pull or an import.
const ON_THE_WAY: [&str; 9] = [
    "containerd",
    "/ctr",
    "/etc/environment",
    "/etc/ssl",
    "/etc/pki",
    "provider",
    "resolv",
    HOSTS_FILE,
    Proxy::ENVIRONMENT,
];
/// The CRI hears of an import by an event.
const CRI_LAG: Duration = Duration::from_secs(30);

pub(crate) struct Images<'a> {
    context: &'a Context<'a>,
    socket: NodePath,
    /// While it is not, the state is taken at its word.
    is_serving: bool,
}

impl<'a> Images<'a> {
    pub(crate) async fn new(context: &'a Context<'a>) -> Self {
        let socket = context.plan.cri_socket.clone().unwrap_or(NodePath::fixed("/run/containerd/containerd.sock"));
        let is_serving = context.root.is_machine() && cri::probe(&socket).await == cri::Answer::Serving;
        Self { context, socket, is_serving }
    }

    /// systemd may call containerd started well before it answers.
    pub(crate) async fn wait(context: &'a Context<'a>, systemd: &Systemd) -> Result<Self, Error> {
        let images = Self { is_serving: true, ..Self::new(context).await };
        verify::runtime(context, systemd, &images.socket).await.map(|()| images)
    }

    /// The archives that the cache lacks, and that are to be imported now or, beneath `--root`, at the first boot.
    pub(crate) fn downloads(&self, state: &State) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (key, image) in &self.context.plan.images {
            let Some(name) = image.download() else { continue };
            let known = assets::known(self.context, state, name);
            let is_cached = known.is_some_and(|asset| self.context.cache.blob(asset.sha256).exists());
            if !is_cached && !self.is_known(state, key, image) && self.context.purpose != Purpose::Return {
                names.insert(name.clone());
            }
        }
        names
    }

    /// What [`Self::place`] would do after these changes. It fails for an archive that is not there.
    pub(crate) async fn pending(&self, state: &State, changes: &[Change]) -> Result<Vec<Effect>, Error> {
        let (plan, mut effects, mut fetched) = (self.context.plan, Vec::new(), BTreeSet::new());
        for (key, image) in &plan.images {
            let is_rewritten = changes.iter().any(|change| change.rewrites && is_archive(image, &change.path));
            if is_rewritten || !self.is_current(state, key, image).await? {
                if let Image::ImportFile { path } = image
                    && self.context.purpose != Purpose::Return
                    && !(is_rewritten || self.context.root.exists(path) || state.effects.images.contains_key(key))
                {
                    return Err(Error::Failed(format!("there is no image archive {path}; put it in place first")));
                }
                effects.push(plan.image_effect(key));
                fetched.extend(names(self.context, state, key));
            }
        }
        let labels = self.labels(state).await?.into_iter().filter(|label| label.is_news(&fetched));
        Ok(effects.into_iter().chain(labels.map(|label| label.effect())).collect())
    }

    /// Whether containerd can take them as it runs now, so that a failure leaves a live node untouched.
    pub(crate) fn can_go_first(&self, changes: &[Change]) -> bool {
        let scripts: BTreeSet<NodePath> = self.context.plan.scripts.iter().flat_map(Script::inputs).collect();
        // A hook may be what opens the way.
        let is_of_hook = |path: &NodePath| {
            scripts.contains(path) || (is_read_by_systemd(path) && !path.as_str().contains("kubelet.service"))
        };
        self.have_their_way(changes) && !changes.iter().any(|change| is_of_hook(&change.path))
    }

    /// Whether containerd would get them now from where it will after these changes.
    fn have_their_way(&self, changes: &[Change]) -> bool {
        let plan = self.context.plan;
        let providers = plan.credential_providers.as_ref().map(|providers| &providers.directory);
        let bears_on_them = |path: &NodePath| {
            ON_THE_WAY.iter().any(|part| path.as_str().contains(part))
                || plan.trusted_cas.contains(path)
                || path.parent().as_ref() == providers
                || plan.images.values().any(|image| is_archive(image, path))
        };
        self.is_serving && !changes.iter().any(|change| bears_on_them(&change.path))
    }

    pub(crate) async fn place(&self, state: &mut State) -> Result<(), Error> {
        if !self.is_serving {
            return Ok(());
        }
        state.effects.images.retain(|key, _| self.context.plan.images.contains_key(key));
        let mut fetched = BTreeSet::new();
        let outcome = self.fetch_each(state, self.context.plan.timeout.0, &mut fetched).await;
        self.pin(state, &fetched).await.and(outcome)
    }

    /// Gets those that are missing, ahead of these changes. The others, and all pins, stay as they are.
    pub(crate) async fn fetch_ahead(&self, state: &mut State, changes: &[Change]) -> Result<(), Error> {
        if !self.have_their_way(changes) {
            return Ok(());
        }
        let is_sure = self.can_go_first(changes);
        let patience = if is_sure { self.context.plan.timeout.0 } else { Duration::ZERO };
        let outcome = self.fetch_each(state, patience, &mut BTreeSet::new()).await;
        state.save(self.context.root).and(if is_sure { outcome } else { Ok(()) })
    }

    /// Adds the names of those that it gets to `fetched`, and goes on past one that fails.
    async fn fetch_each(
        &self,
        state: &mut State,
        patience: Duration,
        fetched: &mut BTreeSet<String>,
    ) -> Result<(), Error> {
        let (context, mut wanted) = (self.context, Vec::new());
        for (key, image) in &context.plan.images {
            let content = self.content(state, key, image);
            let is_known = self.is_known(state, key, image);
            if !self.is_current(state, key, image).await? {
                // The way back depends on no server.
                wanted.push((key, image, content, is_known || context.purpose == Purpose::Return));
                // An import that is cut short may have replaced some of the names.
                state.effects.images.retain(|known, _| known != key || is_known);
            } else if !is_known {
                state.effects.images.insert(key.clone(), Placed { content, names: BTreeSet::new() });
            }
        }
        if !wanted.is_empty() {
            state.save(context.root)?;
        }

        let before = &*state;
        let fetch = async |(key, image, content, is_known): (&'a String, &'a Image, String, bool)| {
            // One that garbage collection has taken is no reason to wait for its server, or to fail.
            let patience = if is_known { Duration::ZERO } else { patience };
            let names = context.report.step(&format!("get {key}"), self.fetch(before, key, image, patience)).await;
            (key, names.map(|names| Placed { content, names }), is_known)
        };
        let mut outcome = Ok(());
        let (pulls, imports): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|wanted| *wanted.1 == Image::Pull);
        let [imports, pulls] = [imports, pulls].map(|wanted| stream::iter(wanted).map(&fetch).buffered(AT_ONCE));
        let mut results = imports.chain(pulls).collect::<Vec<_>>().await;
        // They are reported in the order of the dry run.
        results.sort_by_key(|(key, ..)| *key);
        for (key, placed, is_known) in results {
            match placed {
                Ok(placed) => {
                    state.effects.images.insert(key.clone(), placed);
                    fetched.extend(names(context, state, key));
                    context.report.did(context.plan.image_effect(key));
                }
                Err(error) if is_known => context.report.warn(error.to_string()),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    async fn fetch(
        &self,
        state: &State,
        key: &str,
        image: &Image,
        patience: Duration,
    ) -> Result<BTreeSet<String>, Error> {
        let context = self.context;
        tracing::info!("getting the image {key}");
        let archive = match image {
            Image::Pull => {
                // An archive may just have brought it.
                if self.status(key).await?.is_none() {
                    retry(patience, async || registries::pull(Files { context, state }, &self.socket, key).await)
                        .await?;
                }
                return Ok(BTreeSet::new());
            }
            Image::Import { download } => context.cache.blob(assets::fetch_one(context, state, download).await?.sha256),
            Image::ImportFile { path } => context.root.locate(path)?,
        };
        let names = self.ctr()?.import(key, &archive).await?;
        if names.is_empty() {
            context.report.warn(format!("{key} gives its images no name, so no pod can use them; export them by tag"));
        }
        for name in &names {
            let unseen = || HostError::Passing(format!("containerd does not list {name}, which is in {key}"));
            retry(CRI_LAG, async || Ok::<_, Error>(self.status(name).await?.ok_or_else(unseen)?)).await?;
        }
        Ok(names)
    }

    async fn pin(&self, state: &mut State, fetched: &BTreeSet<String>) -> Result<(), Error> {
        let (labels, wanted) = (self.labels(state).await?, self.wanted_pins(state).await?);
        if !labels.is_empty() {
            state.effects.pinned.extend(wanted.clone());
            state.save(self.context.root)?;
        }
        for label in labels {
            for reference in &label.status.references {
                self.ctr()?.pin(reference, label.pins).await?;
            }
            if label.is_news(fetched) {
                self.context.report.did(label.effect());
            }
        }
        state.effects.pinned = wanted;
        state.save(self.context.root)
    }

    /// A name that is new is labelled even if its image is pinned, since that may be under a name that goes.
    async fn labels(&self, state: &State) -> Result<Vec<Label>, Error> {
        let (wanted, mut labels) = (self.wanted_pins(state).await?, Vec::new());
        for name in wanted.union(&state.effects.pinned) {
            let Some(status) = self.status(name).await? else { continue };
            let pins = wanted.contains(name);
            if !(pins && status.is_pinned && state.effects.pinned.contains(name)) {
                labels.push(Label { name: name.clone(), pins, status });
            }
        }
        Ok(labels)
    }

    /// The plan's own images are pinned by their ID too, since a pod that pulls one anew wipes the labels of its tag.
    async fn wanted_pins(&self, state: &State) -> Result<BTreeSet<String>, Error> {
        let (plan, mut wanted) = (self.context.plan, BTreeSet::new());
        for key in &plan.pinned_images {
            for name in names(self.context, state, key) {
                if plan.images.contains_key(key) {
                    wanted.extend(self.status(&name).await?.map(|status| status.id));
                }
                wanted.insert(name);
            }
        }
        Ok(wanted)
    }

    /// Whether containerd has been given this very content before.
    fn is_known(&self, state: &State, key: &str, image: &Image) -> bool {
        state.effects.images.get(key).is_some_and(|placed| placed.content == self.content(state, key, image))
    }

    async fn is_current(&self, state: &State, key: &str, image: &Image) -> Result<bool, Error> {
        let is_known = self.is_known(state, key, image);
        if !self.is_serving || !(is_known || *image == Image::Pull) {
            return Ok(is_known);
        }
        for name in names(self.context, state, key) {
            if self.status(&name).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An archive on the node may be deleted once it has been imported.
    fn content(&self, state: &State, key: &str, image: &Image) -> String {
        let content = match image {
            Image::Pull => None,
            Image::Import { download } => self.context.plan.downloads.get(download).map(|found| found.identity()),
            Image::ImportFile { path } => (self.context.root.digest(path).map(|digest| format!("sha256:{digest}")))
                .or_else(|| Some(state.effects.images.get(key)?.content.clone())),
        };
        content.unwrap_or_default()
    }

    async fn status(&self, name: &str) -> Result<Option<ImageStatus>, HostError> {
        if self.is_serving { images::status(&self.socket, name).await } else { Ok(None) }
    }

    fn ctr(&self) -> Result<Ctr, Error> {
        let ours = self.context.plan.files.keys().find(|path| path.name() == "ctr" && self.context.root.exists(path));
        let program = ours.cloned().or_else(|| facts::find_program(self.context.root, "ctr", &|_| false));
        let missing = || Error::Failed("importing or pinning an image needs ctr; install it beside containerd".into());
        Ok(Ctr { program: program.ok_or_else(missing)?, socket: self.socket.clone() })
    }
}

struct Label {
    name: String,
    pins: bool,
    status: ImageStatus,
}

impl Label {
    /// Pinning what has just been fetched is part of fetching it.
    fn is_news(&self, fetched: &BTreeSet<String>) -> bool {
        self.name != self.status.id
            && self.pins != self.status.is_pinned
            && !(self.pins && fetched.contains(&self.name))
    }

    fn effect(&self) -> Effect {
        let image = self.name.clone();
        if self.pins { Effect::Pin { image } } else { Effect::Unpin { image } }
    }
}

fn is_archive(image: &Image, path: &NodePath) -> bool {
    matches!(image, Image::ImportFile { path: archive } if archive == path)
}

/// What containerd calls the images that a key of the plan stands for, as far as that is known.
fn names(context: &Context<'_>, state: &State, key: &str) -> BTreeSet<String> {
    match context.plan.images.get(key) {
        Some(Image::Pull) | None => [key.to_owned()].into(),
        Some(_) => state.effects.images.get(key).map(|placed| placed.names.clone()).unwrap_or_default(),
    }
}
