//! Brings the disk to what a survey wants, in three steps that are each safe to be killed in:
//! stage every file, record what is about to change, then rename.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nodeup_host::{Batch, Found, Owner, Staged, kernel, mounts};
use nodeup_plan::{Content, Plan, Upkeep};
use nodeup_render::parts::BANNER;
use nodeup_types::{Mode, NodePath};

use crate::context::{Context, Purpose};
use crate::effects::{commands, labels};
use crate::state::{Original, Record, State};
use crate::survey::{Data, Edit, Holder, Survey, Want, WantedFile};
use crate::units::owe;
use crate::{Error, assets, kubelet_data, leftovers, originals, take_over};

const STAGING_THREADS: usize = 4;

/// One for each edit of the survey that writes.
pub(crate) type Staging = Vec<Option<Staged>>;

pub(crate) fn stage(context: &Context<'_>, state: &State, survey: &Survey) -> Result<Staging, Error> {
    let root = context.root;
    check_obstacles(context, state, survey)?;
    leftovers::sweep(root, survey)?;

    let places = survey.edits.iter().map(|edit| root.stage(&edit.change.path)).collect::<Result<Vec<_>, _>>()?;
    let work: Vec<_> = survey.edits.iter().zip(&places).collect();
    // A file has one SELinux label, and relabelling the cache would take a program's away.
    let verified = context.learned.verified_blobs.borrow();
    let verified = if root.is_machine() && kernel::has_selinux() { &BTreeSet::new() } else { &*verified };
    let fill_every_nth = |first: usize| {
        work.iter().skip(first).step_by(STAGING_THREADS).try_for_each(|(edit, staged)| fill(edit, staged, verified))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..STAGING_THREADS.min(work.len())).map(|first| scope.spawn(move || fill_every_nth(first))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    let writes = |edit: &Edit| matches!(edit.want, Want::File(_) | Want::Link(_));
    Ok(survey.edits.iter().zip(places).map(|(edit, staged)| writes(edit).then_some(staged)).collect())
}

fn fill(edit: &Edit, staged: &Staged, verified_blobs: &BTreeSet<PathBuf>) -> Result<(), Error> {
    let path = &edit.change.path;
    match &edit.want {
        Want::File(WantedFile { data: Data::Bytes(bytes), mode, owner, attributes, .. }) => {
            staged.fill(bytes.as_slice(), *mode, *owner)?;
            staged.set_attributes(attributes)?;
        }
        Want::File(WantedFile { data: Data::Stored(source, digest), mode, owner, attributes, .. }) => {
            // A file that keeps its content is its own source, since the cache may no longer have it.
            let source = if edit.change.rewrites { source } else { staged.target() };
            // Anything else may be edited in place, which would spoil the cache's copy too.
            let is_roots_program = *mode == Mode::EXECUTABLE && owner.is_none_or(|owner| owner == Owner::ROOT);
            if !(is_roots_program && verified_blobs.contains(source) && staged.share(source, *mode, *owner)?) {
                staged.fill_from(source, *digest, *mode, *owner)?;
            }
            staged.set_attributes(attributes)?;
        }
        Want::File(WantedFile { data: Data::Unknown, .. }) => {
            return Err(Error::Failed(format!("the content of {path} is not known")));
        }
        Want::Link(target) => staged.link_to(target)?,
        // Nothing is renamed for these, but the place must be known to be writable.
        Want::Directory(_) | Want::Absent | Want::Untouched => staged.link_to(".")?,
    }
    Ok(())
}

/// Finds now what would make a rename fail halfway through the commit.
pub(crate) fn check_obstacles(context: &Context<'_>, state: &State, survey: &Survey) -> Result<(), Error> {
    let root = context.root;
    let mount_points = if survey.edits.is_empty() { Vec::new() } else { mounts::table(root) };
    let leaving = survey.removals();
    for edit in &survey.edits {
        let path = &edit.change.path;
        let is_in_the_way =
            |ancestor: &NodePath| root.exists(ancestor) && !root.is_directory(ancestor) && !leaving.contains(ancestor);
        let obstacle = match (&edit.want, &edit.found) {
            (_, Some(Found::Directory)) if !is_emptied(context, state, &leaving, path) => {
                "it is a directory".to_owned()
            }
            (_, Some(Found::Special)) => "it is a device, a socket or a pipe".to_owned(),
            (Want::Directory(_), Some(Found::File { .. })) => "it is a file, and has to be a directory".to_owned(),
            // A file that is mounted over, as in a container, cannot be replaced by a rename.
            (_, Some(_)) if mount_points.iter().any(|mounted| mounted.path == *path) => {
                "something is mounted on it".to_owned()
            }
            _ => match path.ancestors().find(is_in_the_way) {
                Some(file) => format!("{file} is not a directory"),
                None => continue,
            },
        };
        return Err(Error::Failed(format!("cannot write {path}: {obstacle}; move that away, or choose another path")));
    }
    Ok(())
}

/// Whether a directory is one of ours that goes with the files in it.
fn is_emptied(context: &Context<'_>, state: &State, leaving: &BTreeSet<&NodePath>, directory: &NodePath) -> bool {
    let goes = |entry: &NodePath| leaving.contains(entry) || is_emptied(context, state, leaving, entry);
    state.directories.contains(directory) && context.root.list(directory).iter().all(goes)
}

/// All three steps for a few paths that the groundwork needs. The generation stays the old one.
pub(crate) fn write_ahead(context: &Context<'_>, state: &mut State, survey: &Survey) -> Result<(), Error> {
    let staging = stage(context, state, survey)?;
    for change in survey.changes().iter().filter(|change| change.rewrites) {
        let file = context.plan.files.get(&change.path).or_else(|| state.generation.as_ref()?.files.get(&change.path));
        let readers = file.into_iter().flat_map(|file| file.restarts.clone());
        owe(state, readers.map(|unit| (unit, [change.path.clone()].into())).collect());
    }
    record_edits(context, state, survey)?;
    state.save(context.root)?;
    rename(context, state, survey, staging)?;
    state.save(context.root)
}

/// Saves the state as it must be before the first rename: what is replaced, what is made, and what is owed.
pub(crate) fn record_intent(context: &Context<'_>, state: &mut State, survey: &Survey) -> Result<(), Error> {
    if take_over::is_under_way(context, state) {
        take_over::record(context, state, survey)?;
    }
    kubelet_data::note_others(context, state);
    record_edits(context, state, survey)?;
    originals::keep_sourced(context)?;
    state.sourced = context.sourced_digests();
    let known = context
        .plan
        .downloads
        .iter()
        .filter_map(|(name, download)| Some((download.identity(), assets::known(context, state, name)?)));
    state.downloads = known.collect();
    state.effects.hosts.extend(context.plan.hosts.keys().cloned());
    state.effects.has_disabled_swap |= context.plan.disables_swap;
    state.generation = Some(context.plan.clone());
    state.history.rejected.take_if(|_| context.purpose == Purpose::Apply);
    state.save(context.root)
}

fn record_edits(context: &Context<'_>, state: &mut State, survey: &Survey) -> Result<(), Error> {
    let root = context.root;
    commands::owe(context, state, &survey.changes());
    labels::owe(context, state, survey.edits.iter().map(|edit| &edit.change.path));
    for edit in survey.edits.iter().filter(|edit| edit.holder == Holder::Plan) {
        let path = &edit.change.path;
        let made = path.ancestors().chain(matches!(edit.want, Want::Directory(_)).then(|| path.clone()));
        state.directories.extend(made.filter(|directory| !root.is_directory(directory)));
        if matches!(edit.want, Want::Directory(_)) {
            continue;
        }
        if !state.files.contains_key(path) {
            let original = keep_original(context, edit)?;
            let is_secret =
                matches!(edit.change.before, Some(nodeup_plan::View::File { body: nodeup_plan::Body::Secret, .. }));
            let directory = path.parent().and_then(|parent| root.follow(&parent).filter(|real| *real != parent));
            state.files.insert(path.clone(), Record { original, is_secret, directory, ..Record::default() });
        }
        // After a kill, it may hold either content, and neither is someone else's.
        let mark = |record: &mut Record| {
            (record.is_secret, record.seeded, record.written) = (record.is_secret || edit.want.is_secret(), None, None);
        };
        state.files.entry(path.clone()).and_modify(mark);
    }
    // The way back may have no copy yet, as after a kill.
    let needed = if survey.edits.is_empty() { BTreeSet::new() } else { state.needed_copies() };
    for edit in survey.edits.iter().filter(|edit| edit.change.rewrites && state.history.earlier.is_some()) {
        if matches!(&edit.found, Some(Found::File { digest, .. }) if needed.contains(digest)) {
            keep_original(context, edit)?;
        }
    }
    Ok(())
}

fn keep_original(context: &Context<'_>, edit: &Edit) -> Result<Option<Original>, Error> {
    match (context.plan.files.get(&edit.change.path).map(|file| &file.content), &edit.found) {
        // Credentials never go back, and the state holds no key.
        (Some(Content::Issued { .. } | Content::Stored(_)), _) | (_, None) => Ok(None),
        (_, Some(found)) => originals::keep(context.root, &edit.change.path, found),
    }
}

pub(crate) fn commit(context: &Context<'_>, state: &mut State, survey: &Survey, staging: Staging) -> Result<(), Error> {
    let plan = context.plan;
    rename(context, state, survey, staging)?;
    state.files.retain(|path, _| survey.held.contains(path));
    for (path, digest) in &survey.seeded {
        state.files.entry(path.clone()).and_modify(|record| record.seeded = Some(*digest));
    }
    for (path, record) in state.files.iter_mut().filter(|(_, record)| record.written.is_none()) {
        record.written = is_the_users(plan, path).then(|| context.root.digest(path)).flatten();
    }
    state.effects.hosts = plan.hosts.keys().cloned().collect();
    state.effects.has_disabled_swap = plan.disables_swap;
    state.effects.package_inputs = plan.packages.iter().flat_map(|packages| packages.inputs.clone()).collect();
    state.copies.extend(state.needed_copies());
    state.save(context.root)?;
    leftovers::forget(context.root)?;
    originals::remove_unneeded(context.root, state)?;
    state.save(context.root)
}

/// Whether a file that someone else has changed would mean nothing to the node, and so may be theirs.
fn is_the_users(plan: &Plan, path: &NodePath) -> bool {
    let is_unmarked = |bytes: &[u8]| !bytes.starts_with(BANNER.as_bytes());
    let is_plain =
        plan.files.get(path).filter(|file| file.upkeep == Upkeep::Mend).is_some_and(|file| match &file.content {
            Content::Text(text) => is_unmarked(text.as_bytes()),
            Content::Secret(secret) => is_unmarked(secret.expose()),
            Content::Binary(_) | Content::Sourced { .. } => true,
            Content::Download { name, .. } => {
                plan.downloads.get(name).is_some_and(|download| download.version.is_none())
            }
            _ => false,
        });
    is_plain && !take_over::shapes_the_node(path) && !plan.trusted_cas.contains(path)
}

/// Removals come first, so that a file can give way to a directory and the reverse.
fn rename(context: &Context<'_>, state: &mut State, survey: &Survey, staging: Staging) -> Result<(), Error> {
    let root = context.root;
    let mut reported = BTreeSet::new();
    let mut done = |edit: &Edit| {
        let change = survey.reported(edit);
        if reported.insert(change.path.clone()) {
            context.report.changed(change);
        }
    };
    for edit in survey.edits.iter().filter(|edit| matches!(edit.want, Want::Absent)) {
        root.remove(&edit.change.path)?;
        done(edit);
    }
    remove_empty_directories(context, state, survey);
    let mut batch = Batch::default();
    for (edit, staged) in survey.edits.iter().zip(staging) {
        match (staged, &edit.want) {
            (Some(staged), Want::File(WantedFile { data: Data::Stored(_, digest), .. })) => {
                batch.commit(staged)?;
                root.vouch_for(&edit.change.path, *digest);
            }
            (Some(staged), _) => batch.commit(staged)?,
            (None, Want::Directory(access)) => {
                root.make_directory(&edit.change.path)?;
                access.map_or(Ok(()), |(mode, owner)| root.set_access(&edit.change.path, mode, owner))?;
            }
            (None, _) => continue,
        }
        state
            .files
            .entry(edit.change.path.clone())
            .and_modify(|record| (record.is_secret, record.seeded) = (edit.want.is_secret(), None));
        done(edit);
    }
    Ok(batch.finish()?)
}

fn remove_empty_directories(context: &Context<'_>, state: &mut State, survey: &Survey) {
    let gone = survey.removals();
    let staying = survey.held.iter().filter(|path| !gone.contains(path));
    let mut in_use: BTreeSet<NodePath> = staying.flat_map(NodePath::ancestors).collect();
    in_use.extend(survey.held.iter().filter(|path| context.root.is_directory(path)).cloned());
    for edit in &survey.edits {
        match edit.want {
            Want::Directory(_) => _ = in_use.insert(edit.change.path.clone()),
            Want::File(_) | Want::Link(_) => _ = in_use.remove(&edit.change.path),
            Want::Absent | Want::Untouched => {}
        }
    }
    // In reverse order, a directory comes after those in it.
    for directory in state.directories.clone().iter().rev().filter(|directory| !in_use.contains(*directory)) {
        if context.root.remove_if_empty(directory) {
            state.directories.remove(directory);
        }
    }
}
