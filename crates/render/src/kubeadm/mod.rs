//! kubeadm, and the control plane that it builds.

mod configuration;
mod control_plane;
pub(crate) mod program;
mod worker;

pub(crate) use self::control_plane::expected_settings;
pub use self::control_plane::patch_holds_secret;
use crate::renderer::Renderer;

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let kubeadm = renderer.settings.kubeadm.is_some().then(|| program::install(renderer));
    match renderer.settings.control_plane.as_ref().zip(kubeadm) {
        Some((settings, kubeadm)) => renderer.plan.control_plane = control_plane::render(renderer, settings, kubeadm),
        None => worker::render(renderer),
    }
}
