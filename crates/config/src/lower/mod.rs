//! Turns the document into settings, and makes the checks that span several keys.

mod checks;
mod cluster;
mod control_plane;
mod files;
mod hooks;
mod machine;
mod network;
mod registries;
mod rollout;

use std::collections::BTreeSet;
use std::net::IpAddr;

use nodeup_render::settings::{self, PinnedDownload, RegistryMirrors, Settings};
use nodeup_types::Located;

use self::registries::registry;
use crate::document::{Agent, Containerd, Document, Kubelet, Program};
use crate::download::Download;
use crate::findings::{Findings, Kind};

pub(crate) fn settings(document: Located<Document>, problems: &mut Findings) -> Settings {
    let Located { value: document, origin } = document;
    document.api_version.required("apiVersion", &origin, "add `apiVersion: nodeup/v1`", problems);
    document.kind.required("kind", &origin, "add `kind: NodeConfig`", problems);
    let cluster =
        document.cluster.required("cluster", &origin, "add it, with apiServer, caHash and bootstrapToken", problems);
    let kubelet = document.kubelet.required("kubelet", &origin, "add it, with the version to run", problems);
    let wait = document.wait.or_default();
    let timeout = wait.timeout.located().map(|timeout| checks::nonzero_timeout(timeout, problems));
    let (mut control_plane, is_tainted) =
        document.control_plane.located().map(|keys| control_plane::lower(keys, problems)).unzip();
    let Agent { version, download } = document.agent.or_default();
    let trust = document.trust.or_default();
    let mut settings = Settings {
        cluster: cluster.map(|cluster| cluster::lower(cluster, control_plane.as_mut(), problems)).unwrap_or_default(),
        node: document.node.or_default().plain,
        kubelet: kubelet.map(|section| self::kubelet(section, problems)).unwrap_or_default(),
        containerd: containerd(document.containerd.or_default(), problems),
        runc: program(document.runc.or_default(), problems),
        cni: program(document.cni.or_default(), problems),
        crictl: document.crictl.value().map(|keys| program(keys, problems)),
        kubeadm: document.kubeadm.value().map(|keys| program(keys, problems)),
        hooks: document.hooks.or_default().into_iter().filter_map(|hook| hooks::lower(hook, problems)).collect(),
        files: document.files.or_default().into_iter().filter_map(|file| files::lower(file, problems)).collect(),
        proxy: document.proxy.located().and_then(|proxy| network::proxy(proxy, problems)),
        trusted_cas: network::trusted_cas(trust.ca.or_default(), problems),
        config_keys: trust.config_keys.located().map(|keys| network::config_keys(keys, problems)),
        volumes: document.volumes.or_default().into_iter().filter_map(|one| machine::volume(one, problems)).collect(),
        images: document.images.or_default().into_iter().filter_map(|one| machine::image(one, problems)).collect(),
        discarded: document.take_over.or_default().discard.or_default(),
        agent: program(Program { version, download, ..Program::default() }, problems),
        downloads: document.downloads.or_default().plain,
        wait_for_ready: wait.ready.or_default(),
        timeout,
        ..document.plain
    };
    rollout::lower(document.rollout.located(), control_plane.as_ref().map(|it| &it.origin), &mut settings, problems);
    check_addresses(&settings.node, problems);
    if settings.is_joined_by_kubeadm() {
        settings.kubeadm.get_or_insert_default();
    }
    if let Some((control_plane, is_tainted)) = control_plane.zip(is_tainted) {
        control_plane::add(&mut settings, control_plane, is_tainted);
    }
    rollout::refuse_public_kubeconfig(&settings, problems);
    settings
}

fn check_addresses(node: &settings::Node, problems: &mut Findings) {
    let (Some(Located { origin, .. }), addresses) = (&node.address, node.addresses()) else { return };
    if node.interface.is_some() {
        problems.refuse_beside(origin, "interface");
    }
    if addresses.iter().map(IpAddr::is_ipv4).collect::<BTreeSet<_>>().len() < addresses.len() {
        problems.error(origin, "a node has one address of each family at most", "keep one");
    }
    if addresses.len() > 1 && addresses.iter().any(IpAddr::is_unspecified) {
        problems.error(origin, "the kubelet takes 0.0.0.0 or :: only alone", "give both addresses, or use `interface`");
    }
    let is_link_local = |address: &IpAddr| match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if addresses.iter().any(|address| address.is_loopback() || address.is_multicast() || is_link_local(address)) {
        let cause = "the kubelet refuses a loopback, link-local or multicast address";
        problems.error(origin, cause, "give the machine's own");
    }
}

fn kubelet(Located { value: kubelet, origin }: Located<Kubelet>, problems: &mut Findings) -> settings::Kubelet {
    if kubelet.version.is_absent() {
        problems.missing("version", &origin, "add the release to run, no newer than the API server");
    }
    let Kubelet { version, download, install, .. } = kubelet;
    let providers = kubelet.credential_providers.or_default().into_iter();
    settings::Kubelet {
        program: program(Program { version, download, install }, problems),
        credential_providers: providers.filter_map(|provider| registries::provider(provider, problems)).collect(),
        ..kubelet.plain
    }
}

fn containerd(containerd: Containerd, problems: &mut Findings) -> settings::Containerd {
    let Containerd { version, download, install, .. } = containerd;
    let mirrors = containerd.registry_mirrors.or_default().0.into_iter();
    let mirrors = mirrors.map(|(registry, mirrors)| RegistryMirrors { registry, mirrors });
    let hosts = containerd.registries.or_default().0.into_iter();
    let runtimes = containerd.runtimes.or_default().0.into_iter();
    settings::Containerd {
        runtimes: runtimes.map(|(name, keys)| settings::ContainerRuntime { name, ..keys.plain }).collect(),
        program: program(Program { version, download, install }, problems),
        config: containerd.config.or_default().0,
        mirrors: mirrors.map(|entry| (entry.registry.value.clone(), entry)).collect(),
        registries: hosts.map(|(host, keys)| (host.value.clone(), registry(host, keys, problems))).collect(),
        ..containerd.plain
    }
}

fn program(program: Program, problems: &mut Findings) -> settings::Program {
    let download = program.download.located().map(|keys| download(keys, problems));
    settings::Program { version: program.version.located(), download, install: program.install.located() }
}

fn download(Located { value: keys, origin }: Located<Download>, problems: &mut Findings) -> Located<PinnedDownload> {
    let is_invalid = keys.sha256.is_invalid();
    let sha256 = keys.sha256.or_default();
    if sha256.is_empty() && !is_invalid {
        problems.error_of_kind(Kind::MissingHash, &origin, "add the file's hash, or let `nodeup pin` add it");
    }
    let urls = keys.urls.or_default().into_iter().map(|url| url.map(|url| url.0)).collect();
    Located { value: PinnedDownload { urls, sha256, pinned_for: keys.pinned_for.located() }, origin }
}
