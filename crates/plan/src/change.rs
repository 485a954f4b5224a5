//! Changes to paths, in a form that is safe to show, and the difference between two plans.

use std::collections::BTreeSet;

use nodeup_types::{Access, Mode, NodePath, Sha256Digest, holds_credential, holds_private_key, mask_credentials};
use serde::Serialize;

use crate::{
    Bootstrap, Causes, Content, Definitions, Effect, Entry, File, HOSTS_FILE, Image, Issued, Layout, Leaf, Plan,
    PodRestart, Source, Trust, UnitAction, UnitState, Wanted, decide,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: NodePath,
    pub before: Option<View>,
    pub after: Option<View>,
    /// False when only the mode or the owner changes, which restarts nothing.
    pub rewrites: bool,
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            (None, _) => ChangeKind::Create,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Update,
        }
    }
}

/// What is at a path, less any secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    File {
        mode: Mode,
        owner: String,
        group: String,
        body: Body,
    },
    Link(String),
    Directory,
    /// A directory whose mode and owner the plan sets.
    OwnedDirectory(Access),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Text(String),
    Secret,
    /// A line about content that is not text, or not at hand.
    Summary(String),
}

impl Body {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(_) if holds_credential(bytes) => Self::Secret,
            Ok(text) if !text.contains('\0') => Self::of_text(text),
            _ => Self::Summary(format!("sha256:{}", Sha256Digest::of(bytes))),
        }
    }

    /// For the bytes of a file that may have `secret: false`. Even then a private key is not shown.
    pub fn of_file(bytes: &[u8], shows_whole: bool) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if shows_whole && !text.contains('\0') && !holds_private_key(bytes) => Self::Text(text.to_owned()),
            _ => Self::of_bytes(bytes),
        }
    }

    /// For a text that the config does not make a secret, and that may have one in it all the same.
    pub fn of_text(text: &str) -> Self {
        if holds_private_key(text.as_bytes()) {
            return Self::Secret;
        }
        Self::Text(mask_credentials(text).unwrap_or_else(|| text.to_owned()))
    }
}

impl Plan {
    pub fn view(&self, path: &NodePath, entry: &Entry) -> View {
        match entry {
            Entry::Link(target) => View::Link(target.to_string()),
            Entry::Directory => self.directory_access.get(path).cloned().map_or(View::Directory, View::OwnedDirectory),
            Entry::File(file) => View::File {
                mode: file.mode,
                owner: file.owner.clone(),
                group: file.group.clone(),
                body: self.file_body(file),
            },
        }
    }

    pub fn file_body(&self, file: &File) -> Body {
        match &file.content {
            Content::Text(text) if file.shows_whole => Body::of_file(text.as_bytes(), true),
            content => self.body(content),
        }
    }

    pub fn body(&self, content: &Content) -> Body {
        match content {
            Content::Text(text) => Body::of_text(text),
            Content::Template(template) => Body::of_text(&template.masked()),
            Content::Binary(bytes) => Body::of_bytes(&bytes.0),
            Content::Issued { name, part: Issued::Certificate } => {
                let issuer = if self.leaf(name).is_some() { "issued on the node" } else { "from kops-controller" };
                Body::Summary(format!("the certificate {name}, {issuer}"))
            }
            Content::Stored(_) if content.is_secret() => Body::Secret,
            Content::Stored(stored) => Body::Summary(stored.reference.clone()),
            Content::Secret(_) | Content::BootstrapKubeconfig | Content::Issued { .. } => Body::Secret,
            Content::Sourced { is_secret: true, .. } | Content::ProxyEnvironment { .. } => Body::Secret,
            Content::Sourced { source: source @ Source::Urls { sha256, .. }, .. } => {
                Body::Summary(format!("from {source}, sha256:{sha256}"))
            }
            Content::Sourced { source, .. } => Body::Summary(format!("from {source}")),
            Content::AwaitingDns { text, domain } => Body::of_text(&Content::complete_dns(text, *domain, None)),
            Content::ClusterCa => self.ca_body(),
            Content::Download { name, .. } | Content::EveryMember { name, .. } | Content::Tree { name } => {
                let download = self.downloads.get(name);
                let version = download.and_then(|download| download.version.as_ref());
                let version = version.map(|version| format!(" {version}")).unwrap_or_default();
                let identity = download.map(|download| download.identity()).unwrap_or_default();
                Body::Summary(format!("from {name}{version}, {identity}"))
            }
        }
    }

