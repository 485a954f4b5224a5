//! The disk as it will be once the plan is applied, for reading units and the daemons' settings ahead of that.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::Root;
use nodeup_plan::{Layout, Plan, Tree, walk};
use nodeup_types::NodePath;

use crate::state::{Original, State, original_path};

pub struct PlannedDisk<'a> {
    pub(crate) layout: Layout,
    removed: BTreeSet<&'a NodePath>,
    /// The files that are put back as they were before nodeup, each with the place of its saved copy.
    restored: BTreeMap<&'a NodePath, NodePath>,
    root: &'a Root,
}

impl<'a> PlannedDisk<'a> {
    /// The disk as it is now.
    pub(crate) fn unchanged(root: &'a Root) -> Self {
        Self { layout: Layout::default(), removed: BTreeSet::new(), restored: BTreeMap::new(), root }
    }

    /// Whatever of nodeup's the plan lacks is taken to be removed, or to be put back.
    pub fn new(root: &'a Root, plan: &Plan, state: &'a State) -> Self {
        // What an archive holds is not known before it is fetched, so its members are taken to stay.
        let archives: Vec<&str> = plan.files.keys().filter_map(|path| path.as_str().strip_suffix('*')).collect();
        let is_member = |path: &NodePath| {
            let had_own_entry = state.plan.as_ref().is_some_and(|current| current.files.contains_key(path));
            !had_own_entry && archives.iter().any(|start| path.as_str().starts_with(start))
        };
        let (layout, mut removed, mut restored) = (plan.layout(), BTreeSet::new(), BTreeMap::new());
        for (path, record) in state.files.iter().filter(|(path, _)| !layout.has(path) && !is_member(path)) {
            match &record.original {
                Some(Original::File { sha256, .. }) if !record.is_adopted => {
                    _ = restored.insert(path, original_path(*sha256))
                }
                _ => _ = removed.insert(path),
            }
        }
        Self { layout, removed, restored, root }
    }
}

impl Tree for PlannedDisk<'_> {
    fn has(&self, path: &NodePath) -> bool {
        self.layout.has(path) || (!self.removed.contains(path) && self.root.exists(path))
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        let place = self.restored.get(path).unwrap_or(path);
        self.layout.text(path).or_else(|| self.root.text(place).filter(|_| !self.removed.contains(path)))
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let on_disk = self.root.list(directory).into_iter().filter(|path| !self.removed.contains(path));
        on_disk.chain(self.layout.list(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn descendants(&self, directory: &NodePath) -> Vec<NodePath> {
        let listed = walk(directory, &|path| self.list(path)).into_iter();
        listed.chain(self.layout.descendants(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
