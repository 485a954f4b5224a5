//! Writes each new file under a hidden name beside its place, so that all that is left to do is to rename it.
//!
//! `staging.json` says where those are. The run after a kill deletes them, even if it has another config.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::path::PathBuf;

use nodeup_host::{Owner, Root, Staged, kernel};
use nodeup_types::{Mode, NodePath};
use serde_json::{Value, json};

use crate::file_changes::{Data, Desired, DesiredFile, Edit, FileChanges};
use crate::state::{DIRECTORY, State};
use crate::{Context, Error};

const FORMAT: u64 = 1;
const THREADS: usize = 4;

/// One entry for each edit. It is None for an edit that renames nothing.
pub(crate) type Staging = Vec<Option<Staged>>;

/// Where a stored content is read from.
struct Origin {
    file: PathBuf,
    /// The staged file may be a hard link to it.
    may_link: bool,
}

pub(crate) fn stage(context: &Context<'_>, files: &FileChanges) -> Result<Staging, Error> {
    files.check_obstacles(|_| true)?;
    remove_leftovers(context.root, files)?;
    let (removals, mut work) = (files.removals(), Vec::new());
    for edit in &files.edits {
        let path = &edit.change.path;
        let leaving = path.ancestors().find(|above| removals.contains(above));
        let staged = context.root.stage_beneath(leaving.as_ref().unwrap_or(path), path)?;
        let origin = origin(context, edit, &staged);
        work.push((edit, staged, origin));
    }
    let fill_every_nth = |first: usize| {
        let mut share = work.iter().skip(first).step_by(THREADS);
        share.try_for_each(|(edit, staged, origin)| fill(edit, staged, origin.as_ref()))
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS.min(work.len())).map(|it| scope.spawn(move || fill_every_nth(it))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    let is_renamed = |edit: &Edit| matches!(edit.desired, Desired::File(_) | Desired::Link(_));
    Ok(work.into_iter().map(|(edit, staged, _)| is_renamed(edit).then_some(staged)).collect())
}

fn origin(context: &Context<'_>, edit: &Edit, staged: &Staged) -> Option<Origin> {
    let Desired::File(DesiredFile { data: Data::Stored(digest), mode, owner, .. }) = &edit.desired else { return None };
    if !edit.change.rewrites {
        // A file that keeps its content is its own source, since the cache may no longer have it.
        return Some(Origin { file: staged.target().to_owned(), may_link: false });
    }
    // Anything but a program of root's may be edited in place, which would spoil the cache's copy too.
    let is_program = edit.is_managed && *mode == Mode::EXECUTABLE && owner.is_none_or(|owner| owner == Owner::ROOT);
    // A file has one SELinux label, and relabelling the cache would take a program's away.
    let has_labels = context.root.is_machine() && kernel::has_selinux();
    let may_link = is_program && !has_labels && context.has_verified(*digest);
    Some(Origin { file: context.stored_file(*digest), may_link })
}

fn fill(edit: &Edit, staged: &Staged, origin: Option<&Origin>) -> Result<(), Error> {
    match &edit.desired {
        Desired::File(DesiredFile { data, mode, owner, attributes, .. }) => {
            match (data, origin) {
                (Data::Bytes(bytes), _) => _ = staged.fill(bytes.as_slice(), *mode, *owner)?,
                (Data::Stored(digest), Some(Origin { file, may_link })) => {
                    if !(*may_link && staged.share(file, *mode, *owner)?) {
                        staged.fill_from(file, *digest, *mode, *owner)?;
                    }
                }
                _ => return Err(Error::Failed(format!("the content of {} is not known", edit.change.path))),
            }
            staged.set_attributes(attributes)?;
        }
        Desired::Link(target) => staged.link_to(target)?,
        // Nothing is renamed for these, but the place must be known to be writable.
        Desired::Directory(_) | Desired::Absent | Desired::Untouched => staged.link_to(".")?,
    }
    Ok(())
}

fn note() -> NodePath {
    NodePath::fixed(DIRECTORY).join("staging.json")
}

/// Deletes what a killed run had staged, and notes where this run will stage its own files.
fn remove_leftovers(root: &Root, files: &FileChanges) -> Result<(), Error> {
    let noted = root.text(&note()).and_then(|text| directories_in(&text)).unwrap_or_default();
    let next: BTreeSet<NodePath> = files.edits.iter().flat_map(|edit| edit.change.path.ancestors()).collect();
    let own = [NodePath::fixed(DIRECTORY), State::originals()];
    noted.union(&next).chain(&own).for_each(|directory| root.sweep(directory));
    if !next.is_empty() {
        root.write(&note(), json!({"format": FORMAT, "directories": next}).to_string().as_bytes(), Mode::PRIVATE)?;
    }
    Ok(())
}

/// Comes once every staged file is renamed.
pub(super) fn remove_note(root: &Root) -> Result<(), Error> {
    Ok(root.remove(&note())?)
}

/// A note that cannot be read costs a few hidden files, which is no reason to stop a run.
fn directories_in(text: &str) -> Option<BTreeSet<NodePath>> {
    let mut note = serde_json::from_str::<Value>(text).ok().filter(|note| note["format"] == FORMAT)?;
    serde_json::from_value(note.get_mut("directories")?.take()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_opens_and_any_other_is_passed_over() {
        let opened = directories_in(r#"{"format": 1, "directories": ["/etc"]}"#);
        assert_eq!(opened, Some([NodePath::fixed("/etc")].into()));
        for other in [r#"{"format": 2, "directories": ["/etc"]}"#, "[]", "{"] {
            assert_eq!(directories_in(other), None);
        }
    }
}
