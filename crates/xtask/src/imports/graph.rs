//! Which file imports which, and the search for a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use super::modules::Module;
use super::resolve::defining_modules;

#[derive(Clone, Copy)]
pub(super) struct Import<'a> {
    pub(super) from: &'a Path,
    pub(super) to: &'a Path,
    /// The path, as the importing file spells it.
    pub(super) name: &'a str,
}

/// The imports of each file.
pub(super) struct Graph<'a>(BTreeMap<&'a Path, Vec<Import<'a>>>);

impl<'a> Graph<'a> {
    pub(super) fn of(modules: &'a [Module]) -> Self {
        let mut imports = BTreeMap::<_, Vec<_>>::new();
        for (id, module) in modules.iter().enumerate() {
            let from = module.file.as_path();
            for name in &module.used {
                let files = defining_modules(modules, id, name).into_iter().map(|id| modules[id].file.as_path());
                imports.entry(from).or_default().extend(files.filter(|to| *to != from).map(|to| Import {
                    from,
                    to,
                    name,
                }));
            }
        }
        Self(imports)
    }

    pub(super) fn shortest_circle(&self) -> Option<Vec<Import<'a>>> {
        self.0.keys().filter_map(|file| self.shortest_circle_through(file)).min_by_key(Vec::len)
    }

    /// Searches breadth first, so the first route that leads back to `start` is a shortest one.
    fn shortest_circle_through(&self, start: &'a Path) -> Option<Vec<Import<'a>>> {
        let mut seen = BTreeSet::new();
        let mut routes = VecDeque::from([(start, Vec::new())]);
        while let Some((file, route)) = routes.pop_front() {
            for import in self.0.get(file).into_iter().flatten().filter(|import| seen.insert(import.to)) {
                let route = [route.as_slice(), &[*import]].concat();
                if import.to == start {
                    return Some(route);
                }
                routes.push_back((import.to, route));
            }
        }
        None
    }
}