    fn ca_body(&self) -> Body {
        Body::Summary(match self.bootstrap() {
            Some(Bootstrap::Token { trust: Trust::Bundle(Source::Inline(pem)), .. }) => {
                return Body::of_bytes(pem.expose());
            }
            Some(Bootstrap::Token { trust: Trust::Bundle(source), .. }) => format!("the CA in {source}"),
            Some(Bootstrap::Token { trust: Trust::Pins(pins), .. }) => {
                let pins: Vec<String> = pins.iter().map(|pin| format!("sha256:{pin}")).collect();
                format!("the CA in cluster-info whose key has {}", pins.join(" or "))
            }
            Some(Bootstrap::Kubeconfig(source)) => format!("the CA of the kubeconfig in {source}"),
            Some(Bootstrap::Enrolled) | None => "the cluster's CA".into(),
        })
    }

    fn leaf(&self, name: &str) -> Option<&Leaf> {
        self.issuance.as_ref()?.certificates.get(name)
    }

    fn bootstrap(&self) -> Option<&Bootstrap> {
        self.join.as_ref().map(|join| &join.bootstrap)
    }

    fn server(&self) -> Option<&str> {
        match self.bootstrap()? {
            Bootstrap::Token { server, .. } => Some(server),
            Bootstrap::Kubeconfig(_) | Bootstrap::Enrolled => None,
        }
    }
}

/// What separates a machine from a plan.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub changes: Vec<Change>,
    /// The names of the downloads that the changes need.
    pub downloads: BTreeSet<String>,
    pub units: Vec<UnitAction>,
    pub pods: Vec<PodRestart>,
    /// The modules and sysctls to set. Only a running machine has these apart from their files.
    pub kernel: Vec<String>,
    pub effects: Vec<Effect>,
}

