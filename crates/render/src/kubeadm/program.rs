//! kubeadm's binary.

use nodeup_types::NodePath;

use crate::component::Component;
use crate::downloads;
use crate::renderer::Renderer;

/// Returns its path. The machine's own is taken to lie beside the machine's kubelet.
pub(crate) fn install(renderer: &mut Renderer<'_>) -> NodePath {
    downloads::install_program(renderer, Component::Kubeadm, renderer.os.bin.clone()).unwrap_or_else(|| {
        let directory = renderer.facts.kubelet_path.as_ref().and_then(NodePath::parent);
        directory.unwrap_or(NodePath::fixed("/usr/bin")).join(Component::Kubeadm.name())
    })
}
