//! Reads every path that a decision about files may ask for.

use std::collections::BTreeSet;

use nodeup_host::{Accounts, Found, Owner, Root, mounts};
use nodeup_plan::{
    ContainerdConfig, Content, Entry, HOSTS_DIRECTORY, HOSTS_FILE, Layout, UNIT_SEARCH_PATH, Unit, UnitFile,
    UnitSource, Wanted, given_certificate,
};
use nodeup_types::{NodePath, UNIT_DIRECTORY};
use serde_json::Value;

use crate::observed::{Disk, FSTAB, PathInfo, SPEGEL_BACKUP};
use crate::state::{Original, State, original_path};
use crate::{Context, Error, PlannedDisk};

/// A larger file is not read for a diff.
const LARGEST_SHOWN: u64 = 8 << 20;

pub(crate) fn disk(context: &Context<'_>) -> Result<Disk, Error> {
    let (root, layout) = (context.root, context.plan.layout());
    let mount_points = mounts::table(root).into_iter().map(|mounted| mounted.path).collect();
    let disk = Disk { mount_points, can_set_owners: Accounts::can_set_owners(), ..Disk::default() };
    let mut reader = Reader { context, root, state: &context.state, disk };
    reader.add_downloads();
    for (path, entry) in &layout {
        reader.add(path, *entry != Entry::Directory);
    }
    reader.add_dropped(&layout)?;
    reader.add_unit_links();
    reader.add_shared_files()?;
    reader.add_spegel();
    if let Some(join) = context.plan.join.as_ref().filter(|_| context.resolved.kubeconfig.is_some()) {
        reader.add(&join.kubeconfig, true);
    }
    if context.resolved.certificate.is_some() {
        let link = context.plan.kubelet_certificate();
        [given_certificate(&link), link].iter().for_each(|path| reader.add(path, true));
    }
    let ancestors: BTreeSet<NodePath> = reader.disk.paths.keys().flat_map(NodePath::ancestors).collect();
    ancestors.iter().for_each(|path| reader.add(path, false));
    reader.forget_what_leaving_links_lead_to(&layout);
    for path in context.plan.checkpoints.keys() {
        let saved = root.text(path).and_then(|text| serde_json::from_str::<Value>(&text).ok()).unwrap_or_default();
        reader.disk.checkpoints.extend(saved["policyName"].as_str().map(|policy| (path.clone(), policy.to_owned())));
    }
    reader.add_containerd_imports();
    reader.add_accounts(&layout)?;
    Ok(reader.disk)
}

struct Reader<'a> {
    context: &'a Context<'a>,
    root: &'a Root,
    state: &'a State,
    disk: Disk,
}

