//! The cloud's registry login goes only to the hosts that it is for.
//!
//! The kubelet sends a provider's login with no server's address, so containerd answers the challenge of any host on
//! the way with it (`ParseAuth` in its internal/cri/server/images/image_pull.go). kOps lets that happen. A node cannot
//! mend its config, so nothing is refused here.

use nodeup_plan::{Cloud, File, HOSTS_DIRECTORY, Image, matches_image};
use nodeup_render::parts::{BANNER, mirror_files};
use nodeup_render::settings::{Mirror, Registry, RegistryMirrors};
use nodeup_types::{Located, Mode, NodePath, Problems, Version};

use super::builder::Builder;

pub(super) const ECR: [&str; 7] = [
    "*.dkr.ecr.*.amazonaws.com",
    "*.dkr.ecr.*.amazonaws.com.cn",
    "*.dkr.ecr-fips.*.amazonaws.com",
    "*.dkr.ecr.us-iso-east-1.c2s.ic.gov",
    "*.dkr-ecr.*.on.aws",
    "*.dkr-ecr-fips.*.on.aws",
    "*.dkr-ecr.*.on.amazonwebservices.com.cn",
];
/// The `hosts.toml` of each registry that the wrapper has given a directory.
const MIRRORS_WITH_LOGIN: &str = "/etc/containerd/hosts-with-login.toml";
/// This registry never asks for a login, so containerd never offers it one.
const ANONYMOUS: &str = "registry.k8s.io";

/// Removes the mirrors of `"*"` for the registries that match `patterns`, except mirrors that are on the node or match
/// too. Returns the name of the wrapper that the kubelet must run in place of `provider`, if one is needed.
pub(super) fn wrap(builder: &mut Builder<'_>, provider: &NodePath, patterns: &[&str]) -> Option<String> {
    let settings = &builder.node.containerd;
    if !builder.writes_mirrors() {
        return None;
    }
    let endpoints = ["*", "_default"].iter().find_map(|key| settings.mirrors.get(*key))?;
    let usable = endpoints.iter().cloned().map(Mirror::at).filter(|mirror| mirror.host().is_some());
    let (mirrors, untrusted_mirrors): (Vec<_>, Vec<_>) = usable.partition(|mirror| is_trusted(mirror, patterns));
    builder.problems.warn(
        &untrusted_mirrors.first()?.endpoint.origin,
        format!(
            "pulls with the login of {} pass this mirror by, since it would be offered that login",
            provider.name()
        ),
        "to mirror such a registry all the same, list it by its own name in `registryMirrors`",
    );

    let registry = Located { value: "*".to_owned(), origin: endpoints.origin.clone() };
    let entries = vec![RegistryMirrors { registry, mirrors }];
    for (_, hosts) in mirror_files(entries, Vec::new(), &Version::new(2, 0, 0), &mut Problems::default()) {
        builder.file(MIRRORS_WITH_LOGIN, hosts);
    }

    let script = format!(
        include_str!("text/provider-wrapper.sh.in"),
        provider = provider,
        hosts = HOSTS_DIRECTORY,
        mirrors = MIRRORS_WITH_LOGIN
    );
    builder
        .file(format!("{provider}-wrapper"), File::text(format!("#!/bin/sh\n{BANNER}{script}")).mode(Mode::EXECUTABLE));
    Some(format!("{}-wrapper", provider.name()))
}

/// The logins of the `dockerconfig` secret may be meant for the mirrors too, as with a cache that passes them on. Only
/// the cluster's owner knows, so the mirrors stay.
pub(super) fn warn_of_docker_config(builder: &mut Builder<'_>) {
    let endpoints = ["*", "_default"].iter().filter_map(|key| builder.node.containerd.mirrors.get(*key));
    let mut mirrors = endpoints.flat_map(|endpoints| endpoints.iter().cloned()).map(Mirror::at);
    if let Some(mirror) = mirrors.find(|mirror| mirror.host().is_some() && !mirror.is_on_the_node()) {
        builder.problems.warn(
            &mirror.endpoint.origin,
            "this mirror is offered each login of the `dockerconfig` secret, when a pull uses one",
            "unless it may have them, list the registries that it serves in place of \"*\"",
        );
    }
}

/// `useECRCredentialsForMirrors` gives ECR's login to the pulls from each mirrored registry. It is for the mirrors, so
/// these pulls must not go on to the registry itself.
pub(super) fn without_fallback(builder: &mut Builder<'_>, entries: &[RegistryMirrors]) -> Vec<Registry> {
    let settings = &builder.node.containerd;
    if builder.boot.cloud != Cloud::Aws || !settings.uses_ecr_for_mirrors || !builder.writes_mirrors() {
        return Vec::new();
    }
    let is_exposed = |entry: &&RegistryMirrors| {
        !["*", "_default", ANONYMOUS].contains(&entry.registry.as_str())
            && !is_among(&ECR, &entry.registry)
            && entry.mirrors.iter().any(|mirror| is_trusted(mirror, &ECR))
    };
    let mut registries = Vec::new();
    for RegistryMirrors { registry: host, .. } in entries.iter().filter(is_exposed) {
        builder.problems.warn(
            &host.origin,
            format!("pulls from {} go only to its mirrors, since it would be offered ECR's login", host.value),
            "see that the mirrors serve all of its images, or turn `useECRCredentialsForMirrors` off",
        );
        // containerd has no login for the sandbox image, and can no longer get it from the registry itself.
        if let Some(image) = &settings.sandbox_image
            && image.split('/').next() == Some(host.as_str())
        {
            builder.plan.images.entry(image.clone()).or_insert(Image::Pull);
        }
        let fallback = Some(Located { value: false, origin: host.origin.clone() });
        registries.push(Registry { host: host.clone(), fallback, ..Registry::default() });
    }
    registries
}

/// Returns the registries whose pulls get ECR's login. One of a registry's mirrors must be in ECR or on the node.
pub(super) fn mirrored_with_ecr<'a>(builder: &Builder<'a>) -> Vec<&'a str> {
    let settings = &builder.node.containerd;
    let has_mirror = |endpoints: &[Located<String>]| {
        !builder.writes_mirrors() || endpoints.iter().cloned().map(Mirror::at).any(|mirror| is_trusted(&mirror, &ECR))
    };
    let mirrored =
        settings.mirrors.iter().filter(|(_, endpoints)| settings.uses_ecr_for_mirrors && has_mirror(endpoints));
    mirrored.map(|(registry, _)| registry.as_str()).collect()
}

/// Whether the login of the registries that match `patterns` may be meant for this mirror.
fn is_trusted(mirror: &Mirror, patterns: &[&str]) -> bool {
    mirror.is_on_the_node() || mirror.host().is_some_and(|host| is_among(patterns, &host))
}

fn is_among(patterns: &[&str], host: &str) -> bool {
    patterns.iter().any(|pattern| matches_image(pattern, host.trim_end_matches(":443")))
}
