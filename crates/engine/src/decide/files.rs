//! Compares what each path should be with what is there, and gives the edits between the two.

use std::collections::BTreeSet;

use nodeup_host::{Found, Owner};
use nodeup_plan::{Body, Change, Content, Plan, View};
use nodeup_types::{Access, Mode, NodePath};

use super::desired::{Target, Targets};
use super::repair::{Repair, repair};
use super::{shared_files, spegel};
use crate::file_changes::{Desired, DesiredFile, Edit, FileChanges};
use crate::observed::Disk;
use crate::state::State;
use crate::{Refusal, Resolved};

pub(crate) fn files(plan: &Plan, resolved: &Resolved, disk: &Disk, state: &State) -> Result<FileChanges, Refusal> {
    let mut targets = Targets::of(plan, resolved, disk, state);
    shared_files::add(&mut targets)?;
    spegel::add(&mut targets);
    let Targets { by_path, unknown_owner, warnings, .. } = targets;
    let managed = by_path.iter().filter(|(_, target)| target.is_managed).map(|(path, _)| path.clone()).collect();
    let mut files = FileChanges { managed, unknown_owner, warnings, ..FileChanges::default() };
    let comparison = Comparison { plan, disk, state };
    for (path, target) in by_path {
        match target.desired {
            Desired::Untouched => {}
            Desired::Directory(access) if disk.at(&path).is_directory => {
                files.edits.extend(comparison.directory(path, target, access));
            }
            _ => comparison.add(path, target, &mut files)?,
        }
    }
    // The kubelet starts a pod as soon as it sees the manifest, so what the pod mounts is written first.
    files.edits.sort_by_key(|edit| edit.change.path.is_manifest());

    let leaving = files.removals();
    let obstacles: Vec<_> = files.edits.iter().map(|edit| comparison.obstacle(edit, &leaving)).collect();
    files.edits.iter_mut().zip(obstacles).for_each(|(edit, obstacle)| edit.obstacle = obstacle);
    Ok(files)
}

struct Comparison<'a> {
    plan: &'a Plan,
    disk: &'a Disk,
    state: &'a State,
}

