//! Puts the proxy and the CAs of a node's local layers in force for the layers that it fetches.

use nodeup_config::Config;
use nodeup_fetch::{Fetcher, Options};
use nodeup_plan::{ProxyUrl, Source, check_trusted_ca};
use nodeup_render::settings::{ProxyUser, Settings};

use super::{Location, Place};

/// What cannot be read here is left for the run to report.
pub(crate) fn of_local_layers(fetcher: Fetcher, locations: &[String]) -> Fetcher {
    let locations = Location::parse_all(locations).unwrap_or_default();
    if !locations.iter().any(|location| matches!(location.place, Place::Url(_))) {
        return fetcher;
    }
    // A pipe can be read only once.
    let is_pipe =
        |location: &&Location| matches!(&location.place, Place::Path(path) if !path.is_file() && !path.is_dir());
    let inputs = locations.iter().filter(|location| !is_pipe(location)).flat_map(Location::read_local).flatten();
    let mut layers = nodeup_eks::Layers::default();
    inputs.for_each(|input| _ = layers.add_file(input));
    let config = Config::read(&layers.native);
    fetcher.with_options(|options| apply(config.settings(), options))
}

pub(crate) fn apply(settings: &Settings, options: &mut Options) {
    if let Some(proxy) = settings.proxy.as_ref().filter(|proxy| proxy.users.contains(&ProxyUser::Downloads))
        && let Some(url) = read(&proxy.url).and_then(|url| ProxyUrl::parse(&url).ok())
    {
        options.proxy = Some(url.expose().into());
        options.no_proxy.extend(settings.cluster.networks.iter().chain(&proxy.no_proxy).cloned());
    }
    for pem in settings.trusted_cas.iter().filter_map(read).filter(|pem| check_trusted_ca(pem).is_ok()) {
        options.extra_roots.extend(pem.into_iter().chain(*b"\n"));
    }
}

/// No command is run for a config that is not whole yet.
pub(crate) fn read(source: &Source) -> Option<Vec<u8>> {
    match source {
        Source::Inline(content) => Some(content.expose().to_vec()),
        Source::File(path) => std::fs::read(path.as_str()).ok(),
        Source::Env(name) => std::env::var(name).ok().map(String::into_bytes),
        Source::Exec(_) | Source::Urls { .. } => None,
    }
}
