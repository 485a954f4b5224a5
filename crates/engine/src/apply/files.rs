//! Makes a changeset's edits to the disk, in three steps that are each safe to be killed in: stage every file, record
//! what is about to change, and then rename.

use std::collections::BTreeSet;

use nodeup_host::{Batch, Found};
use nodeup_plan::{Body, Content, Plan, Upkeep, View};
use nodeup_render::parts::BANNER;
use nodeup_types::NodePath;

use super::staging::{self, Staging, stage};
use super::{kubelet_data, originals, selinux, take_over};
use crate::file_changes::{Data, Desired, DesiredFile, Edit, FileChanges};
use crate::state::{FileRecord, Health, Installed, Original};
use crate::{Context, Error, Purpose, decide, observe};

/// What separates the disk from the plan now, for a step that comes ahead of the main write.
pub(super) fn decide_files(context: &Context<'_>) -> Result<FileChanges, Error> {
    Ok(decide::files(context.plan, &context.resolved, &observe::disk(context)?, &context.state)?)
}

/// Takes all three steps for a few paths that another step needs. The generation stays the old one.
pub(super) fn write_ahead(context: &mut Context<'_>, files: &FileChanges) -> Result<(), Error> {
    let (plan, staging, changes) = (context.plan, stage(context, files)?, files.changes());
    for change in changes.iter().filter(|change| change.rewrites) {
        let file = plan.files.get(&change.path).or_else(|| context.state.plan.as_ref()?.files.get(&change.path));
        let readers = file.into_iter().flat_map(|file| file.restarts.clone());
        context.state.require_restarts(readers.map(|unit| (unit, [change.path.clone()].into())).collect());
    }
    context.state.record_commands(decide::commands(plan, &context.state, &changes));
    record_edits(context, files)?;
    context.save()?;
    rename(context, files, staging)?;
    context.save()
}

pub(crate) fn write_paths_ahead(context: &mut Context<'_>, paths: &BTreeSet<NodePath>) -> Result<(), Error> {
    let files = decide_files(context)?.only(|path| paths.contains(path));
    write_ahead(context, &files)
}

/// `health` is how the node was before the run touched it.
pub(crate) fn begin_generation(context: &mut Context<'_>, files: &FileChanges, health: Health) {
    let (root, plan, purpose, state) = (context.root, context.plan, context.intent.purpose, &mut context.state);
    let is_to_be_probed = root.is_machine() && !plan.is_preparation && purpose != Purpose::Rollback;
    state.keep_until_verified(is_to_be_probed.then(|| Installed::before(root, state, plan)));
    state.begin_generation(plan, &files.changes(), purpose, health);
}

/// Saves the state as it must be before the first rename: what is replaced, what is made, and what is pending.
pub(crate) fn record_pending_writes(context: &mut Context<'_>, files: &FileChanges) -> Result<(), Error> {
    if take_over::is_under_way(context) {
        take_over::record(context, files)?;
    }
    context.state.record_foreign_kubelet_data(kubelet_data::foreign(context));
    record_edits(context, files)?;
    originals::keep_sourced(context)?;
    context.state.record_plan(context.plan, &context.resolved, context.intent.purpose);
    context.save()
}

fn record_edits(context: &mut Context<'_>, files: &FileChanges) -> Result<(), Error> {
    let (root, removals) = (context.root, files.removals());
    let is_being_replaced =
        |path: &NodePath| removals.contains(path) || path.ancestors().any(|it| removals.contains(&it));
    selinux::require_labels(context, files.edits.iter().map(|edit| &edit.change.path));
    for edit in files.edits.iter().filter(|edit| edit.is_managed) {
        let (path, is_directory) = (&edit.change.path, matches!(edit.desired, Desired::Directory(_)));
        let directories = path.ancestors().chain(is_directory.then(|| path.clone()));
        context.state.take_directories(directories.filter(|it| !root.is_directory(it) || is_being_replaced(it)));
        if is_directory {
            continue;
        }
        if !context.state.files.contains_key(path) {
            let parent = path.parent().filter(|parent| !is_being_replaced(parent));
            let record = FileRecord {
                original: keep_original(context, edit)?,
                is_secret: matches!(edit.change.before, Some(View::File { body: Body::Secret, .. })),
                directory: parent.and_then(|parent| root.follow(&parent).filter(|real| *real != parent)),
                ..FileRecord::default()
            };
            context.state.take_path(path, record);
        }
        context.state.begin_write(path, edit.desired.is_secret());
    }
    // The previous generation may have no copy of a download yet, as after a kill.
    if context.state.history.previous.is_some() && !files.edits.is_empty() {
        let needed = context.state.needed_copies();
        for edit in files.edits.iter().filter(|edit| edit.change.rewrites) {
            if matches!(&edit.found, Some(Found::File { digest, .. }) if needed.contains(digest)) {
                keep_original(context, edit)?;
            }
        }
    }
    Ok(())
}

