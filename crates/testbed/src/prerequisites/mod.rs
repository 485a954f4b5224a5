//! Everything the testbed takes from the network, fetched once and kept outside the checkout.
//!
//! Each cache entry is keyed by the source file that builds it, so editing a recipe rebuilds its entry.

mod architecture;
mod aws_cli;
mod cache;
pub(super) mod debian_11;
pub(super) mod kubeadm_images;
mod kubernetes;
mod packages;
mod release;
mod rootfs;
mod seaweedfs;
pub(super) mod vm;

use std::path::{Path, PathBuf};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, anyhow, ensure};

pub use self::architecture::ARCH;
pub use self::aws_cli::aws_cli;
use self::cache::Cache;
pub use self::kubeadm_images::ETCD_TAG;
pub use self::release::Release;
pub use self::seaweedfs::seaweedfs;
pub use self::vm::VmOs;
use crate::debian;
use crate::host_tools::{self, Tool};

const HOST_TOOLS: &[Tool] = &[
    Tool { file: "apt-get", package: "apt" },
    Tool { file: "cmp", package: "diffutils" },
    Tool { file: "curl", package: "curl" },
    Tool { file: "dpkg-deb", package: "dpkg" },
    Tool { file: "ip", package: "iproute2" },
    Tool { file: "mmdebstrap", package: "mmdebstrap" },
    Tool { file: "mount", package: "mount" },
    Tool { file: "nsenter", package: "util-linux" },
    Tool { file: "openssl", package: "openssl" },
    host_tools::SWTPM,
    Tool { file: "unshare", package: "util-linux" },
    Tool { file: debian::KEYRING, package: "debian-archive-keyring" },
];

/// A cached program.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    /// Its real upstream version, such as `2.1.9`.
    pub version: String,
}

/// Where the prerequisites are, and their versions.
#[derive(Clone, Debug)]
pub struct Prerequisites {
    /// The directories that [`prepare`] needs to find, to work without a network.
    pub(super) cache_entries: [PathBuf; 3],
    pub rootfs: PathBuf,
    pub containerd_1_7: Release,
    pub containerd_2: Release,
    /// What stands in for the static build of containerd 2, in a cluster whose nodes need that.
    pub containerd_static: Option<Release>,
    pub runc: Release,
    pub cni: Release,
    pub kubelet: Release,
    pub kubeadm: Release,
    /// The kubelet and kubeadm of each version that a cluster for kubeadm has asked for.
    pub(super) more_kubernetes: Vec<Release>,
    pub kubectl: Program,
    pub kube_apiserver: Program,
    pub kube_controller_manager: Program,
    pub etcd: Program,
    pub registry: Program,
    pub busybox: Program,
    pub ignition: Program,
    pub ignition_validate: Program,
}

/// Fetches whatever the cache lacks. With a full cache it takes milliseconds and uses no network.
pub fn prepare() -> Result<Prerequisites> {
    ensure!(host_tools::is_root(), "the testbed makes namespaces and mounts, which needs root; run this with sudo");
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("cache"))?;
    host_tools::require(HOST_TOOLS)?;
    host_tools::require(&host_tools::CONFIG_DRIVE_TOOLS)?;
    let [rootfs, packages, kubernetes] = thread::scope(|scope| {
        let cache = &cache;
        [rootfs::fetch, packages::fetch, kubernetes::fetch]
            .map(|fetch| scope.spawn(move || fetch(cache)))
            .map(|thread| thread.join().unwrap_or_else(|_| Err(anyhow!("a fetch panicked"))))
    });
    Prerequisites::load(rootfs?, &packages?, &kubernetes?)
}

impl Prerequisites {
    fn load(rootfs: PathBuf, packages: &Path, kubernetes: &Path) -> Result<Self> {
        let read = |file: PathBuf| {
            fs::read_to_string(&file)
                .with_context(|| format!("cannot read {}; delete the cache to fetch it again", file.display()))
        };
        let packaged = |package: &str, path: &str| -> Result<Program> {
            let dir = packages.join(package);
            Ok(Program { path: dir.join(path), version: read(dir.join("version"))? })
        };
        let released = |package: &str, path: &str| -> Result<Release> {
            let Program { path, version } = packaged(package, path)?;
            let dir = packages.join(package);
            Ok(Release { path, version, download: dir.join("release"), sha256: read(dir.join("release.sha256"))? })
        };
        let component = |name: &str| Program { path: kubernetes.join(name), version: kubernetes::VERSION.into() };
        let [kubelet, kubeadm] = kubernetes::releases(kubernetes, kubernetes::VERSION)?;
        Ok(Self {
            cache_entries: [rootfs.clone(), packages.into(), kubernetes.into()],
            rootfs,
            containerd_1_7: released("containerd-1.7", "usr/bin/containerd")?,
            containerd_2: released("containerd-2", "usr/bin/containerd")?,
            containerd_static: None,
            runc: released("runc", "usr/sbin/runc")?,
            cni: released("cni", "usr/lib/cni")?,
            kubelet,
            kubeadm,
            more_kubernetes: Vec::new(),
            kubectl: component("kubectl"),
            kube_apiserver: component("kube-apiserver"),
            kube_controller_manager: component("kube-controller-manager"),
            etcd: Program { path: kubernetes.join("etcd"), version: read(kubernetes.join("etcd.version"))? },
            registry: packaged("registry", "usr/bin/docker-registry")?,
            busybox: packaged("busybox", "usr/bin/busybox")?,
            ignition: packaged("ignition", "usr/lib/dracut/modules.d/30ignition/ignition")?,
            ignition_validate: packaged("ignition", "usr/bin/ignition-validate")?,
        })
    }
}

impl fmt::Display for Prerequisites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, version, path) in [
            ("containerd", &self.containerd_2.version, &self.containerd_2.path),
            ("containerd", &self.containerd_1_7.version, &self.containerd_1_7.path),
            ("runc", &self.runc.version, &self.runc.path),
            ("CNI plugins", &self.cni.version, &self.cni.path),
            ("Kubernetes", &self.kubelet.version, &self.kubelet.path),
            ("etcd", &self.etcd.version, &self.etcd.path),
            ("registry", &self.registry.version, &self.registry.path),
            ("busybox", &self.busybox.version, &self.busybox.path),
            ("Ignition", &self.ignition_validate.version, &self.ignition_validate.path),
        ] {
            writeln!(f, "{name:12} {version:8} {}", path.display())?;
        }
        write!(f, "{:21} {}", "node OS", self.rootfs.display())
    }
}
