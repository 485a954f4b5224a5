//! What each path should be: as the plan says or, if the plan has dropped it, as it was before nodeup.

use std::collections::BTreeMap;

use nodeup_host::{Attributes, Found, Owner};
use nodeup_plan::{Body, Content, Entry, File, Lookup, Plan, Upkeep, View, given_certificate};
use nodeup_types::{Mode, NodePath, UNIT_DIRECTORY};

use super::repair::repair;
use crate::Resolved;
use crate::file_changes::{Data, Desired, DesiredFile};
use crate::observed::{Disk, SPEGEL_BACKUP};
use crate::state::{FileRecord, Original, State};

/// What one path should be, and how that is shown.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) desired: Desired,
    pub(super) view: Option<View>,
    pub(super) is_managed: bool,
    /// Others may replace it, and it is then left to them.
    pub(super) is_seed: bool,
    /// The plan's `DIRECTORY/*` that it is a member of, and how that is shown.
    pub(super) archive: Option<(NodePath, View)>,
}

impl Target {
    pub(super) fn new(desired: Desired, view: Option<View>) -> Self {
        Self { desired, view, is_managed: true, is_seed: false, archive: None }
    }

    fn link(target: &str) -> Self {
        Self::new(Desired::Link(target.into()), Some(View::Link(target.into())))
    }
}

