//! kubeadm, and the control plane that it builds.

mod configuration;
mod control_plane;
pub(crate) mod program;
mod worker;

pub(crate) use self::control_plane::expected_settings;
use crate::renderer::Renderer;

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    if renderer.settings.kubeadm.is_none() {
        return;
    }
    let kubeadm = program::install(renderer);
    if let Some(settings) = &renderer.settings.control_plane {
        renderer.plan.control_plane = control_plane::render(renderer, settings, kubeadm);
    }
    worker::render(renderer);
}
