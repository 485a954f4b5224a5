//! The layers of the images that kubeadm runs, fetched only when a cluster asks for them.
//!
//! Each image has glibc from the nodes' operating system and one program. As upstream's, it has no shell. Layers
//! are not compressed, since a node is short of processor time and not of bandwidth.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tar::Builder;

use super::cache::Cache;
use super::{ARCH, Prerequisites, kubernetes};
use crate::debian::Archive;
use crate::digest::sha256_file;
use crate::node::DiskFile;

/// The tag of `registry.k8s.io/etcd`, for kubeadm's `etcd.local.imageTag`. The image holds Debian's etcd 3.5.
pub const ETCD_TAG: &str = "3.5.16-0";

const VERSIONS: [&str; 2] = ["1.33.4", kubernetes::VERSION];
const COMPONENTS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];

const LOADER: &str =
    if cfg!(target_arch = "aarch64") { "lib/ld-linux-aarch64.so.1" } else { "lib64/ld-linux-x86-64.so.2" };
const GLIBC: [&str; 5] = ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2"];
const IPTABLES_LIBRARIES: [&str; 3] = ["libmnl.so.0", "libnftnl.so.11", "libxtables.so.12"];
const IPTABLES_COMMANDS: [&str; 6] =
    ["iptables", "iptables-restore", "iptables-save", "ip6tables", "ip6tables-restore", "ip6tables-save"];

pub(crate) struct Image {
    pub(crate) name: &'static str,
    pub(crate) tag: String,
    pub(crate) layers: Vec<Layer>,
}

#[derive(Clone)]
pub(crate) struct Layer {
    pub(crate) path: PathBuf,
    pub(crate) sha256: String,
}

/// Returns the images of these versions and of etcd, and adds each version's kubelet and kubeadm to `builds`.
pub(crate) fn fetch(builds: &mut Prerequisites, versions: &[&str]) -> Result<Vec<Image>> {
    for version in versions {
        ensure!(VERSIONS.contains(version), "the testbed has no Kubernetes {version}; use {}", VERSIONS.join(" or "));
    }
    // A cache of its own, so that no other cluster waits for its lock.
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("kubeadm-cache"))?;
    let recipe = |input: &str| format!("{}{input}", include_str!("kubeadm_images.rs"));
    let debian = cache.entry("debian", &recipe(&builds.rootfs.to_string_lossy()), |entry, scratch| {
        build_system_layers(&builds.rootfs, entry)?;
        build_etcd_layer(entry, scratch)
    })?;
    let (glibc, iptables) = (Layer::load(&debian, "glibc")?, Layer::load(&debian, "iptables")?);
    let layers = vec![glibc.clone(), Layer::load(&debian, "etcd")?];
    let mut images = vec![Image { name: "etcd", tag: ETCD_TAG.into(), layers }];
    for version in versions {
        let build = |entry: &Path, scratch: &Path| build_release(version, entry, scratch);
        let release = cache.entry(&format!("kubernetes-{version}"), &recipe(include_str!("kubernetes.rs")), build)?;
        builds.more_kubernetes.extend(kubernetes::releases(&release, version)?);
        for name in COMPONENTS {
            let mut layers = vec![glibc.clone()];
            layers.extend((name == "kube-proxy").then(|| iptables.clone()));
            layers.push(Layer::load(&release, name)?);
            images.push(Image { name, tag: format!("v{version}"), layers });
        }
    }
    Ok(images)
}

fn build_release(version: &str, entry: &Path, scratch: &Path) -> Result<()> {
    kubernetes::fetch_programs(version, &[&COMPONENTS[..], &["kubeadm", "kubelet"]].concat(), entry, scratch)?;
    for name in COMPONENTS {
        Layer::build(entry, name, |layer| add_program(layer, entry, name))?;
        fs::remove_file(entry.join(name))?;
    }
    Ok(())
}

fn build_etcd_layer(entry: &Path, scratch: &Path) -> Result<()> {
    let (archive, unpacked) = (Archive::open(scratch, &["trixie"], ARCH)?, scratch.join("etcd"));
    for package in ["etcd-server/trixie", "etcd-client/trixie"] {
        archive.unpack(package, &unpacked)?;
    }
    let programs = unpacked.join("usr/bin");
    Layer::build(entry, "etcd", |layer| {
        ["etcd", "etcdctl", "etcdutl"].iter().try_for_each(|name| add_program(layer, &programs, name))
    })
}

fn build_system_layers(rootfs: &Path, entry: &Path) -> Result<()> {
    let libraries = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let copy = |layer: &mut Tar, path: &str| add_file(layer, &rootfs.join(path), path);
    Layer::build(entry, "glibc", |layer| {
        copy(layer, LOADER)?;
        GLIBC.iter().try_for_each(|name| copy(layer, &format!("{libraries}/{name}")))
    })?;
    Layer::build(entry, "iptables", |layer| {
        IPTABLES_LIBRARIES.iter().try_for_each(|name| copy(layer, &format!("{libraries}/{name}")))?;
        for extension in fs::read_dir(rootfs.join(&libraries).join("xtables"))? {
            copy(layer, &format!("{libraries}/xtables/{}", extension?.file_name().display()))?;
        }
        let program = rootfs.join("usr/sbin/xtables-nft-multi");
        IPTABLES_COMMANDS.iter().try_for_each(|name| add_file(layer, &program, &format!("usr/sbin/{name}")))
    })
}

type Tar = Builder<BufWriter<File>>;

fn add_program(layer: &mut Tar, dir: &Path, name: &str) -> Result<()> {
    add_file(layer, &dir.join(name), &format!("usr/local/bin/{name}"))
}

fn add_file(layer: &mut Tar, source: &Path, path: &str) -> Result<()> {
    DiskFile::new(path, source, 0o755).append_to(layer).with_context(|| format!("cannot copy {}", source.display()))
}

impl Layer {
    fn build(entry: &Path, name: &str, fill: impl FnOnce(&mut Tar) -> Result<()>) -> Result<()> {
        let path = entry.join(format!("{name}.tar"));
        let mut layer = Builder::new(BufWriter::new(File::create(&path)?));
        fill(&mut layer)?;
        layer.into_inner()?.flush()?;
        Ok(fs::write(path.with_extension("sha256"), sha256_file(&path)?)?)
    }

    fn load(entry: &Path, name: &str) -> Result<Self> {
        let path = entry.join(format!("{name}.tar"));
        let sha256 = fs::read_to_string(path.with_extension("sha256"))
            .with_context(|| format!("{} has no checksum; delete the cache to fetch it again", path.display()))?;
        Ok(Self { path, sha256 })
    }
}
