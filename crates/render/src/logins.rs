//! A credential provider's login goes only to the hosts that it is for.
//!
//! The kubelet picks a provider by an image's name, and containerd offers its login to every host on the way.

use std::collections::BTreeMap;

use nodeup_plan::matches_image;
use nodeup_types::{Located, Problems};

use crate::settings::{Containerd, CredentialProvider, Mirror, Registry, RegistryMirrors, Settings};

/// For each registry that has a provider, removes the mirrors and the fallback that its login is not meant for.
pub(crate) fn restrict_mirrors(settings: &mut Settings, problems: &mut Problems) {
    let containerd = &settings.containerd;
    let (mut own_mirrors, mut without_fallback) = (BTreeMap::new(), Vec::new());
    for provider in &settings.kubelet.credential_providers {
        let may_have_login =
            |mirror: &&Mirror| mirror.is_on_the_node() || mirror.host().is_some_and(|it| provider.serves(&it));
        for host in provider.hosts() {
            let mirrors = containerd.mirrors_of(host);
            let registry = Located { value: host.to_owned(), origin: provider.name.origin.clone() };
            let untrusted = mirrors.iter().find(|mirror| !may_have_login(mirror));
            let is_mirror = mirrors.iter().any(|mirror| mirror.host().as_deref() == Some(host));
            match untrusted {
                _ if containerd.mirrors.contains_key(host) || is_mirror => {}
                Some(mirror) if host.contains('*') => problems.error(
                    &mirror.endpoint.origin,
                    format!("this mirror would be offered the login that {} has for {host}", provider.name.value),
                    "list the registries that it serves in place of \"*\", or add it to that provider's `matchImages`",
                ),
                Some(_) if !own_mirrors.contains_key(host) => {
                    let mirrors = mirrors.iter().filter(may_have_login).cloned().collect();
                    own_mirrors.insert(host.to_owned(), RegistryMirrors { registry: registry.clone(), mirrors });
                }
                _ => {}
            }
            let is_cache =
                |mirror: &Mirror| mirror.host().is_some_and(|it| is_cloud_registry(&it) && provider.serves(&it));
            let is_stated =
                [host, "*"].iter().any(|it| containerd.registries.get(*it).is_some_and(|it| it.fallback.is_some()));
            if mirrors.iter().any(is_cache) && !is_cloud_registry(host) && !host.contains('*') && !is_stated {
                without_fallback.push(registry);
            }
        }
    }
    let Containerd { mirrors, registries, .. } = &mut settings.containerd;
    mirrors.extend(own_mirrors);
    for host in without_fallback {
        let fallback = Some(Located { value: false, origin: host.origin.clone() });
        registries.entry(host.value.clone()).or_insert(Registry { host, ..Registry::default() }).fallback = fallback;
    }
}

pub(crate) fn is_ecr(host: &str) -> bool {
    host.contains(".dkr.ecr") || host.contains(".dkr-ecr")
}

/// A registry that takes a cloud's own login, and can be a pull-through cache.
fn is_cloud_registry(host: &str) -> bool {
    is_ecr(host) || [".pkg.dev", ".azurecr.io"].iter().any(|domain| host.ends_with(domain))
}

impl CredentialProvider {
    /// The patterns of its images, without their paths.
    fn hosts(&self) -> impl Iterator<Item = &str> {
        self.match_images.iter().filter_map(|pattern| pattern.split('/').next())
    }

    /// Whether it is asked for some image of this registry.
    pub(crate) fn serves(&self, registry: &str) -> bool {
        self.hosts().any(|host| matches_image(host, registry))
    }
}
