//! Files that are written ahead of a run, so that someone's scripts can edit them.
//!
//! An edit becomes part of the plan. So it is verified, is no drift, and is rolled back with its generation. It lasts
//! until the config gives that file another content, or the file is written for editing again.

use std::collections::BTreeSet;

use nodeup_host::{Root, facts};
use nodeup_plan::{Content, File, Plan, Source};
use nodeup_types::{Mode, NodePath, Secret, Sha256Digest, holds_credential};

use crate::state::{OpenFile, State};
use crate::{Context, Engine, Error, Intent, Purpose, Report, apply, resolve};

const LARGEST_EDITED: u64 = 1 << 20;

/// Writes the editable files that are `wanted`, and starts nothing. The generation stays the old one.
/// Unless it `starts_anew`, a write to files that are already open counts as an edit of them.
pub async fn write_for_editing(
    engine: &Engine,
    plan: &Plan,
    is_wanted: impl Fn(&NodePath) -> bool,
    starts_anew: bool,
    report: &Report,
) -> Result<(), Error> {
    engine.lock().await?;
    let (root, mut state) = (engine.root(), State::load(engine.root(), report)?);
    state.enter_boot(facts::boot_id(root));
    let earlier = state.plan.iter().flat_map(|plan| plan.editable.iter().chain(plan.edited.keys()));
    let paths = plan.editable.iter().chain(earlier).chain(state.boot.open_files.keys());
    let paths: BTreeSet<NodePath> = paths.filter(|path| is_wanted(path)).cloned().collect();

    let mut context = Context::new(engine, plan, state, Intent::to(Purpose::Apply), report);
    if paths.iter().any(|path| matches!(plan.files.get(path), Some(File { content: Content::Template(_), .. }))) {
        resolve::read_sources(&mut context).await?;
    }
    apply::write_paths_ahead(&mut context, &paths)?;
    let state = &mut context.state;
    let starts_anew = starts_anew || state.boot.open_files.is_empty();
    let opened = paths.iter().filter(|path| starts_anew || !state.boot.open_files.contains_key(*path));
    let opened = Vec::from_iter(opened.map(|path| {
        let written =
            OpenFile { planned: plan.planned_digest(path), config: plan.config_digest, written: on_disk(root, path) };
        (path.clone(), if starts_anew { written } else { OpenFile::default() })
    }));
    state.open_files(opened);
    context.save()?;
    if root.is_machine() {
        apply::run_commands(&mut context).await?;
    }
    context.save()
}

/// Puts the edits into a plan that has just been rendered: those on the disk while the files are open, and afterwards
/// those of the current generation.
pub fn keep_edits(root: &Root, state: &State, plan: &mut Plan, report: &Report) -> Result<(), Error> {
    let is_of_this_boot = |_: &_| state.boot.id == facts::boot_id(root);
    let open = Some(&state.boot.open_files).filter(is_of_this_boot).cloned().unwrap_or_default();
    let on_disk = open.iter().filter(|(path, file)| on_disk(root, path) != file.written);
    let stored = state.plan.iter().flat_map(|current| {
        let edits = current.edited.iter().filter(|(path, _)| !open.contains_key(*path));
        edits.map(|(path, planned)| (path, *planned, current.config_digest))
    });
    for (path, planned_then, config) in on_disk.map(|(path, file)| (path, file.planned, file.config)).chain(stored) {
        // The script may have changed a fact too, as by installing NVIDIA's runtime.
        let planned = plan.planned_digest(path);
        if planned != planned_then && config != plan.config_digest {
            report.warn(format!("{path} was edited, but the config now gives it another content, which replaces it"));
            continue;
        }
        match state.plan.as_ref().filter(|_| !open.contains_key(path)) {
            Some(current) => put(plan, path, current.files.get(path).cloned()),
            None => take_from_disk(root, plan, path)?,
        }
        plan.edited.insert(path.clone(), planned);
    }
    Ok(())
}

/// Makes the plan have a path as the disk has it.
pub fn take_from_disk(root: &Root, plan: &mut Plan, path: &NodePath) -> Result<(), Error> {
    let planned = plan.files.get(path).cloned().unwrap_or(File::text(""));
    let file = root.read_at_most(path, LARGEST_EDITED + 1)?.zip(root.access(path)).map(|(bytes, (mode, _))| {
        if bytes.len() as u64 > LARGEST_EDITED {
            return Err(Error::Failed(format!("{path} was edited, and is over the limit of 1 MiB; shorten it")));
        }
        let has_login = nodeup_render::has_registry_login(&String::from_utf8_lossy(&bytes));
        let is_secret =
            planned.content.is_secret() || mode.hides_from_others() || has_login || holds_credential(&bytes);
        Ok(File { content: Content::from_source(Source::Inline(Secret::new(bytes)), is_secret), mode, ..planned })
    });
    put(plan, path, file.transpose()?);
    Ok(())
}

fn put(plan: &mut Plan, path: &NodePath, file: Option<File>) {
    plan.files.remove(path);
    plan.files.extend(file.map(|file| (path.clone(), file)));
}

fn on_disk(root: &Root, path: &NodePath) -> Option<(Sha256Digest, Mode)> {
    root.read_at_most(path, LARGEST_EDITED).ok()?.map(Sha256Digest::of).zip(root.access(path).map(|(mode, _)| mode))
}
