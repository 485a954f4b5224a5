//! Pulls an image with the logins that the kubelet would use.

use nodeup_host::Error;
use nodeup_host::images::{self, Login};
use nodeup_plan::matches_image;
use nodeup_types::NodePath;

use super::{providers, route, split_image};
use crate::Context;

/// Tries each login that a credential provider has for the image, and then containerd's own.
pub(crate) async fn pull(context: &Context<'_>, socket: &NodePath, image: &str) -> Result<(), Error> {
    let hosts = route::of(context, split_image(image).0).unwrap_or_default();
    let mut first_failure = None;
    for answer in providers::ask(context, image).await {
        let offer = match answer {
            Ok(offer) => offer,
            // The provider may be waiting for the instance's role, so this counts as a failure to retry.
            Err(cause) => {
                first_failure.get_or_insert(Error::Transient(format!("cannot pull {image}: {cause}")));
                continue;
            }
        };
        for host in recipients(&hosts, &offer.patterns) {
            match images::pull(socket, image, Some(&Login { host, ..offer.login.clone() })).await {
                Ok(()) => return Ok(()),
                Err(error) => _ = first_failure.get_or_insert(error),
            }
        }
    }
    images::pull(socket, image, None).await.map_err(|error| first_failure.unwrap_or(error))
}

/// containerd offers a pull's login to every host that asks, unless the pull names one. A provider's is for the
/// mirrors that it also matches, or else for the registry. None, for any host, is left where there are only mirrors.
pub(crate) fn recipients(hosts: &[route::Host], patterns: &[String]) -> Vec<Option<String>> {
    let is_matched = |host: &&route::Host| host.is_mirror && patterns.iter().any(|it| matches_image(it, &host.address));
    let mirrors: Vec<_> = hosts.iter().filter(is_matched).map(|host| Some(host.address.clone())).collect();
    let registry = hosts.iter().find(|host| !host.is_mirror).map(|host| host.address.clone());
    if mirrors.is_empty() { vec![registry] } else { mirrors }
}
