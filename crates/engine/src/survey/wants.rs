//! What each path should be: as the plan says or, if the plan has dropped it, as it was before nodeup.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nodeup_host::{Accounts, Attributes, Found, Owner};
use nodeup_plan::{Body, Content, Entry, File, UNIT_SEARCH_PATH, Unit, UnitFile, UnitSource, Upkeep, View, Wanted};
use nodeup_types::{Mode, NodePath, Sha256Digest, UNIT_DIRECTORY};

use crate::context::Context;
use crate::membership::Membership;
use crate::sources::Knowledge;
use crate::state::{Original, State};
use crate::{Error, assets, contents, originals, tree};

#[derive(Clone)]
pub(crate) enum Data {
    Bytes(Vec<u8>),
    /// A file in the cache or among the originals.
    Stored(PathBuf, Sha256Digest),
    /// Only in a preview.
    Unknown,
}

impl Data {
    pub(crate) fn digest(&self) -> Option<Sha256Digest> {
        match self {
            Self::Bytes(bytes) => Some(Sha256Digest::of(bytes)),
            Self::Stored(_, digest) => Some(*digest),
            Self::Unknown => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct WantedFile {
    pub(crate) data: Data,
    pub(crate) mode: Mode,
    /// None where this process cannot set one.
    pub(crate) owner: Option<Owner>,
    pub(crate) is_secret: bool,
    /// Those of a file that is the OS's.
    pub(crate) attributes: Attributes,
}

pub(crate) enum Want {
    File(WantedFile),
    Link(String),
    /// With the mode and owner to keep it at, if the plan has any.
    Directory(Option<(Mode, Option<Owner>)>),
    Absent,
    Untouched,
}

impl Want {
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::File(WantedFile { is_secret: true, .. }))
    }
}

/// Whose the path is after this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Plan,
    /// The OS's again, or the kubelet's as before.
    Others,
}

/// Whether every user and group that the plan names must be there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owners {
    Known,
    /// Packages are still to be installed.
    MayCome,
}

pub(super) struct Wish {
    pub(super) want: Want,
    pub(super) view: Option<View>,
    pub(super) holder: Holder,
    pub(super) is_seed: bool,
    pub(super) group: Option<(NodePath, View)>,
}

impl Wish {
    pub(super) fn new(want: Want, view: Option<View>) -> Self {
        Self { want, view, holder: Holder::Plan, is_seed: false, group: None }
    }
}

struct Gatherer<'a> {
    context: &'a Context<'a>,
    state: &'a State,
    membership: &'a Membership,
    accounts: &'a Accounts,
    owners: Owners,
    wishes: BTreeMap<NodePath, Wish>,
}

pub(super) fn gather(
    context: &Context<'_>,
    state: &State,
    membership: &Membership,
    accounts: &Accounts,
    owners: Owners,
) -> Result<BTreeMap<NodePath, Wish>, Error> {
    let mut gatherer = Gatherer { context, state, membership, accounts, owners, wishes: BTreeMap::new() };
    for (path, entry) in context.plan.layout() {
        let view = context.plan.view(&path, &entry);
        match entry {
            Entry::Directory => gatherer.add_directory(path, view)?,
            Entry::Link(target) => {
                _ = gatherer.wishes.insert(path, Wish::new(Want::Link(target.to_string()), Some(view)))
            }
            Entry::File(file) => match file.content.download() {
                Some(name) if matches!(file.content, Content::Tree { .. }) => {
                    gatherer.add_tree(path, &file, name, view)?
                }
                Some(name) => gatherer.add_download(path, &file, name, view)?,
                None => gatherer.add_file(path, &file, view)?,
            },
        }
    }
    gatherer.add_kubeconfig();
    gatherer.add_links_of_os_units();
    gatherer.add_disabled_links();
    gatherer.add_dropped()?;
    Ok(gatherer.wishes)
}

