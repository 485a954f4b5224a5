//! The disk as it will be after the commit.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::Root;
use nodeup_plan::{Layout, Tree, walk};
use nodeup_types::NodePath;

use crate::context::Context;
use crate::originals;
use crate::state::{Original, State};

pub(crate) struct Outlook<'a> {
    pub(crate) plan: Layout,
    pub(crate) removed: BTreeSet<&'a NodePath>,
    /// The files that are put back as they were before nodeup, each with the place of its saved copy.
    pub(crate) restored: BTreeMap<&'a NodePath, NodePath>,
    pub(crate) root: &'a Root,
}

impl<'a> Outlook<'a> {
    /// With no change.
    pub(crate) fn of_disk(root: &'a Root) -> Self {
        Self { plan: Layout::default(), removed: BTreeSet::new(), restored: BTreeMap::new(), root }
    }

    /// Before the changes are known: whatever of nodeup's the plan lacks is taken to go, or to be put back.
    pub(crate) fn after(context: &Context<'a>, state: &'a State) -> Self {
        let plan = context.plan.layout();
        let (mut removed, mut restored) = (BTreeSet::new(), BTreeMap::new());
        for (path, record) in state.files.iter().filter(|(path, _)| !plan.has(path)) {
            match record.original.as_ref().filter(|_| !record.is_adopted) {
                Some(Original::File { sha256, .. }) => _ = restored.insert(path, originals::path(*sha256)),
                _ => _ = removed.insert(path),
            }
        }
        Self { plan, removed, restored, root: context.root }
    }
}

impl Tree for Outlook<'_> {
    fn has(&self, path: &NodePath) -> bool {
        self.plan.has(path) || (!self.removed.contains(path) && self.root.exists(path))
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        let place = self.restored.get(path).unwrap_or(path);
        self.plan.text(path).or_else(|| self.root.text(place).filter(|_| !self.removed.contains(path)))
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let on_disk = self.root.list(directory).into_iter().filter(|path| !self.removed.contains(path));
        on_disk.chain(self.plan.list(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn descendants(&self, directory: &NodePath) -> Vec<NodePath> {
        let listed = walk(directory, &|path| self.list(path)).into_iter();
        listed.chain(self.plan.descendants(directory)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
