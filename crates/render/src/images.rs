//! Images that are to be on the node before the kubelet starts.

use std::collections::BTreeSet;

use nodeup_plan::{Facts, Image, Packing, Plan};
use nodeup_types::Problems;

use crate::containerd::{Runtime, full_image_name};
use crate::downloads;
use crate::renderer::Renderer;
use crate::settings::{Hook, HookForm, ImageSource, Settings};

pub(crate) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    for wanted in &renderer.settings.images {
        let origin = &wanted.source.origin;
        let (key, image) = match &wanted.source.value {
            ImageSource::Registry(name) => {
                let Some(name) = renderer.problems.check(origin, full_image_name(name)) else { continue };
                (name, Image::Pull)
            }
            ImageSource::File(path) => (path.to_string(), Image::ImportFile { path: path.clone(), snapshotter: None }),
            ImageSource::Urls(pinned) => {
                let download = downloads::from_urls(renderer, pinned, origin, Packing::Plain);
                let key = file_name(download.urls.first().map_or("", String::as_str));
                let name = format!("image {key}");
                renderer.plan.downloads.insert(name.clone(), download);
                (key, Image::Import { download: name })
            }
        };
        if renderer.plan.images.insert(key.clone(), image).is_some() {
            renderer.problems.error(
                origin,
                format!("{key} is listed twice"),
                "keep one, or rename one of the archives",
            );
        }
        renderer.plan.pinned_images.extend(wanted.is_pinned.then_some(key));
    }
    pull_images_that_need_a_login(renderer, runtime);
}

/// The images that the config pulls, the sandbox's, and those of its hooks and its static pods.
pub fn needed_images(plan: &Plan, settings: Option<&Settings>) -> BTreeSet<String> {
    let pulled = plan.images.iter().filter(|(_, image)| **image == Image::Pull).map(|(name, _)| name.clone());
    let pinned = plan.pinned_images.iter().filter(|name| !plan.images.contains_key(*name)).cloned();
    let of_pods = plan.static_pods().into_iter().flat_map(|pod| pod.images());
    let names = pulled.chain(pinned).chain(of_pods).chain(settings.into_iter().flat_map(images_of_hooks));
    names.filter_map(|name| full_image_name(&name).ok()).collect()
}

fn images_of_hooks(settings: &Settings) -> Vec<String> {
    let image = |hook: &Hook| match &hook.form {
        HookForm::Container(container) => full_image_name(&container.image).ok(),
        _ => None,
    };
    Renderer::new(settings, &Facts::default(), &mut Problems::default()).own_hooks().filter_map(image).collect()
}

/// containerd asks no credential provider for the sandbox image, and ctr has no login for a container hook's image.
fn pull_images_that_need_a_login(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    let settings = renderer.settings;
    for image in images_of_hooks(settings).into_iter().chain(runtime.sandbox_image.clone()) {
        let mut patterns = settings.kubelet.credential_providers.iter().flat_map(|provider| &provider.match_images);
        if patterns.any(|pattern| nodeup_plan::matches_image(pattern, &image))
            || settings.containerd.has_login_for(image.split('/').next().unwrap_or_default())
        {
            renderer.plan.images.entry(image).or_insert(Image::Pull);
        }
    }
}

/// Returns a URL's file name, without the query or the login, which may be secrets.
fn file_name(url: &str) -> String {
    let path = url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    path.rsplit(['/', '@']).next().unwrap_or_default().into()
}