impl Gatherer<'_> {
    fn owner(&self, path: &NodePath, user: &str, group: &str) -> Result<Option<Owner>, Error> {
        if !Accounts::can_set_owners() {
            if user != "root" || group != "root" {
                self.context.report.warn(format!("only root can set the owner of {path}"));
            }
            return Ok(None);
        }
        match self.accounts.owner(user, group, path) {
            Err(_) if self.owners == Owners::MayCome => Ok(None),
            owner => Ok(Some(owner?)),
        }
    }

    fn wanted(&self, path: &NodePath, file: &File, data: Data) -> Result<Want, Error> {
        let owner = self.owner(path, &file.owner, &file.group)?;
        let is_secret = file.content.is_secret() || contents::is_secret(self.context, self.state, path);
        Ok(Want::File(WantedFile { data, mode: file.mode, owner, is_secret, attributes: Attributes::new() }))
    }

    /// A file of a download. Where it is in place, no copy has to be read.
    fn stored(&self, path: &NodePath, digest: Sha256Digest) -> Data {
        let (root, blob) = (self.context.root, self.context.cache.blob(digest));
        let needs_no_copy = self.context.has_verified(digest) || root.digest(path) == Some(digest);
        Data::Stored(if needs_no_copy { blob } else { originals::find(root, digest).unwrap_or(blob) }, digest)
    }

    fn add_directory(&mut self, path: NodePath, view: View) -> Result<(), Error> {
        let had_access = self.state.generation.as_ref().is_some_and(|plan| plan.directory_access.contains_key(&path));
        let access = match &view {
            View::OwnedDirectory(access) => Some((access.mode, self.owner(&path, &access.owner, &access.group)?)),
            _ if had_access => Some((Mode::EXECUTABLE, self.owner(&path, "root", "root")?)),
            _ => None,
        };
        self.wishes.insert(path, Wish::new(Want::Directory(access), Some(view)));
        Ok(())
    }

    fn add_file(&mut self, path: NodePath, file: &File, mut view: View) -> Result<(), Error> {
        let membership = self.membership;
        let bytes = match &file.content {
            _ if self.context.contents.contains_key(&path) => self.context.contents[&path].clone(),
            Content::Text(text) => Knowledge::Known(text.clone().into_bytes()),
            Content::Binary(bytes) => Knowledge::Known(bytes.0.clone()),
            Content::Secret(secret) => Knowledge::Known(secret.expose().to_vec()),
            Content::ClusterCa => membership.ca.clone().and_then(|ca| Ok(Knowledge::Known(ca.pem().to_vec())))?,
            Content::BootstrapKubeconfig => {
                membership.bootstrap.clone().and_then(|text| Ok(Knowledge::Known(text.into_bytes())))?
            }
            Content::AwaitingDns { text, domain } => {
                Knowledge::Known(Content::complete_dns(text, *domain, membership.dns.known()).into_bytes())
            }
            Content::Issued { .. } | Content::Stored(_) => membership.issued(&path),
            Content::Download { .. } | Content::EveryMember { .. } | Content::Tree { .. } => Knowledge::Pending,
            Content::Sourced { .. } | Content::ProxyEnvironment { .. } | Content::Template(_) => Knowledge::Withheld,
        };
        let is_secret = file.content.is_secret() || contents::is_secret(self.context, self.state, &path);
        let is_private = (is_secret && file.follows_source) || self.context.given_secrets.contains(&path);
        let file = &file.clone().mode(if is_private { Mode::PRIVATE } else { file.mode });
        if let View::File { body, mode, .. } = &mut view {
            *mode = file.mode;
            match (&file.content, bytes.known()) {
                (Content::Sourced { .. } | Content::Text(_), _) if is_secret => *body = Body::Secret,
                (_, Some(bytes)) if !is_secret && *body != Body::Secret => {
                    *body = Body::of_file(bytes, file.shows_whole)
                }
                _ => {}
            }
        }
        let want = match bytes {
            Knowledge::Known(bytes) => self.wanted(&path, file, Data::Bytes(bytes))?,
            Knowledge::Pending => self.wanted(&path, file, Data::Unknown)?,
            Knowledge::Withheld => Want::Untouched,
        };
        self.wishes.insert(path, Wish { is_seed: file.upkeep == Upkeep::Seed, ..Wish::new(want, Some(view)) });
        Ok(())
    }

    fn add_download(&mut self, pattern: NodePath, file: &File, name: &str, view: View) -> Result<(), Error> {
        let is_group = matches!(file.content, Content::EveryMember { .. });
        let group = is_group.then(|| (pattern.clone(), view.clone()));
        let files: Vec<(NodePath, Data)> = match assets::known(self.context, self.state, name) {
            Some(asset) => {
                let stored = |(path, digest): (NodePath, _)| (path.clone(), self.stored(&path, digest));
                assets::expand(&pattern, file, &asset)?.into_iter().map(stored).collect()
            }
            None => {
                let seeded = self.state.files.iter().filter(|(_, record)| is_group && record.seeded.is_some());
                let members = seeded.map(|(path, _)| path).filter(|path| path.parent() == pattern.parent());
                members.chain([&pattern]).map(|path| (path.clone(), Data::Unknown)).collect()
            }
        };
        for (path, data) in files {
            // A file of the config's own wins over an archive's member.
            if path == pattern || !self.context.plan.files.contains_key(&path) {
                let wish = Wish::new(self.wanted(&path, file, data)?, Some(view.clone()));
                self.wishes.insert(path, Wish { is_seed: file.upkeep == Upkeep::Seed, group: group.clone(), ..wish });
            }
        }
        Ok(())
    }

    /// Whatever else the plan has at a path wins over a member.
    fn add_tree(&mut self, pattern: NodePath, file: &File, name: &str, view: View) -> Result<(), Error> {
        let directory = pattern.parent().unwrap_or(pattern.clone());
        let mut wants = Vec::new();
        match assets::known(self.context, self.state, name) {
            Some(asset) => {
                for (path, digest) in assets::expand(&pattern, file, &asset)? {
                    let member = file.clone().mode(tree::mode(&asset, &directory, &path, file.mode));
                    wants.push((self.wanted(&path, &member, self.stored(&path, digest))?, path));
                }
                let root = self.context.root;
                for (name, own) in &asset.directories {
                    // One that was there before keeps its mode.
                    let path = directory.join(name);
                    if !root.is_directory(&path) || self.state.directories.contains(&path) {
                        let owner = self.owner(&path, &file.owner, &file.group)?;
                        wants.push((Want::Directory(Some((tree::directory_mode(*own, file.mode), owner))), path));
                    }
                }
                wants.extend(asset.links.into_iter().map(|(link, target)| (Want::Link(target), directory.join(link))));
            }
            None => wants.push((self.wanted(&pattern, file, Data::Unknown)?, pattern.clone())),
        }
        for (want, path) in wants {
            let group = Some((pattern.clone(), view.clone()));
            self.wishes.entry(path).or_insert(Wish { group, ..Wish::new(want, Some(view.clone())) });
        }
        Ok(())
    }

    /// The archive of the plan that has taken the place of the one that this path came from.
    fn successor(&self, path: &NodePath) -> Option<NodePath> {
        let Content::Tree { name } = &self.state.generation.as_ref()?.file_or_tree_at(path)?.content else {
            return None;
        };
        let pattern = name.parse::<NodePath>().ok()?.join("*");
        self.context.plan.files.contains_key(&pattern).then_some(pattern)
    }

    fn add_kubeconfig(&mut self) {
        let Some((join, text)) = self.context.plan.join.as_ref().zip(self.membership.repointed.clone()) else { return };
        let (data, attributes) = (Data::Bytes(text.into_bytes()), Attributes::new());
        let file = WantedFile { data, mode: Mode::PRIVATE, owner: None, is_secret: true, attributes };
        let view = View::File { mode: file.mode, owner: "root".into(), group: "root".into(), body: Body::Secret };
        self.wishes.insert(
            join.kubeconfig.clone(),
            Wish { holder: Holder::Others, ..Wish::new(Want::File(file), Some(view)) },
        );
    }

    /// A package brings its unit, and may or may not enable it.
    fn add_links_of_os_units(&mut self) {
        let root = self.context.root;
        let is_unplaced = |unit: &Unit| unit.wanted == Wanted::Running && unit.source == UnitSource::Os(None);
        for (name, _) in self.context.plan.units.iter().filter(|(_, unit)| is_unplaced(unit)) {
            let places = UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join(name.as_str()));
            let Some((target, text)) = places.iter().find_map(|path| Some((path, root.text(path)?))) else { continue };
            for wanting in UnitFile::parse(&text).units("Install", &["WantedBy"]) {
                let link = NodePath::fixed(UNIT_DIRECTORY).join(format!("{wanting}.wants/{name}"));
                if !root.exists(&link) || self.state.files.contains_key(&link) {
                    let wish = Wish::new(Want::Link(target.to_string()), Some(View::Link(target.to_string())));
                    self.wishes.insert(link, wish);
                }
            }
        }
    }

    /// What `systemctl disable` removes: each link to the unit in, or one level beneath, the unit directory.
    fn add_disabled_links(&mut self) {
        let (root, plan) = (self.context.root, self.context.plan);
        let is_off = |name: &str| {
            name.parse().ok().and_then(|name| plan.units.get(&name)).is_some_and(|unit| unit.wanted.is_off())
        };
        if !plan.units.values().any(|unit| unit.wanted.is_off()) {
            return;
        }
        // A link under the unit's own name is the unit itself, or its mask.
        let enables = |path: &NodePath, target: &str| {
            let is_at_top = path.beneath(UNIT_DIRECTORY) == Some(path.name());
            if is_off(path.name()) { !is_at_top } else { is_off(target.rsplit('/').next().unwrap_or_default()) }
        };
        let top = root.list(&NodePath::fixed(UNIT_DIRECTORY));
        let on_disk = top.iter().flat_map(|entry| root.list(entry)).chain(top.iter().cloned());
        let on_disk = on_disk
            .filter(|path| matches!(root.inspect(path), Ok(Some(Found::Link(target))) if enables(path, &target)));
        let removed_earlier = self.state.files.iter().filter(|(path, record)| {
            path.beneath(UNIT_DIRECTORY).is_some()
                && matches!(&record.original, Some(Original::Link(target)) if enables(path, target))
        });
        // Our own links go as anything else does that the plan has dropped.
        let on_disk = on_disk.filter(|path| self.state.files.get(path).is_none_or(|record| record.original.is_some()));
        for path in on_disk.chain(removed_earlier.map(|(path, _)| path.clone())) {
            self.wishes.entry(path).or_insert(Wish::new(Want::Absent, None));
        }
    }

    fn add_dropped(&mut self) -> Result<(), Error> {
        let groups: BTreeMap<_, _> = self.wishes.values().filter_map(|wish| wish.group.clone()).collect();
        for (path, record) in &self.state.files {
            if self.wishes.contains_key(path) {
                continue;
            }
            let wish = match record.original.as_ref().filter(|_| !record.is_adopted || self.state.history.is_reset) {
                None if record
                    .written
                    .is_some_and(|ours| self.context.root.digest(path).is_some_and(|it| it != ours)) =>
                {
                    self.context.report.warn(format!("{path} stays, since it no longer holds what nodeup wrote"));
                    Wish::new(Want::Untouched, None)
                }
                None => Wish::new(Want::Absent, None),
                Some(Original::Link(target)) => Wish::new(Want::Link(target.clone()), Some(View::Link(target.clone()))),
                Some(Original::File { sha256, mode, user, group, attributes }) => {
                    self.original(path, *sha256, *mode, Owner { user: *user, group: *group }, attributes.clone())?
                }
            };
            let seeding = groups.iter().find(|(group, _)| record.seeded.is_some() && group.parent() == path.parent());
            let group = seeding.or_else(|| groups.get_key_value(&self.successor(path)?));
            let group = group.map(|(pattern, view)| (pattern.clone(), view.clone()));
            self.wishes.insert(path.clone(), Wish { holder: Holder::Others, group, ..wish });
        }
        Ok(())
    }

    fn original(
        &self,
        path: &NodePath,
        sha256: Sha256Digest,
        mode: Mode,
        owner: Owner,
        attributes: Attributes,
    ) -> Result<Wish, Error> {
        let (root, copy) = (self.context.root, originals::path(sha256));
        if root.digest(&copy) != Some(sha256) {
            self.context.report.warn(format!("the saved copy of {path} is gone, so the file stays as it is"));
            return Ok(Wish::new(Want::Untouched, None));
        }
        let is_secret = mode.hides() || root.is_hidden(path) == Some(true);
        let body = if is_secret { Body::Secret } else { Body::of_bytes(&root.read(&copy)?.unwrap_or_default()) };
        let (user, group) = self.accounts.names(owner);
        let data = Data::Stored(root.locate(&copy)?, sha256);
        let file =
            WantedFile { data, mode, owner: Some(owner).filter(|_| Accounts::can_set_owners()), is_secret, attributes };
        Ok(Wish::new(Want::File(file), Some(View::File { mode, owner: user, group, body })))
    }
}
