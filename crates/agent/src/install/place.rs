//! Writes the agent's unit with what it needs, and queues it.

use std::path::PathBuf;

use nodeup_engine::{CACHE_DIRECTORY, Engine, Outcome};
use nodeup_host::systemd::Systemd;
use nodeup_host::{Found, Root};
use nodeup_plan::{Action, Body, Change, Job, UnitAction, View};
use nodeup_render::quote::exec_argument;
use nodeup_types::{Mode, NodePath, UNIT_DIRECTORY, UnitName};

use crate::{Failure, units};

pub(super) enum Item {
    File { bytes: Vec<u8>, mode: Mode },
    Link(NodePath),
}

pub(super) fn own_binary() -> Result<PathBuf, Failure> {
    std::env::current_exe().map_err(|error| Failure::Failed(format!("cannot find nodeup's own binary: {error}")))
}

/// The link comes last, so that it marks a finished installation.
pub(super) fn unit(path: NodePath, template: &str, command: &[String]) -> [(NodePath, Item); 2] {
    let exec_start =
        format!("ExecStart={}", command.iter().map(|word| exec_argument(word)).collect::<Vec<_>>().join(" "));
    let text: String = template
        .lines()
        .flat_map(|line| [if line.starts_with("ExecStart=") { &exec_start } else { line }, "\n"])
        .collect();
    let link = NodePath::fixed(UNIT_DIRECTORY).join("multi-user.target.wants").join(path.name());
    [(path.clone(), Item::File { bytes: text.into_bytes(), mode: Mode::PUBLIC }), (link, Item::Link(path))]
}

pub(super) async fn place(
    root: &Root,
    items: &[(NodePath, Item)],
    to_queue: Option<UnitName>,
    is_dry_run: bool,
    done: &mut Outcome,
) -> Result<(), Failure> {
    let systemd =
        if root.is_machine() && !is_dry_run && to_queue.is_some() { Some(Systemd::connect().await?) } else { None };
    for (path, item) in items {
        let change = difference(root, path, item)?;
        match item {
            _ if is_dry_run || change.is_none() => {}
            Item::File { bytes, mode } => _ = root.write(path, bytes, *mode)?,
            Item::Link(target) => root.link(path, target)?,
        }
        done.changes.extend(change);
    }
    if !is_dry_run && !units::is_unattended() {
        end_reset(&Engine::new(root.clone(), &NodePath::fixed(CACHE_DIRECTORY))?).await?;
    }
    let Some(name) = to_queue else { return Ok(()) };
    if let Some(systemd) = systemd {
        systemd.reload().await?;
        systemd.queue_one(Action::Restart, &name).await?;
    }
    if root.is_machine() {
        let (because, job) = (vec!["installed".into()], Job::Own(Action::Restart));
        done.units.push(UnitAction { name, action: Action::Start, because, job });
    }
    Ok(())
}

/// Whoever installs the agent anew wants a node here again.
async fn end_reset(engine: &Engine) -> Result<(), Failure> {
    if engine.state().is_ok_and(|state| state.history.phase.is_reset()) {
        engine.lock().await?;
        let mut state = engine.state()?;
        state.end_reset();
        state.save(engine.root())?;
    }
    Ok(())
}

fn difference(root: &Root, path: &NodePath, item: &Item) -> Result<Option<Change>, Failure> {
    let view = |bytes: &[u8], mode: Mode| {
        let body = if mode.is_private() { Body::Secret } else { Body::of_bytes(bytes) };
        View::File { mode, owner: "root".into(), group: "root".into(), body }
    };
    let before = match (root.inspect(path)?, item) {
        (Some(found), Item::File { bytes, mode }) if found.is_file_with(bytes, *mode) => return Ok(None),
        (Some(Found::Link(has)), Item::Link(target)) if has == target.as_str() => return Ok(None),
        (Some(Found::File { mode, .. }), _) => Some(view(&root.read(path)?.unwrap_or_default(), mode)),
        (Some(Found::Link(target)), _) => Some(View::Link(target)),
        (found, _) => found.map(|_| View::Directory),
    };
    let after = match item {
        Item::File { bytes, mode } => view(bytes, *mode),
        Item::Link(target) => View::Link(target.to_string()),
    };
    Ok(Some(Change { path: path.clone(), before, after: Some(after), rewrites: true }))
}