fn keep_original(context: &Context<'_>, edit: &Edit) -> Result<Option<Original>, Error> {
    match (context.plan.files.get(&edit.change.path).map(|file| &file.content), &edit.found) {
        // Credentials are never rolled back, and the state holds no key.
        (Some(Content::Issued { .. } | Content::Stored(_)), _) | (_, None) => Ok(None),
        (_, Some(found)) => originals::keep(context, &edit.change.path, found),
    }
}

pub(crate) fn commit(context: &mut Context<'_>, files: &FileChanges, staging: Staging) -> Result<(), Error> {
    let (root, plan) = (context.root, context.plan);
    rename(context, files, staging)?;
    let written = |path: &NodePath| if is_the_users(plan, path) { root.digest(path) } else { None };
    context.state.finish_files(plan, &files.managed, &files.seeded, written);
    context.save()?;
    staging::remove_note(root)?;
    originals::remove_unneeded(root, &mut context.state)?;
    context.save()
}

/// Whether a file means nothing to the node itself. If someone else edits such a file, it stays when it is dropped.
fn is_the_users(plan: &Plan, path: &NodePath) -> bool {
    let is_unmarked = |bytes: &[u8]| !bytes.starts_with(BANNER.as_bytes());
    let is_plain = plan.file_or_tree_at(path).filter(|file| file.upkeep == Upkeep::Enforce).is_some_and(|file| {
        match &file.content {
            Content::Text(text) => is_unmarked(text.as_bytes()),
            Content::Secret(secret) => is_unmarked(secret.expose()),
            Content::Binary(_) | Content::Sourced { .. } | Content::Tree { .. } => true,
            Content::Download { name, .. } => {
                plan.downloads.get(name).is_some_and(|download| download.version.is_none())
            }
            _ => false,
        }
    });
    is_plain && !take_over::acts_by_being_there(path) && !plan.trusted_cas.contains(path)
}

/// Removals come first, so that a file can give way to a directory and the reverse.
fn rename(context: &mut Context<'_>, files: &FileChanges, staging: Staging) -> Result<(), Error> {
    let (root, report, mut reported) = (context.root, context.report, BTreeSet::new());
    let mut done = |edit: &Edit| {
        let change = files.reported(edit);
        if reported.insert(change.path.clone()) {
            report.changed(change);
        }
    };
    // A path may lead through a link that goes too.
    let (links, others): (Vec<_>, Vec<_>) =
        files.edits.iter().filter(|edit| edit.unlinks).partition(|edit| matches!(edit.found, Some(Found::Link(_))));
    for edit in others.into_iter().chain(links.into_iter().rev()) {
        root.remove(&edit.change.path)?;
        done(edit);
    }
    remove_empty_directories(context, files);
    let mut batch = Batch::default();
    for (edit, staged) in files.edits.iter().zip(staging) {
        match (staged, &edit.desired) {
            (Some(staged), Desired::File(DesiredFile { data: Data::Stored(digest), .. })) => {
                batch.commit(staged)?;
                root.record_hash(&edit.change.path, *digest);
            }
            (Some(staged), _) => batch.commit(staged)?,
            (None, Desired::Directory(access)) => {
                root.make_directory(&edit.change.path)?;
                access.map_or(Ok(()), |(mode, owner)| root.set_access(&edit.change.path, mode, owner))?;
            }
            (None, _) => continue,
        }
        context.state.finish_write(&edit.change.path, edit.desired.is_secret());
        done(edit);
    }
    Ok(batch.finish()?)
}

fn remove_empty_directories(context: &mut Context<'_>, files: &FileChanges) {
    let absent = files.edits.iter().filter(|edit| matches!(edit.desired, Desired::Absent));
    let gone: BTreeSet<&NodePath> = absent.map(|edit| &edit.change.path).collect();
    let staying = files.managed.iter().filter(|path| !gone.contains(path));
    let mut in_use: BTreeSet<NodePath> = staying.flat_map(NodePath::ancestors).collect();
    in_use.extend(files.managed.iter().filter(|path| context.root.is_directory(path)).cloned());
    for edit in &files.edits {
        match edit.desired {
            Desired::Directory(_) => _ = in_use.insert(edit.change.path.clone()),
            Desired::File(_) | Desired::Link(_) => _ = in_use.remove(&edit.change.path),
            Desired::Absent | Desired::Untouched => {}
        }
    }
    // In reverse order, a directory comes after those in it.
    for directory in context.state.directories.clone().iter().rev().filter(|directory| !in_use.contains(*directory)) {
        if context.root.remove_if_empty(directory) {
            context.state.forget_directory(directory);
        }
    }
}
