//! The config's files that containerd or the kubelet reads once, at its start, and that therefore restart it.

use nodeup_plan::ContainerdConfig;
use nodeup_types::{NodePath, Origin, UnitName};
use toml_edit::{DocumentMut, Item};

use crate::containerd::{self, Dialect, Runtime};
use crate::kubelet;
use crate::renderer::Renderer;

/// Comes after the config's files.
pub(crate) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    if renderer.settings.files.is_empty() {
        return;
    }
    let config = ContainerdConfig::read(&runtime.view_of(&renderer.plan), Vec::new());
    config.imports().for_each(|(path, file)| check_import(renderer, runtime, path, file));
    let runtimes = config.each(&["containerd", "runtimes"]).filter_map(Item::as_table_like).flat_map(|it| it.iter());
    let specs = runtimes.filter_map(|(_, table)| table.get("base_runtime_spec")?.as_str()?.parse().ok());
    for path in config.imports().map(|(path, _)| path.clone()).chain(specs) {
        renderer.plan.files.entry(path).and_modify(|file| add_reader(&mut file.restarts, containerd::UNIT));
    }
    if let Some(directory) = kubelet::drop_in_directory(renderer.settings) {
        let is_drop_in = |path: &NodePath| path.beneath(directory.as_str()).is_some_and(|it| it.ends_with(".conf"));
        let drop_ins = renderer.plan.files.iter_mut().filter(|(path, _)| is_drop_in(path));
        drop_ins.for_each(|(_, file)| add_reader(&mut file.restarts, kubelet::UNIT));
    }
}

fn add_reader(readers: &mut Vec<UnitName>, unit: &'static str) {
    let unit = UnitName::fixed(unit);
    readers.extend((!readers.contains(&unit)).then_some(unit));
}

fn check_import(renderer: &mut Renderer<'_>, runtime: &Runtime, path: &NodePath, file: &DocumentMut) {
    let (settings, remedy) = (renderer.settings, "move its settings to `containerd.config`");
    let origin =
        || settings.files.iter().find(|it| it.path == *path).map_or(Origin::key("files"), |it| it.origin.clone());
    let Dialect(newest) = Dialect::of(&runtime.version);
    if file.get("version").and_then(Item::as_integer).is_some_and(|stated| stated > newest) {
        let cause = format!("containerd {} does not start with an import of a version above {newest}", runtime.version);
        renderer.problems.error(&origin(), cause, remedy);
    }
    let Some(plugins) = file.get("plugins").and_then(Item::as_table_like) else { return };
    if runtime.version.line().0 < 2 && plugins.contains_key(Dialect(2).runtime()) {
        let cause = format!("containerd {} lets this import replace every setting of the CRI plugin", runtime.version);
        renderer.problems.error(&origin(), cause, remedy);
    }
    for directories in plugins.iter().filter_map(|(_, plugin)| plugin.get("registry")?.get("config_path")?.as_str()) {
        renderer.problems.check(&origin(), settings.containerd.check_config_path(directories));
    }
}
