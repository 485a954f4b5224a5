//! kubeadm, and the control plane that it builds.

pub(crate) mod program;
mod worker;

use crate::renderer::Renderer;

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    if renderer.settings.kubeadm.is_some() {
        program::install(renderer);
    }
    worker::render(renderer);
}
