//! Follows a path to the module that defines what it names.

use super::modules::{Meaning, Module, ModuleId, ROOT};

/// The modules that define the item at `path`, as it is written in `module`. There is none if the path names a
/// module or leads out of the crate. There are several if `cfg` attributes choose between definitions.
pub(super) fn defining_modules(modules: &[Module], module: ModuleId, path: &str) -> Vec<ModuleId> {
    let targets = Resolver { modules, in_progress: Vec::new() }.path(module, path);
    targets.into_iter().filter_map(|target| if let Target::ItemIn(id) = target { Some(id) } else { None }).collect()
}

#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemIn(ModuleId),
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The names that are being looked up. Globs may lead back to one of them.
    in_progress: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    fn path(&mut self, from: ModuleId, path: &'a str) -> Vec<Target> {
        let mut targets = vec![Target::Module(from)];
        for segment in path.split("::") {
            let parents = modules_among(&targets);
            if parents.is_empty() {
                // The rest of the path is a variant or an associated item.
                break;
            }
            targets = parents.into_iter().flat_map(|parent| self.name(parent, segment, from)).collect();
        }
        targets
    }

    /// What `name` means in `module`, as far as the module `user` may see it.
    fn name(&mut self, module: ModuleId, name: &'a str, user: ModuleId) -> Vec<Target> {
        let modules = self.modules;
        match name {
            "crate" => return vec![Target::Module(ROOT)],
            "self" => return vec![Target::Module(module)],
            "super" => return Vec::from_iter(modules[module].parent.map(Target::Module)),
            _ => {}
        }
        let sees_private = std::iter::successors(Some(user), |id| modules[*id].parent).any(|id| id == module);
        let visible = || modules[module].bindings.iter().filter(move |binding| binding.is_public || sees_private);
        let named: Vec<_> = visible().filter(|binding| binding.name == name).collect();

        // `mod run; pub use run::run;` looks the name up again while it is in progress, and must find the module.
        let is_repeated = self.in_progress.contains(&(module, name));
        self.in_progress.push((module, name));
        let mut targets = Vec::new();
        for binding in &named {
            match &binding.meaning {
                Meaning::Item => targets.push(Target::ItemIn(module)),
                Meaning::Module(id) => targets.push(Target::Module(*id)),
                Meaning::Use(path) if !is_repeated => targets.extend(self.path(module, path)),
                Meaning::Use(_) => {}
            }
        }
        if named.is_empty() && !is_repeated {
            for binding in visible().filter(|binding| binding.name == "*") {
                let Meaning::Use(path) = &binding.meaning else { continue };
                for source in modules_among(&self.path(module, path)) {
                    targets.extend(self.name(source, name, module));
                }
            }
        }
        self.in_progress.pop();
        targets
    }
}

fn modules_among(targets: &[Target]) -> Vec<ModuleId> {
    targets.iter().filter_map(|target| if let Target::Module(id) = target { Some(*id) } else { None }).collect()
}