impl Reader<'_> {
    /// A path that `may_be_replaced` is read for its diff. If it is a directory of nodeup's, it is listed too.
    fn add(&mut self, path: &NodePath, may_be_replaced: bool) {
        if self.disk.paths.contains_key(path) {
            return;
        }
        let (root, mut info) = (self.root, self.inspect(path));
        match &info.found {
            Some(Found::File { size, .. }) if may_be_replaced && *size <= LARGEST_SHOWN => {
                info.bytes = root.read(path).ok().flatten();
            }
            Some(Found::Directory) if may_be_replaced && self.state.directories.contains(path) => {
                root.list(path).iter().for_each(|entry| self.add(entry, true));
            }
            _ => {}
        }
        self.disk.paths.insert(path.clone(), info);
    }

    fn inspect(&self, path: &NodePath) -> PathInfo {
        let (root, record) = (self.root, self.state.files.get(path));
        let mut info = match root.inspect(path) {
            Ok(None) => return PathInfo::default(),
            Ok(Some(found @ Found::File { digest, mode, owner, .. })) => {
                let (found, access, digest) = (Some(found), Some((mode, owner)), Some(digest));
                PathInfo { found, access, digest, ..PathInfo::default() }
            }
            other => PathInfo {
                error: other.as_ref().err().map(ToString::to_string),
                found: other.ok().flatten(),
                access: root.access(path),
                is_directory: root.is_directory(path),
                digest: root.digest(path),
                ..PathInfo::default()
            },
        };
        if info.digest.is_some() && record.is_none_or(|record| record.original.is_some()) {
            info.is_hidden =
                root.is_hidden(path).unwrap_or(info.access.is_some_and(|(mode, _)| mode.hides_from_others()));
        }
        if let Some(Original::File { attributes, .. }) = record.and_then(|record| record.original.as_ref())
            && !attributes.is_empty()
        {
            info.attributes = root.attributes(path).unwrap_or(attributes.clone());
        }
        info
    }

    /// A diff shows no member of an archive, and no download that is in place, so those are not read.
    fn add_downloads(&mut self) {
        let context = self.context;
        for (pattern, unpacked) in &context.resolved.unpacked {
            for (path, digest, _) in &unpacked.files {
                if path != pattern && context.plan.files.contains_key(path) {
                    continue;
                }
                let info = self.inspect(path);
                if (path != pattern && !info.is_directory) || info.digest == Some(*digest) {
                    self.disk.paths.insert(path.clone(), info);
                } else {
                    self.add(path, true);
                }
            }
            unpacked.links.iter().for_each(|(path, _)| self.add(path, true));
            unpacked.directories.iter().for_each(|(path, _)| self.add(path, false));
        }
    }

    fn add_dropped(&mut self, layout: &Layout) -> Result<(), Error> {
        let (root, state) = (self.root, self.state);
        let members: BTreeSet<&NodePath> = self.context.resolved.downloaded_files().map(|(path, ..)| path).collect();
        for (path, record) in
            state.files.iter().filter(|(path, _)| !layout.contains_key(*path) && !members.contains(path))
        {
            self.add(path, true);
            if let Some(Original::File { sha256, .. }) = record.original
                && root.digest(&original_path(sha256)) == Some(sha256)
            {
                self.disk.copies.insert(sha256, root.read(&original_path(sha256))?.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// An archive's next version may have a directory where this one has a link. What the link leads to is not in that.
    fn forget_what_leaving_links_lead_to(&mut self, layout: &Layout) {
        let (plan, resolved, state) = (self.context.plan, &self.context.resolved, self.state);
        let links = resolved.downloaded_links();
        let files: BTreeSet<&NodePath> = resolved.downloaded_files().map(|(path, ..)| path).collect();
        let is_leaving = |path: &NodePath| {
            let download = plan.file_or_tree_at(path).and_then(|file| file.content.download());
            let is_unknown = download.is_some_and(|name| resolved.missing_downloads.contains(name));
            !is_unknown && !links.contains(path) && !matches!(layout.get(path), Some(Entry::Link(_)))
        };
        let is_dropped = |path: &NodePath| {
            state.files.contains_key(path)
                && !layout.contains_key(path)
                && !files.contains(path)
                && !links.contains(path)
        };
        let mut leaving = BTreeSet::new();
        for (path, info) in &mut self.disk.paths {
            if !leaving.is_empty() && !is_dropped(path) && path.ancestors().any(|above| leaving.contains(&above)) {
                *info = PathInfo::default();
            } else if matches!(info.found, Some(Found::Link(_))) && state.may_delete(path, None) && is_leaving(path) {
                info.is_directory = false;
                leaving.insert(path);
            }
        }
    }

    /// The links that enable the OS's units: those that the plan runs, and those that it turns off.
    fn add_unit_links(&mut self) {
        let (root, plan, directory) = (self.root, self.context.plan, NodePath::fixed(UNIT_DIRECTORY));
        let is_unplaced = |unit: &Unit| {
            unit.wanted == Wanted::Running && !unit.waits_for_agent && unit.source == UnitSource::Os(None)
        };
        for (name, _) in plan.units.iter().filter(|(_, unit)| is_unplaced(unit)) {
            let places = UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join(name.as_str()));
            let Some((file, text)) = places.iter().find_map(|path| Some((path, root.text(path)?))) else { continue };
            for wanting in UnitFile::parse(&text).units("Install", &["WantedBy"]) {
                let link = directory.join(format!("{wanting}.wants/{name}"));
                self.add(&link, true);
                self.disk.os_unit_links.insert(link, file.clone());
            }
        }
        if plan.units.values().any(|unit| unit.wanted.is_off()) {
            let top = root.list(&directory);
            for path in top.iter().flat_map(|entry| root.list(entry)).chain(top.iter().cloned()) {
                if let Ok(found @ Some(Found::Link(_))) = root.inspect(&path) {
                    self.disk.paths.entry(path).or_insert(PathInfo { found, ..PathInfo::default() });
                }
            }
        }
    }

    fn add_shared_files(&mut self) -> Result<(), Error> {
        let (root, plan, effects) = (self.root, self.context.plan, &self.state.effects);
        let edits_hosts = !plan.hosts.is_empty() || !effects.hosts.is_empty();
        let edits_fstab = plan.disables_swap || effects.has_disabled_swap;
        for (named, _) in [(HOSTS_FILE, edits_hosts), (FSTAB, edits_fstab)].into_iter().filter(|(_, edits)| *edits) {
            let named = NodePath::fixed(named);
            let real = root.follow(&named);
            for path in real.iter().chain([&named]) {
                let mut info = self.inspect(path);
                if info.access.is_some() {
                    info.bytes = root.read(path)?;
                    info.attributes = root.attributes(path)?;
                }
                self.disk.paths.insert(path.clone(), info);
                for (_, digest) in self.context.resolved.downloaded_files().filter(|(download, _)| *download == path) {
                    let copy = std::fs::read(self.context.stored_file(digest));
                    self.disk.copies.extend(copy.map(|bytes| (digest, bytes)));
                }
            }
            self.disk.real_paths.extend(real.map(|real| (named, real)));
        }
        Ok(())
    }

    fn add_spegel(&mut self) {
        let (root, backup) = (self.root, NodePath::fixed(SPEGEL_BACKUP));
        if !root.is_directory(&backup) {
            return;
        }
        let names = self.disk.paths.keys().filter_map(|path| path.beneath(HOSTS_DIRECTORY));
        let copies: Vec<NodePath> = names.map(|name| backup.join(name)).collect();
        let earlier = root.list(&backup).into_iter().map(|registry| registry.join("hosts.toml"));
        earlier.chain(copies).for_each(|copy| self.add(&copy, true));
        self.add(&backup, false);
    }

    fn add_containerd_imports(&mut self) {
        let plan = self.context.plan;
        let config = ContainerdConfig::read(&PlannedDisk::new(self.context), Vec::new());
        let is_in_config =
            |path: &NodePath| plan.files.get(path).is_some_and(|it| matches!(it.content, Content::Text(_)));
        let others = config.imports().filter(|(path, _)| !is_in_config(path));
        self.disk.containerd_imports = others.map(|(path, document)| (path.clone(), document.to_string())).collect();
    }

    fn add_accounts(&mut self, layout: &Layout) -> Result<(), Error> {
        let (plan, disk, mut accounts) = (self.context.plan, &mut self.disk, Accounts::read(self.root));
        for (name, account) in &plan.accounts {
            if accounts.needs_creating(name, account)? {
                accounts.assume_created(name, account);
                disk.missing_accounts.insert(name.clone());
            }
        }
        for (path, entry) in layout.iter().filter(|_| disk.can_set_owners) {
            let (user, group) = match (entry, plan.directory_access.get(path)) {
                (Entry::File(file), _) => (file.owner.as_str(), file.group.as_str()),
                (_, Some(access)) => (access.owner.as_str(), access.group.as_str()),
                _ => ("root", "root"),
            };
            let look_up = || accounts.owner(user, group, path).map_err(|error| error.to_string());
            disk.owners.entry((user.into(), group.into())).or_insert_with(look_up);
        }
        let found = disk.paths.values().filter_map(|info| Some(info.access?.1));
        let originals = self.state.files.values().filter_map(|record| match record.original {
            Some(Original::File { user, group, .. }) => Some(Owner { user, group }),
            _ => None,
        });
        for owner in found.chain(originals).chain(disk.owners.values().flatten().copied()).chain([Owner::ROOT]) {
            disk.owner_names.entry((owner.user, owner.group)).or_insert_with(|| accounts.names(owner));
        }
        Ok(())
    }
}