pub(super) struct Targets<'a> {
    pub(super) plan: &'a Plan,
    resolved: &'a Resolved,
    pub(super) disk: &'a Disk,
    pub(super) state: &'a State,
    pub(super) by_path: BTreeMap<NodePath, Target>,
    pub(super) unknown_owner: Option<String>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Targets<'a> {
    pub(super) fn of(plan: &'a Plan, resolved: &'a Resolved, disk: &'a Disk, state: &'a State) -> Self {
        let (by_path, unknown_owner, warnings) = Default::default();
        let mut targets = Self { plan, resolved, disk, state, by_path, unknown_owner, warnings };
        for (path, entry) in plan.layout() {
            let view = || plan.view(&path, &entry);
            match &entry {
                Entry::Directory => targets.add_directory(path.clone(), view()),
                Entry::Link(target) => _ = targets.by_path.insert(path, Target::link(target.as_str())),
                Entry::File(file) if file.content.download().is_some() => targets.add_download(&path, file, &view()),
                Entry::File(file) => targets.add_file(path.clone(), file, view),
            }
        }
        targets.add_kubelets_credentials();
        targets.add_links_of_os_units();
        targets.add_disabled_links();
        targets.add_dropped();
        targets
    }

    fn owner(&mut self, path: &NodePath, user: &str, group: &str) -> Option<Owner> {
        if !self.disk.can_set_owners {
            if user != "root" || group != "root" {
                self.warnings.push(format!("only root can set the owner of {path}"));
            }
            return None;
        }
        let owner = self.disk.owners.get(&(user.into(), group.into()))?.clone();
        owner.map_err(|cause| _ = self.unknown_owner.get_or_insert(cause)).ok()
    }

    fn file(&mut self, path: &NodePath, file: &File, data: Data, mode: Mode) -> Desired {
        let (owner, is_secret) = (self.owner(path, &file.owner, &file.group), self.is_secret(path, file));
        Desired::File(DesiredFile { data, mode, owner, is_secret, attributes: Attributes::new() })
    }

    fn is_secret(&self, path: &NodePath, file: &File) -> bool {
        file.content.is_secret()
            || self.resolved.secret_copies.contains(path)
            || self.resolved.given_secrets.contains(path)
    }

    fn add_directory(&mut self, path: NodePath, view: View) {
        let had_access = self.state.plan.as_ref().is_some_and(|plan| plan.directory_access.contains_key(&path));
        let access = match &view {
            View::OwnedDirectory(access) => Some((access.mode, self.owner(&path, &access.owner, &access.group))),
            _ if had_access => Some((Mode::EXECUTABLE, self.owner(&path, "root", "root"))),
            _ => None,
        };
        self.by_path.insert(path, Target::new(Desired::Directory(access), Some(view)));
    }

    fn add_file(&mut self, path: NodePath, file: &File, view: impl FnOnce() -> View) {
        let bytes = self.resolved.contents.get(&path).cloned().unwrap_or_else(|| match &file.content {
            Content::Text(text) => Lookup::Known(text.clone().into_bytes()),
            Content::Binary(bytes) => Lookup::Known(bytes.0.clone()),
            Content::Secret(secret) => Lookup::Known(secret.expose().to_vec()),
            Content::AwaitingDns { text, domain } => {
                Lookup::Known(Content::complete_dns(text, *domain, self.resolved.dns.as_ref()).into_bytes())
            }
            // The run has not resolved these yet.
            Content::ClusterCa
            | Content::BootstrapKubeconfig
            | Content::Issued { .. }
            | Content::Stored(_)
            | Content::Sourced { .. }
            | Content::ProxyEnvironment { .. }
            | Content::Template(_)
            | Content::Download { .. }
            | Content::EveryMember { .. }
            | Content::Tree { .. } => Lookup::Skipped,
        });
        let is_secret = self.is_secret(&path, file);
        let is_private = (is_secret && file.follows_source) || self.resolved.given_secrets.contains(&path);
        let mode = if is_private { Mode::PRIVATE } else { file.mode };
        let desired = match bytes {
            Lookup::Known(bytes) => self.file(&path, file, Data::Bytes(bytes), mode),
            Lookup::Pending => self.file(&path, file, Data::Unknown, mode),
            Lookup::Skipped => Desired::Untouched,
        };
        // A view takes a search for credentials, so a file gets one only if it, or Spegel's copy of it, may change.
        let is_shown =
            repair(&desired, self.disk.at(&path)).is_some() || self.disk.exists(&NodePath::fixed(SPEGEL_BACKUP));
        let mut view = is_shown.then(view);
        if let Some(View::File { body, mode: shown_mode, .. }) = &mut view {
            *shown_mode = mode;
            match (&file.content, &desired) {
                (Content::Sourced { .. } | Content::Text(_), _) if is_secret => *body = Body::Secret,
                (_, Desired::File(DesiredFile { data: Data::Bytes(bytes), .. }))
                    if !is_secret && *body != Body::Secret =>
                {
                    *body = Body::of_file(bytes, file.shows_whole);
                }
                _ => {}
            }
        }
        self.by_path.insert(path, Target { is_seed: file.upkeep == Upkeep::Seed, ..Target::new(desired, view) });
    }

    /// `pattern` is the file's own path, or `DIRECTORY/*` for the members of an archive.
    fn add_download(&mut self, pattern: &NodePath, file: &File, view: &View) {
        let (is_tree, is_archive) = match file.content {
            Content::Tree { .. } => (true, true),
            Content::EveryMember { .. } => (false, true),
            _ => (false, false),
        };
        let (state, mut members) = (self.state, Vec::new());
        if let Some(unpacked) = self.resolved.unpacked.get(pattern) {
            for (path, digest, mode) in &unpacked.files {
                members.push((path.clone(), self.file(path, file, Data::Stored(*digest), *mode)));
            }
            for (path, mode) in &unpacked.directories {
                // One that was there before keeps its mode.
                if !self.disk.at(path).is_directory || state.directories.contains(path) {
                    let owner = self.owner(path, &file.owner, &file.group);
                    members.push((path.clone(), Desired::Directory(Some((*mode, owner)))));
                }
            }
            members.extend(unpacked.links.iter().map(|(path, target)| (path.clone(), Desired::Link(target.clone()))));
        } else {
            // Until the archive is fetched, the members that were seeded from its last version stand for it.
            let seeded = state.files.iter().filter(|(_, record)| is_archive && !is_tree && record.seeded.is_some());
            let seeded = seeded.map(|(path, _)| path).filter(|path| path.parent() == pattern.parent());
            for path in seeded.chain([pattern]) {
                members.push((path.clone(), self.file(path, file, Data::Unknown, file.mode)));
            }
        }
        for (path, desired) in members {
            // Whatever else the plan has at a path wins over a member.
            let is_taken = match is_tree {
                true => self.by_path.contains_key(&path),
                false => path != *pattern && self.plan.files.contains_key(&path),
            };
            if !is_taken {
                let archive = is_archive.then(|| (pattern.clone(), view.clone()));
                let is_seed = !is_tree && file.upkeep == Upkeep::Seed;
                self.by_path.insert(path, Target { is_seed, archive, ..Target::new(desired, Some(view.clone())) });
            }
        }
    }

    /// The kubelet may write these too, so they are no files of nodeup's, and are never put back.
    fn add_kubelets_credentials(&mut self) {
        let Some(join) = &self.plan.join else { return };
        let mut add = |path, target| _ = self.by_path.insert(path, Target { is_managed: false, ..target });
        let secret = |bytes: &[u8]| {
            let (data, attributes) = (Data::Bytes(bytes.to_vec()), Attributes::new());
            let file = DesiredFile { data, mode: Mode::PRIVATE, owner: None, is_secret: true, attributes };
            let view = View::File { mode: file.mode, owner: "root".into(), group: "root".into(), body: Body::Secret };
            Target::new(Desired::File(file), Some(view))
        };
        if let Some(text) = &self.resolved.kubeconfig {
            add(join.kubeconfig.clone(), secret(text.as_bytes()));
        }
        if let Some(pem) = &self.resolved.certificate {
            let link = self.plan.kubelet_certificate();
            let file = given_certificate(&link);
            add(link, Target::link(file.as_str()));
            add(file, secret(pem.expose()));
        }
    }

    /// A package brings its unit, and may or may not enable it.
    fn add_links_of_os_units(&mut self) {
        for (link, unit) in &self.disk.os_unit_links {
            if !self.disk.exists(link) || self.state.files.contains_key(link) {
                self.by_path.insert(link.clone(), Target::link(unit.as_str()));
            }
        }
    }

    /// Removes what `systemctl disable` would: each link to the unit in the unit directory, or one level beneath it.
    fn add_disabled_links(&mut self) {
        let (plan, state, directory) = (self.plan, self.state, NodePath::fixed(UNIT_DIRECTORY));
        let is_off = |name: &str| {
            name.parse().ok().and_then(|name| plan.units.get(&name)).is_some_and(|unit| unit.wanted.is_off())
        };
        // A link under the unit's own name is the unit itself, or its mask.
        let enables = |path: &NodePath, target: &str| match path.beneath(UNIT_DIRECTORY) {
            Some(relative) if is_off(path.name()) => relative != path.name(),
            Some(_) => is_off(target.rsplit('/').next().unwrap_or_default()),
            None => false,
        };
        let on_disk = self.disk.beneath(&directory).filter(|(path, info)| {
            // nodeup's own links go as anything else does that the plan has dropped.
            let is_anothers = state.files.get(*path).is_none_or(|record| record.original.is_some());
            is_anothers && matches!(&info.found, Some(Found::Link(target)) if enables(path, target))
        });
        let removed_earlier = state
            .files
            .iter()
            .filter(|(path, record)| matches!(&record.original, Some(Original::Link(target)) if enables(path, target)));
        for path in on_disk.map(|(path, _)| path).chain(removed_earlier.map(|(path, _)| path)) {
            self.by_path.entry(path.clone()).or_insert(Target::new(Desired::Absent, None));
        }
    }

    fn add_dropped(&mut self) {
        let archives: BTreeMap<_, _> = self.by_path.values().filter_map(|target| target.archive.clone()).collect();
        let state = self.state;
        for (path, record) in &state.files {
            if self.by_path.contains_key(path) {
                continue;
            }
            let seeding = archives.iter().find(|(it, _)| record.seeded.is_some() && it.parent() == path.parent());
            let archive = seeding.or_else(|| archives.get_key_value(&self.replacing_archive(path)?));
            let archive = archive.map(|(pattern, view)| (pattern.clone(), view.clone()));
            let target = Target { is_managed: false, archive, ..self.as_before_nodeup(path, record) };
            self.by_path.insert(path.clone(), target);
        }
    }

    /// The archive of the plan that has taken the place of the one that this path came from.
    fn replacing_archive(&self, path: &NodePath) -> Option<NodePath> {
        let Content::Tree { name } = &self.state.plan.as_ref()?.file_or_tree_at(path)?.content else { return None };
        Some(name.parse::<NodePath>().ok()?.join("*"))
    }

    fn as_before_nodeup(&mut self, path: &NodePath, record: &FileRecord) -> Target {
        let (disk, is_reset) = (self.disk, self.state.history.phase.is_reset());
        let is_edited = record.written.zip(disk.at(path).digest).is_some_and(|(ours, now)| ours != now);
        let original = if record.is_adopted && !is_reset { &None } else { &record.original };
        let warning = match original {
            None if is_edited => format!("{path} stays, since it no longer holds what nodeup wrote"),
            None => return Target::new(Desired::Absent, None),
            Some(Original::Link(target)) => return Target::link(target),
            Some(Original::File { sha256, mode, user, group, attributes }) => match disk.copies.get(sha256) {
                None => format!("the saved copy of {path} is gone, so the file stays as it is"),
                Some(bytes) => {
                    let (mode, owner) = (*mode, Owner { user: *user, group: *group });
                    let is_secret = mode.hides_from_others() || disk.at(path).is_hidden;
                    let body = if is_secret { Body::Secret } else { Body::of_bytes(bytes) };
                    let ((user, group), attributes) = (disk.names(owner), attributes.clone());
                    let owner = disk.can_set_owners.then_some(owner);
                    let file = DesiredFile { data: Data::Stored(*sha256), mode, owner, is_secret, attributes };
                    return Target::new(Desired::File(file), Some(View::File { mode, owner: user, group, body }));
                }
            },
        };
        self.warnings.push(warning);
        Target::new(Desired::Untouched, None)
    }
}
