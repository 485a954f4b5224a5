//! The disk as it will be once the plan is applied, for reading units and the daemons' settings ahead of that.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::Root;
use nodeup_plan::{Layout, Plan, Tree, walk};
use nodeup_types::{NodePath, Sha256Digest};

use crate::Context;
use crate::state::{Original, original_path};

pub struct PlannedDisk<'a> {
    pub(crate) layout: Layout,
    removed: BTreeSet<&'a NodePath>,
    /// The files that are put back as they were before nodeup, each with the place of its saved copy.
    restored: BTreeMap<&'a NodePath, NodePath>,
    /// The files that come from a download which has been fetched.
    fetched: BTreeMap<&'a NodePath, Sha256Digest>,
    /// The run whose sources and downloads give the contents that a plan lacks.
    run: Option<&'a Context<'a>>,
    root: &'a Root,
}

impl<'a> PlannedDisk<'a> {
    /// The disk as it is now.
    pub fn unchanged(root: &'a Root) -> Self {
        let (layout, removed, restored, fetched) = Default::default();
        Self { layout, removed, restored, fetched, run: None, root }
    }

    /// The disk as it is now, with any edit to the text of this plan's files undone.
    pub fn repaired(root: &'a Root, current: &Plan) -> Self {
        Self { layout: current.layout(), ..Self::unchanged(root) }
    }

    /// Whatever of nodeup's the run's plan lacks is taken to be removed, or to be put back.
    pub fn new(context: &'a Context<'a>) -> Self {
        let (plan, state, unpacked) = (context.plan, &context.state, &context.resolved.unpacked);
        let mut disk = Self { run: Some(context), ..Self::repaired(context.root, plan) };
        disk.fetched = context.resolved.downloaded_files().collect();
        let links = context.resolved.downloaded_links();
        // What an archive holds is not known before it is fetched, so its members are taken to stay.
        let unknown = plan.files.keys().filter(|path| !unpacked.contains_key(*path));
        let unknown: Vec<&str> = unknown.filter_map(|path| path.as_str().strip_suffix('*')).collect();
        for (path, record) in &state.files {
            let had_own_entry = state.plan.as_ref().is_some_and(|current| current.files.contains_key(path));
            let may_be_member = !had_own_entry && unknown.iter().any(|start| path.as_str().starts_with(start));
            if disk.layout.has(path) || disk.fetched.contains_key(path) || links.contains(path) || may_be_member {
                continue;
            }
            match &record.original {
                Some(Original::File { sha256, .. }) if !record.is_adopted => {
                    disk.restored.insert(path, original_path(*sha256));
                }
                _ => _ = disk.removed.insert(path),
            }
        }
        disk
    }

    fn resolved(&self, path: &NodePath) -> Option<Vec<u8>> {
        let run = self.run?;
        let sourced = run.resolved.contents.get(path).and_then(|content| content.known().cloned());
        sourced.or_else(|| std::fs::read(run.stored_file(*self.fetched.get(path)?)).ok())
    }
}

impl Tree for PlannedDisk<'_> {
    fn has(&self, path: &NodePath) -> bool {
        let is_planned = self.layout.has(path) || self.fetched.contains_key(path);
        is_planned || (!self.removed.contains(path) && self.root.exists(path))
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        let place = self.restored.get(path).unwrap_or(path);
        let planned = self.layout.text(path).or_else(|| Some(String::from_utf8_lossy(&self.resolved(path)?).into()));
        planned.or_else(|| self.root.text(place).filter(|_| !self.removed.contains(path)))
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let on_disk = self.root.list(directory).into_iter().filter(|path| !self.removed.contains(path));
        let following = self.fetched.range::<&NodePath, _>(directory..).map(|(path, _)| *path);
        let fetched = following.take_while(|path| path.as_str().starts_with(directory.as_str()));
        let fetched =
            fetched.filter_map(|path| Some(directory.join(path.beneath(directory.as_str())?.split('/').next()?)));
        on_disk.chain(fetched).chain(self.layout.list(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn descendants(&self, directory: &NodePath) -> Vec<NodePath> {
        let listed = walk(directory, &|path| self.list(path)).into_iter();
        listed.chain(self.layout.descendants(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
