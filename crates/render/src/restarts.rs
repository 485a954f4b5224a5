//! The config's files that containerd or the kubelet reads once, at its start, and that therefore restart it.

use nodeup_plan::File;
use nodeup_types::UnitName;

use crate::containerd::Runtime;
use crate::kubelet;
use crate::renderer::Renderer;
use crate::unit_names::{CONTAINERD_UNIT, KUBELET_UNIT};

/// Must run after the config's files are in the plan.
pub(crate) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    let files = &mut renderer.plan.files;
    for (path, content) in &runtime.rewritten_imports {
        files.entry(path.clone()).and_modify(|file| file.content = content.clone());
    }
    for path in &runtime.read_at_start {
        files.entry(path.clone()).and_modify(|file| add_restart(file, CONTAINERD_UNIT));
    }
    if let Some(directory) = kubelet::drop_in_directory(renderer.settings) {
        for (_, file) in files.iter_mut().filter(|(path, _)| kubelet::is_drop_in(path, &directory)) {
            add_restart(file, KUBELET_UNIT);
        }
    }
}

fn add_restart(file: &mut File, unit: &'static str) {
    let unit = UnitName::fixed(unit);
    if !file.restarts.contains(&unit) {
        file.restarts.push(unit);
    }
}
