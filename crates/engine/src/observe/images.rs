//! Asks containerd for the images that the plan or the state names.

use std::collections::BTreeSet;

use nodeup_host::{cri, images};
use nodeup_plan::Image;

use crate::observed::Images;
use crate::{Context, Error};

pub(crate) async fn images(context: &Context<'_>) -> Result<Images, Error> {
    let (plan, socket, mut found) = (context.plan, context.runtime_socket(), Images::default());
    for image in plan.images.values() {
        if let Image::ImportFile { path, .. } = image {
            found.archives.extend(context.root.digest(path).map(|digest| (path.clone(), digest)));
        }
    }
    found.is_serving = cri::probe(&socket).await == cri::Readiness::Serving;
    if !found.is_serving {
        return Ok(found);
    }
    let is_archive = |key: &&String| plan.images.get(*key).is_some_and(|image| *image != Image::Pull);
    let named = plan.images.keys().chain(&plan.pinned_images).filter(|key| !is_archive(key));
    let imported = plan.images.keys().filter_map(|key| context.state.effects.images.get(key)).flat_map(|it| &it.names);
    let mut pending: Vec<String> = named.chain(imported).chain(&context.state.effects.pinned).cloned().collect();
    let mut asked = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if asked.insert(name.clone())
            && let Some(status) = images::status(&socket, &name).await?
        {
            // The plan's own images are pinned by their ID too.
            pending.extend((!plan.images.is_empty()).then(|| status.id.clone()));
            found.present.insert(name, status);
        }
    }
    Ok(found)
}
