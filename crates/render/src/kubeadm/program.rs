//! kubeadm's binary.

use nodeup_types::NodePath;

use crate::component::Component;
use crate::downloads;
use crate::renderer::Renderer;

/// Returns its path. The machine's own is taken to lie beside the machine's kubelet.
pub(crate) fn install(renderer: &mut Renderer<'_>) -> NodePath {
    let name = Component::Kubeadm.name();
    if downloads::install(renderer, Component::Kubeadm).is_none() {
        let directory = renderer.facts.kubelet_path.as_ref().and_then(NodePath::parent);
        return directory.unwrap_or(NodePath::fixed("/usr/bin")).join(name);
    }
    let ours = renderer.os.bin.join(name);
    renderer.plan.files.insert(ours.clone(), downloads::program(name, None));
    ours
}