impl Comparison<'_> {
    fn add(&self, path: NodePath, target: Target, files: &mut FileChanges) -> Result<(), Refusal> {
        let info = self.disk.at(&path);
        if let Some(cause) = &info.error {
            return Err(Refusal::Machine(cause.clone()));
        }
        let (found, repair) = (info.found.as_ref(), repair(&target.desired, info));
        if let (Some(found), None, true) = (found, &repair, target.is_managed) {
            files.unchanged.push((path.clone(), found.clone(), target.desired.is_secret()));
        }
        let was_seed = self.state.files.get(&path).is_some_and(|record| record.seeded.is_some());
        let is_seed = target.is_seed || (was_seed && !target.is_managed);
        let is_taken_over = is_seed && found.is_some_and(|found| !self.state.has_seeded(&path, found));
        if let Desired::File(DesiredFile { data, .. }) = &target.desired
            && target.is_seed
            && (!is_taken_over || repair.is_none())
        {
            files.seeded.extend(data.digest().map(|digest| (path.clone(), digest)));
        }
        if let Some((archive, view)) = &target.archive {
            let (_, exists) = files.archives.entry(archive.clone()).or_insert((view.clone(), false));
            *exists |= found.is_some() && !is_taken_over;
        }
        if repair.is_some() && !is_taken_over {
            let before = found.map(|found| self.view(&path, found, &target.desired));
            let unlinks = match target.desired {
                Desired::Absent => true,
                Desired::Directory(_) => found.is_some() && self.state.may_delete(&path, info.digest),
                _ => false,
            };
            let edit = edit(path, target, found.cloned(), before, repair == Some(Repair::Content));
            files.edits.push(Edit { unlinks, ..edit });
        }
        Ok(())
    }

    /// The edit for a directory that is there, unless its mode and owner are as they should be.
    fn directory(&self, path: NodePath, target: Target, access: Option<(Mode, Option<Owner>)>) -> Option<Edit> {
        let ((wanted_mode, wanted_owner), (mode, owner)) = access.zip(self.disk.at(&path).access)?;
        if wanted_mode == mode && wanted_owner.is_none_or(|wanted| wanted == owner) {
            return None;
        }
        let (owner, group) = self.disk.names(owner);
        Some(edit(path, target, None, Some(View::OwnedDirectory(Access { mode, owner, group })), false))
    }

    /// How what is at a path is shown.
    fn view(&self, path: &NodePath, found: &Found, desired: &Desired) -> View {
        let file = |mode: Mode, owner: Owner, body| {
            let (owner, group) = self.disk.names(if self.disk.can_set_owners { owner } else { Owner::ROOT });
            View::File { mode, owner, group, body }
        };
        let (digest, mode, owner) = match found {
            Found::Link(target) => return View::Link(target.clone()),
            Found::Directory => return View::Directory,
            Found::Special => return file(Mode::from_bits(0), Owner::ROOT, Body::Summary("a special file".into())),
            Found::File { digest, mode, owner, .. } => (digest, *mode, *owner),
        };
        // A file that nodeup did not write may hold anything, unless anyone can read it.
        let info = self.disk.at(path);
        let is_secret = self.state.files.get(path).map_or(info.is_hidden, |record| record.is_secret);
        let body = match &info.bytes {
            _ if is_secret || desired.is_secret() => self.as_last_planned(path).unwrap_or(Body::Secret),
            Some(bytes) => {
                let planned = self.state.plan.as_ref().and_then(|plan| plan.files.get(path));
                Body::of_file(bytes, planned.is_some_and(|file| file.shows_whole))
            }
            None => Body::Summary(format!("sha256:{digest}")),
        };
        file(mode, owner, body)
    }

    /// A file that has or gets a secret among its lines is shown as it was last planned, with the secret masked.
    fn as_last_planned(&self, path: &NodePath) -> Option<Body> {
        self.state.files.get(path)?;
        let current = self.state.plan.as_ref()?;
        let (was, is) = (&current.files.get(path)?.content, self.plan.files.get(path).map(|file| &file.content));
        let has_template = matches!(was, Content::Template(_)) || matches!(is, Some(Content::Template(_)));
        has_template.then(|| current.body(was))
    }

    fn obstacle(&self, edit: &Edit, leaving: &BTreeSet<&NodePath>) -> Option<String> {
        let (disk, path, ours) = (self.disk, &edit.change.path, &self.state.directories);
        // One of nodeup's own directories goes with the files in it.
        let is_emptied =
            || ours.contains(path) && disk.beneath(path).all(|(it, _)| leaving.contains(it) || ours.contains(it));
        let is_in_the_way =
            |above: &NodePath| disk.exists(above) && !disk.at(above).is_directory && !leaving.contains(above);
        Some(match (&edit.desired, &edit.found) {
            (_, Some(Found::Directory)) if !is_emptied() => "it is a directory".into(),
            (_, Some(Found::Special)) => "it is a device, a socket or a pipe".into(),
            (Desired::Directory(_), Some(Found::File { .. })) if !edit.unlinks => {
                "it is a file, and has to be a directory".into()
            }
            // A file that is mounted over, as in a container, cannot be replaced by a rename.
            (_, Some(_)) if disk.mount_points.contains(path) => "something is mounted on it".into(),
            _ => format!("{} is not a directory", path.ancestors().find(is_in_the_way)?),
        })
    }
}

fn edit(path: NodePath, target: Target, found: Option<Found>, before: Option<View>, rewrites: bool) -> Edit {
    Edit {
        desired: target.desired,
        is_managed: target.is_managed,
        found,
        change: Change { path, before, after: target.view, rewrites },
        unlinks: false,
        archive: target.archive.map(|(archive, _)| archive),
        obstacle: None,
    }
}