impl Difference {
    /// From a healthy, joined node that has `old`, or else from an empty machine.
    pub fn between(old: Option<&Plan>, new: &Plan) -> Self {
        let (before, after) = (old.map(Plan::layout).unwrap_or_default(), new.layout());
        let paths: BTreeSet<&NodePath> = before.keys().chain(after.keys()).collect();
        let change = |path: &NodePath| {
            let (was, is) = (old.zip(before.get(path)), after.get(path));
            let rewrites = was.zip(is).is_none_or(|((old, was), is)| !same_content((old, was), (new, is)));
            let (before, after) = (was.map(|(old, was)| old.view(path, was)), is.map(|is| new.view(path, is)));
            let differs = rewrites || before.as_ref().and_then(metadata) != after.as_ref().and_then(metadata);
            differs.then(|| Change { path: path.clone(), before, after, rewrites })
        };
        let mut changes: Vec<Change> = paths.into_iter().filter_map(change).collect();
        let server_change = old.and_then(|old| server_change(old, new));
        let nothing = Plan::new(new.timeout);
        let base = old.unwrap_or(&nothing);
        changes.extend(server_change.into_iter().chain(hosts_change(base, new)));
        changes.sort_by(|left, right| left.path.cmp(&right.path));

        let definitions = Definitions::new(new, old, &changes, &after, old.is_some());
        let mut causes = Causes::new();
        definitions.add_causes(&changes, &mut causes);
        let units = decide(&definitions, &causes, |name| match old.map(|old| old.units.get(name)) {
            None => UnitState::Stopped,
            Some(Some(unit)) if unit.wanted != Wanted::Running => UnitState::Stopped,
            Some(None) if new.units.get(name).is_some_and(|unit| !unit.wanted.is_off()) => UnitState::Stopped,
            Some(_) if definitions.get(name).is_some_and(|unit| unit.file.is_transient_oneshot()) => {
                UnitState::Finished
            }
            Some(_) => UnitState::Running,
        });
        let (runs, scripts) = (new.script_runs_since(base, &changes).into_iter(), new.scripts_by_unit());
        let (early, late): (Vec<_>, Vec<_>) =
            runs.partition(|run| scripts.get(&run.name).is_some_and(|script| script.stage.precedes_kubelet()));
        let units = [early, units, late].concat();
        let pods = new.static_pods().iter().filter_map(|pod| pod.restart_for(new, &changes)).collect();
        let mut downloads = downloads(&changes, &after);
        let images = new.images_since(base, &changes).into_iter().filter_map(|key| new.images.get(key));
        downloads.extend(images.filter_map(Image::download).cloned());
        Self { downloads, effects: new.effects_since(base, &changes), changes, units, pods, kernel: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.units.is_empty()
            && self.pods.is_empty()
            && self.kernel.is_empty()
            && self.effects.is_empty()
    }
}

fn downloads(changes: &[Change], layout: &Layout) -> BTreeSet<String> {
    let source = |change: &Change| match layout.get(&change.path)? {
        Entry::File(file) => file.content.download().map(str::to_owned),
        Entry::Link(_) | Entry::Directory => None,
    };
    changes.iter().filter(|change| change.rewrites).filter_map(source).collect()
}

fn metadata(view: &View) -> Option<(Mode, &str, &str)> {
    match view {
        View::File { mode, owner, group, .. } => Some((*mode, owner, group)),
        View::OwnedDirectory(Access { mode, owner, group }) => Some((*mode, owner, group)),
        View::Link(_) | View::Directory => None,
    }
}

fn same_content((old, was): (&Plan, &Entry), (new, is): (&Plan, &Entry)) -> bool {
    let (Entry::File(was), Entry::File(is)) = (was, is) else { return was == is };
    let is_same_download = |name: &str| {
        old.downloads.get(name).zip(new.downloads.get(name)).is_some_and(|(old, new)| old.gives_same_bytes(new))
    };
    match (&was.content, &is.content) {
        (Content::Text(text), Content::Secret(secret)) | (Content::Secret(secret), Content::Text(text)) => {
            text.as_bytes() == secret.expose()
        }
        (was, is) if was != is => false,
        (_, Content::BootstrapKubeconfig) => old.bootstrap() == new.bootstrap(),
        (_, Content::Issued { name, .. }) => old.leaf(name) == new.leaf(name),
        (_, Content::ClusterCa) => old.ca_body() == new.ca_body(),
        (_, is) => is.download().is_none_or(is_same_download),
    }
}

/// A joined kubelet has a kubeconfig of its own, which follows the API server's address.
fn server_change(old: &Plan, new: &Plan) -> Option<Change> {
    let view = |server: &str| {
        let body = Body::Summary(format!("the kubelet's kubeconfig for {server}"));
        Some(View::File { mode: Mode::PRIVATE, owner: "root".into(), group: "root".into(), body })
    };
    let (was, is) = (old.server()?, new.server()?);
    let path = new.join.as_ref()?.kubeconfig.clone();
    (was != is).then(|| Change { path, before: view(was), after: view(is), rewrites: true })
}

/// Only the block is shown, since the rest of the file is the machine's.
fn hosts_change(old: &Plan, new: &Plan) -> Option<Change> {
    let view = |plan: &Plan| {
        let body = Body::of_bytes(&plan.hosts_file(b"", &BTreeSet::new()));
        Some(View::File { mode: Mode::PUBLIC, owner: "root".into(), group: "root".into(), body })
    };
    let (before, after) = (view(old), view(new));
    (before != after).then(|| Change { path: NodePath::fixed(HOSTS_FILE), before, after, rewrites: true })
}
