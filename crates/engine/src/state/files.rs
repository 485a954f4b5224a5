//! The transitions of the records of files and directories.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::Root;
use nodeup_plan::Plan;
use nodeup_types::{NodePath, Sha256Digest};

use super::fields::State;
use super::records::FileRecord;

impl State {
    /// nodeup manages this path from here on, unless it already does.
    pub fn take_path(&mut self, path: &NodePath, record: FileRecord) {
        self.0.files.entry(path.clone()).or_insert(record);
    }

    /// After a kill the path may hold its old content or its new one, and neither must pass for someone else's edit.
    pub(crate) fn begin_write(&mut self, path: &NodePath, is_secret: bool) {
        if let Some(record) = self.0.files.get_mut(path) {
            record.is_secret |= is_secret;
            record.seeded = None;
            record.written = None;
        }
    }

    pub(crate) fn finish_write(&mut self, path: &NodePath, is_secret: bool) {
        if let Some(record) = self.0.files.get_mut(path) {
            record.is_secret = is_secret;
            record.seeded = None;
        }
    }

    /// Every file of the plan is in place. `managed` are the paths that nodeup goes on managing, and `written`
    /// gives the hash of a file that others may take over by editing it.
    pub fn finish_files(
        &mut self,
        plan: &Plan,
        managed: &BTreeSet<NodePath>,
        seeded: &BTreeMap<NodePath, Sha256Digest>,
        written: impl Fn(&NodePath) -> Option<Sha256Digest>,
    ) {
        self.0.files.retain(|path, _| managed.contains(path));
        for (path, record) in &mut self.0.files {
            record.seeded = seeded.get(path).copied().or(record.seeded);
            record.written = record.written.or_else(|| written(path));
        }
        let effects = &mut self.0.effects;
        effects.hosts = plan.hosts.keys().cloned().collect();
        effects.has_disabled_swap = plan.disables_swap;
        effects.package_inputs = plan.packages.iter().flat_map(|packages| packages.inputs.clone()).collect();
        self.claim_copies();
    }

    /// The copies that the state refers to are its own, and may be deleted once it no longer does.
    pub(crate) fn claim_copies(&mut self) {
        let needed = self.needed_copies();
        self.0.copies.extend(needed);
    }

    /// The other copies have been deleted.
    pub(crate) fn keep_only_needed_copies(&mut self) {
        self.0.copies = self.needed_copies();
    }

    pub(crate) fn take_directories(&mut self, directories: impl IntoIterator<Item = NodePath>) {
        self.0.directories.extend(directories);
    }

    pub(crate) fn forget_directory(&mut self, directory: &NodePath) {
        self.0.directories.remove(directory);
    }

    pub(crate) fn record_foreign_kubelet_data(&mut self, paths: Vec<NodePath>) {
        self.0.foreign_kubelet_data.extend(paths);
    }

    /// Files each record under the path that leads to its file now. `/lib/a` and `/usr/lib/a` may be one file, and a
    /// plan that spells it the other way must not delete it.
    pub(crate) fn follow_links(&mut self, root: &Root, plan: &Plan) {
        let files = &mut self.0.files;
        // Once a link above a file leads elsewhere, what is at the file's path is someone else's.
        let has_moved = |path: &NodePath, record: &mut FileRecord| {
            record.directory.is_some() && record.directory != path.parent().and_then(|parent| root.follow(&parent))
        };
        for (path, mut record) in Vec::from_iter(files.extract_if(.., has_moved)) {
            let place = record.directory.take().map_or(path.clone(), |directory| directory.join(path.name()));
            files.entry(place).or_insert(record);
        }

        let layout = plan.layout();
        let dropped: Vec<NodePath> = files.keys().filter(|path| !layout.contains_key(*path)).cloned().collect();
        if dropped.is_empty() {
            return;
        }
        let places: BTreeMap<_, _> =
            layout.keys().filter_map(|path| Some((root.locate_entry(path).ok()?, path))).collect();
        for old in dropped {
            if let Some(new) = root.locate_entry(&old).ok().and_then(|place| places.get(&place))
                && let Some(record) = files.remove(&old)
            {
                files.entry((*new).clone()).or_insert(record);
            }
        }
    }
}
