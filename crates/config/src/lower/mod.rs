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

use std::net::IpAddr;

use nodeup_render::settings::{self, NodeAddress, PinnedDownload, RegistryMirrors, Settings};
use nodeup_types::Located;

use crate::document::{Containerd, Document, Kubelet, Node, Program};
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
    let rollout = match &control_plane {
        Some(control_plane) => rollout::of_control_plane(document.rollout.located(), &control_plane.origin, problems),
        None => document.rollout.located().and_then(|keys| rollout::lower(keys, problems)),
    };
    let mut settings = Settings {
        cluster: cluster.map(|cluster| cluster::lower(cluster, control_plane.as_mut(), problems)).unwrap_or_default(),
        node: node(document.node.or_default(), problems),
        kubelet: kubelet.map(|section| self::kubelet(section, problems)).unwrap_or_default(),
        containerd: containerd(document.containerd.or_default(), problems),
        runc: program(document.runc.or_default(), problems),
        cni: program(document.cni.or_default(), problems),
        crictl: document.crictl.value().map(|keys| program(keys, problems)),
        kubeadm: document.kubeadm.value().map(|keys| program(keys, problems)),
        hooks: document.hooks.or_default().into_iter().filter_map(|hook| hooks::lower(hook, problems)).collect(),
        files: document.files.or_default().into_iter().filter_map(|file| files::lower(file, problems)).collect(),
        proxy: document.proxy.located().and_then(|proxy| network::proxy(proxy, problems)),
        trusted_cas: network::trusted_cas(document.trust.or_default(), problems),
        sysctls: document.sysctls.or_default().into_pairs(),
        kernel_modules: document.kernel_modules.or_default(),
        packages: document.packages.or_default(),
        volumes: document.volumes.or_default().into_iter().filter_map(|one| machine::volume(one, problems)).collect(),
        images: document.images.or_default().into_iter().filter_map(|one| machine::image(one, problems)).collect(),
        discarded: document.take_over.or_default().discard.or_default(),
        control_plane: None,
        rollout,
        wait_for_ready: wait.ready.or_default(),
        timeout,
    };
    if settings.is_joined_by_kubeadm() {
        settings.kubeadm.get_or_insert_default();
    }
    if let Some((control_plane, is_tainted)) = control_plane.zip(is_tainted) {
        control_plane::add(&mut settings, control_plane, is_tainted);
    }
    rollout::refuse_public_kubeconfig(&settings, problems);
    settings
}

fn node(node: Node, problems: &mut Findings) -> settings::Node {
    node.address.refuse_beside("interface", &node.interface, problems);
    let addresses = node.address.located().map(|addresses| {
        let families = addresses.0.iter().map(|address| address.is_ipv4()).collect::<std::collections::BTreeSet<_>>();
        if families.len() < addresses.0.len() {
            problems.error(&addresses.origin, "a node has one address of each family at most", "keep one");
        }
        if addresses.0.len() > 1 && addresses.0.iter().any(IpAddr::is_unspecified) {
            let cause = "the kubelet takes 0.0.0.0 or :: only alone";
            problems.error(&addresses.origin, cause, "give both addresses, or use `interface`");
        }
        let is_link_local = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        if addresses.0.iter().any(|address| address.is_loopback() || address.is_multicast() || is_link_local(address)) {
            problems.error(
                &addresses.origin,
                "the kubelet refuses a loopback, link-local or multicast address",
                "give the machine's own",
            );
        }
        NodeAddress::Given(addresses.value.0)
    });
    settings::Node {
        role: node.role.value(),
        cloud: node.cloud.value().and_then(|cloud| cloud.0),
        name: node.name.located(),
        provider_id: node.provider_id.located(),
        address: addresses.or(node.interface.located().map(NodeAddress::OfInterface)),
        os: node.os.value(),
        swap: node.swap.located(),
        labels: node.labels.or_default().into_pairs(),
        taints: node.taints.or_default(),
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
        allow_skew: kubelet.allow_skew.or_default(),
        root_dir: kubelet.root_dir.value(),
        config: kubelet.config.or_default(),
        flags: kubelet.flags.or_default().into_pairs(),
        environment: kubelet.environment.or_default().into_pairs(),
        credential_providers: providers.filter_map(|provider| registries::provider(provider, problems)).collect(),
    }
}

fn containerd(containerd: Containerd, problems: &mut Findings) -> settings::Containerd {
    let Containerd { version, download, install, .. } = containerd;
    let mirrors = containerd.registry_mirrors.or_default().0.into_iter();
    let mut hosts = containerd.registries.or_default().0;
    hosts.sort_by(|(left, _), (right, _)| left.value.cmp(&right.value));
    let runtimes = containerd.runtimes.or_default().0.into_iter().map(|(name, keys)| settings::ContainerRuntime {
        name,
        kind: keys.kind.value(),
        binary: keys.binary.value(),
        config_file: keys.config_file.value(),
        is_default: keys.is_default.or_default(),
    });
    settings::Containerd {
        runtimes: runtimes.collect(),
        program: program(Program { version, download, install }, problems),
        sandbox_image: containerd.sandbox_image.located(),
        config: containerd.config.or_default().0,
        mirrors: mirrors.map(|(registry, mirrors)| RegistryMirrors { registry, mirrors }).collect(),
        registries: hosts.into_iter().map(|(host, keys)| registries::registry(host, keys, problems)).collect(),
        index: Default::default(),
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
