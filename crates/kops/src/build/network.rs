//! Names for the control plane, and what the CNIs need of the host.

use std::net::IpAddr;

use nodeup_plan::{File, Unit, UnitSource, Wanted};
use nodeup_types::{Invalid, Located, Mode, NodePath};

use super::builder::Builder;
use super::certificates::{Pair, Request, read_only};
use crate::boot::Role;
use crate::distribution::Project;
use crate::go::AS_WRITTEN;

pub(super) const CILIUM_CA: &str = "etcd-clients-ca-cilium";

pub(super) fn build(builder: &mut Builder<'_>) {
    let (os, networking) = (builder.os, &builder.node.networking);
    hosts(builder);
    let encrypts = networking.calico.as_ref().is_some_and(|calico| calico.uses_wireguard != Some(false));
    if encrypts && os.project == Project::Ubuntu && !networking.is_ipv6() {
        builder.packages(["wireguard"]);
    }
    if builder.node.uses_cilium_etcd {
        cilium_etcd(builder);
    }
    if networking.cilium.is_some() && !builder.facts.bpf_mounted {
        builder.unit("sys-fs-bpf.mount", mount("bpffs", "/sys/fs/bpf", "bpf"));
    }
    if networking.cilium.is_some() && !builder.facts.cilium_cgroup_mounted {
        builder.unit("run-cilium-cgroupv2.mount", mount("cgroup2", "/run/cilium/cgroupv2", "cgroup2"));
    }
    if networking.kube_router.is_some() {
        let kubeconfig = builder.kubeconfig("kube-router", Request::client("system:kube-router"));
        builder.file("/var/lib/kube-router/kubeconfig", kubeconfig);
        // kube-router looks for the routing tables' names where newer releases of iproute2 keep them.
        if matches!((os.project, os.major), (Project::Debian, ..=12) | (Project::Ubuntu, ..=24)) {
            builder.plan.links.insert(NodePath::fixed("/usr/share/iproute2"), NodePath::fixed("/etc/iproute2"));
        }
    }
}

fn hosts(builder: &mut Builder<'_>) {
    let (boot, node) = (&builder.boot.document, builder.node);
    let internal = |services: [&str; 2]| services.map(|service| builder.internal_name(service));
    let (api, etcd) = (internal(["api", "kops-controller"]), internal(["main.etcd", "events.etcd"]));
    if builder.is_control_plane() && node.uses_no_dns {
        let names = [builder.internal_name("api"), node.api_server.access.public_name.clone()];
        add_hosts(builder, names, &[Located { value: "127.0.0.1".into(), origin: Default::default() }]);
    } else {
        add_hosts(builder, api, &boot.api_addresses);
    }
    if builder.boot.role == Role::ApiServer {
        add_hosts(builder, etcd, &boot.etcd_addresses);
    }
}

fn add_hosts(builder: &mut Builder<'_>, names: [String; 2], written: &[Located<String>]) {
    let parse = |text: &str| text.parse().map_err(|_| Invalid::new("this is not an IP address", AS_WRITTEN));
    let addresses: Vec<IpAddr> =
        written.iter().filter_map(|text| builder.or_warn(&text.origin, "left out", parse(text))).collect();
    let is_name =
        |name: &String| !name.is_empty() && name.chars().all(|letter| letter.is_ascii_graphic() && letter != '#');
    for name in names.into_iter().filter(|name| is_name(name) && !addresses.is_empty()) {
        builder.plan.hosts.insert(name, addresses.clone());
    }
}

fn cilium_etcd(builder: &mut Builder<'_>) {
    let (directory, name) = (NodePath::fixed("/etc/kubernetes/pki/cilium"), "etcd-client-cilium");
    let bundle = builder.bundle(CILIUM_CA);
    builder.file(directory.join("etcd-ca.crt"), File::text(bundle).mode(Mode::PRIVATE));
    let pair = builder.certificate(name, Request::client("cilium").signed_by(CILIUM_CA));
    let key = if builder.has_api_server() { pair.key } else { read_only(pair.key) };
    builder.pair(&directory.join(name), Pair { key, ..pair });
}

/// A change of this text would restart the unit, and so unmount what Cilium is using.
fn mount(what: &str, path: &str, kind: &str) -> Unit {
    let text = format!(
        "[Unit]\nDescription={path}, for Cilium\nDefaultDependencies=no\nBefore=local-fs.target umount.target kubelet.service\n\n\
         [Mount]\nWhat={what}\nWhere={path}\nType={kind}\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    Unit::new(UnitSource::Text(text), Wanted::Running)
}
