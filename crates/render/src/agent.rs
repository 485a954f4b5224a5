//! The release of nodeup that a config asks for.

use nodeup_plan::{Download, Facts, Packing};
use nodeup_types::{Problems, Version};

use crate::downloads::pinned_download;
use crate::renderer::Renderer;
use crate::settings::Settings;

/// The version of this program.
pub fn own_version() -> Option<Version> {
    env!("CARGO_PKG_VERSION").parse().ok()
}

/// The binary that a node is to run. It does not depend on the other settings, so it is known for a config that only
/// that binary can read.
pub fn agent_download(settings: &Settings, facts: &Facts) -> Option<Download> {
    let mut problems = Problems::default();
    let mut renderer = Renderer::new(settings, facts, &mut problems);
    render(&mut renderer);
    crate::downloads::use_mirror(settings, &mut renderer.plan, renderer.problems);
    let agent = renderer.plan.agent;
    agent.filter(|_| !problems.has_errors())
}

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let agent = &renderer.settings.agent;
    match (&agent.version, &agent.download) {
        (None, None) => {}
        (Some(version), None) => {
            if let Some(own) = own_version().filter(|own| *own < version.value) {
                let cause = format!("this config needs nodeup {}, and this is {own}", version.value);
                renderer.problems.error(&version.origin, cause, "install that, or add `agent.download`");
            }
        }
        (_, Some(download)) if download.urls.is_empty() => {
            renderer.problems.error(&download.origin, "nodeup has no publisher to download from", "add `urls`");
        }
        (None, Some(download)) => {
            renderer.problems.error(&download.origin, "this does not say which release it is", "add `agent.version`");
        }
        (Some(version), Some(download)) => {
            let download = pinned_download(renderer, version, download, Packing::Plain);
            renderer.plan.agent = Some(download);
        }
    }
}
