//! What Amazon Linux's EKS image has, and what any other machine gets in its place.

use nodeup_plan::{EksFacts, Facts, Image, Instance, PackageManager, Proxy};
use nodeup_render::parts::{CONTAINERD_DROP_IN, LOGIND_DROP_IN, NETWORKD_DROP_IN, file_with_banner};
use nodeup_render::settings::{Program, Settings};
use nodeup_types::{NodePath, Origin, Problems, Version};

use crate::files::Files;
use crate::node::{Node, implied};

/// The image's copy of its sandbox image.
pub const PAUSE_ARCHIVE: &str = "/etc/eks/pause.tar";
/// The sandbox image in that archive. No registry has it.
pub const LOCAL_PAUSE: &str = "localhost/kubernetes/pause:latest";
const PUBLIC_PAUSE: &str = "public.ecr.aws/eks-distro/kubernetes/pause:3.10";
const UNATTENDED_UPGRADES_MASK: &str = "/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf";

/// The machine that offline commands assume for a NodeConfig: the EKS image on an m5.large.
pub fn image_facts() -> Facts {
    Facts {
        os_id: "amzn".into(),
        os_version_id: "2023".into(),
        containerd_path: Some(NodePath::fixed("/usr/bin/containerd")),
        containerd_version: Some(Version::new(2, 1, 4)),
        containerd_unit: Some(NodePath::fixed("/usr/lib/systemd/system/containerd.service")),
        kubelet_path: Some(NodePath::fixed("/usr/bin/kubelet")),
        instance: Instance { instance_type: "m5.large".into(), ..Instance::default() },
        eks: EksFacts { eks_image: Some(true), kubelet_version: Some(Version::new(1, 34, 3)), ..EksFacts::default() },
        ..Facts::default()
    }
}

pub(crate) fn is_eks_image(facts: &Facts) -> bool {
    facts.eks.eks_image.unwrap_or(facts.os_id == "amzn" && facts.kubelet_path.is_some())
}

pub(crate) fn sandbox_image(facts: &Facts) -> &'static str {
    if is_eks_image(facts) { LOCAL_PAUSE } else { PUBLIC_PAUSE }
}

/// Whether nodeup installs a program: if a native layer asks for it, or else if it `is_missing`.
pub(crate) fn installs(program: &Program, is_missing: bool) -> bool {
    let by_default = is_missing || program.version.is_some() || program.download.is_some();
    program.install.as_ref().map_or(by_default, |install| install.value)
}

pub(crate) fn kubelet_version(native: &Settings, facts: &Facts) -> Option<Version> {
    let program = &native.kubelet.program;
    let own = facts.eks.kubelet_version.clone().filter(|_| !installs(program, facts.kubelet_path.is_none()));
    own.or(program.version.as_deref().cloned())
}

pub(crate) fn lower(Node { native, facts, .. }: Node<'_>, settings: &mut Settings, problems: &mut Problems) {
    let decide = |program: &mut Program, key: &str, is_missing: bool| {
        let installs = installs(program, is_missing);
        program.install.get_or_insert(implied(key, installs)).value
    };
    let installs_kubelet = decide(&mut settings.kubelet.program, "kubelet.install", facts.kubelet_path.is_none());
    let installs_containerd =
        decide(&mut settings.containerd.program, "containerd.install", facts.containerd_path.is_none());
    decide(&mut settings.runc, "runc.install", installs_containerd && !is_eks_image(facts));
    // The VPC CNI brings its own plugins.
    decide(&mut settings.cni, "cni.install", false);

    match kubelet_version(native, facts) {
        Some(version) => settings.kubelet.program.version = Some(implied("kubelet.version", version)),
        None => problems.error(
            &Origin::key("kubelet.version"),
            "a NodeConfig names no version, and this machine has no kubelet whose version is known",
            "add a native layer with `kubelet.version`; or, offline, give `kubeletPath` and `kubeletVersion` in --facts",
        ),
    }
    // nodeadm starts whatever kubelet the image has.
    settings.kubelet.allow_skew |= !installs_kubelet;
}

/// `snapshotter` is None for containerd's usual one.
pub(crate) fn write(node: Node<'_>, files: &mut Files<'_>, snapshotter: Option<String>) {
    // A script may give the kubelet a longer grace period than the config does, so the kubelet sets logind's limit.
    files.plan.files.remove(LOGIND_DROP_IN);
    if node.os().package_manager == Some(PackageManager::Apt) {
        let why =
            "# Empty on purpose. It masks unattended-upgrades' limit, which would override shutdownGracePeriod.\n";
        files.add(UNATTENDED_UPGRADES_MASK, file_with_banner(why));
    }
    if is_eks_image(node.facts) {
        // The image has its own settings for these, and scripts may add to them.
        files.plan.files.remove(NETWORKD_DROP_IN);
        files.plan.files.remove(CONTAINERD_DROP_IN);
        // Its garbage collection may have taken the sandbox image, which no registry has.
        if files.plan.pinned_images.contains(LOCAL_PAUSE) {
            let archive = Image::ImportFile { path: NodePath::fixed(PAUSE_ARCHIVE), snapshotter };
            files.plan.images.insert(PAUSE_ARCHIVE.into(), archive);
        }
    } else {
        let slice = file_with_banner("[Service]\nSlice=runtime.slice\n");
        files.add("/etc/systemd/system/containerd.service.d/00-runtime-slice.conf", slice);
        if node.facts.systemd_networkd {
            // With systemd's default, a pod's interface gets a new address after the VPC CNI has recorded the first.
            let policy = file_with_banner("[Link]\nMACAddressPolicy=none\n");
            files.add("/etc/systemd/network/99-default.link.d/99-no-policy.conf", policy);
        }
    }
    if files.plan.proxy.is_some() {
        files.plan.no_proxy.extend(Proxy::exclusion_for(&node.cluster.server).map(str::to_owned));
    }
}
