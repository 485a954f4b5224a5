//! A real image registry: on plain http for mirrors, and over TLS as `registry.k8s.io`.
//!
//! The two processes share one store and one access log. Images are written straight into the store, so the log
//! holds nothing but what nodes asked for.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::digest::sha256;
use crate::network::{GATEWAY, PUBLIC_REGISTRY, PUBLIC_REGISTRY_HOST, REGISTRY_PORT};
use crate::node::DiskFile;
use crate::pki::Authority;
use crate::prerequisites::kubeadm_images::Image;
use crate::prerequisites::{ARCH, Prerequisites};
use crate::program::{Run, SYSTEM_PATH};
use crate::sandbox::{self, Daemon, Sandbox};

const PREFIXES: [&str; 4] = ["", "mirror/images/", "mirror/other/", "plain/"];

/// The other tags of `pause` are those that containerd 1.7 and 2.x and kubeadm ask for by default.
const IMAGES: [(&str, &[&str]); 2] = [("busybox", &["1"]), ("pause", &["1", "3.8", "3.10", "3.10.1", "3.10.2"])];

/// As PID 1, the shell ignores SIGTERM unless it traps it.
const SLEEP: &str = "trap exit TERM; sleep inf & wait";

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub(super) struct Registry {
    store: PathBuf,
    busybox: Vec<u8>,
    access_log: PathBuf,
    _daemons: [Daemon; 2],
}

impl Registry {
    pub(super) fn start(sandbox: &Sandbox, builds: &Prerequisites, authority: &Authority) -> Result<Self> {
        let dir = sandbox.dir.join("registry");
        let (store, busybox) = (dir.join("docker/registry/v2"), busybox_layer(&builds.busybox.path)?);
        IMAGES.iter().try_for_each(|(image, tags)| add_busybox_image(&store, image, tags, &[&busybox]))?;
        let identity = authority.server(PUBLIC_REGISTRY_HOST, vec![PUBLIC_REGISTRY_HOST.into()])?;
        fs::write(dir.join("tls.crt"), identity.certificate.pem())?;
        fs::write(dir.join("tls.key"), identity.key.serialize_pem())?;

        let access_log = sandbox.dir.join("logs/registry-access.log");
        let serve = |name: &str, address: SocketAddr, tls: Value| -> Result<Daemon> {
            let config = dir.join(format!("{name}.json"));
            let settings = json!({
                "version": "0.1",
                "log": {"level": "error"},
                "storage": {"filesystem": {"rootdirectory": dir}},
                "http": {"addr": address.to_string(), "tls": tls},
            });
            fs::write(&config, settings.to_string())?;
            let mut command = sandbox::clean(&builds.registry.path);
            let mut daemon = Daemon::start(sandbox, name, command.arg("serve").arg(config), Some(&access_log))?;
            daemon.wait_for("the registry to listen", || sandbox.on_network(|| Ok(TcpStream::connect(address)?)))?;
            Ok(daemon)
        };
        let tls = json!({"certificate": dir.join("tls.crt"), "key": dir.join("tls.key")});
        let daemons = [
            serve("registry", (GATEWAY, REGISTRY_PORT).into(), json!({}))?,
            serve("registry-tls", (PUBLIC_REGISTRY, 443).into(), tls)?,
        ];
        Ok(Self { store, busybox, access_log, _daemons: daemons })
    }

    pub(super) fn publish(&self, image: &str, files: &[DiskFile]) -> Result<String> {
        let mut layer = Builder::new(Vec::new());
        files.iter().try_for_each(|file| file.append_to(&mut layer))?;
        add_busybox_image(&self.store, image, &["1"], &[&self.busybox, &layer.into_inner()?])?;
        Ok(format!("{PUBLIC_REGISTRY_HOST}/{image}:1"))
    }

    /// Adds an image whose layers stay in the cache.
    pub(super) fn link(&self, image: &Image) -> Result<()> {
        let mut layers = Vec::new();
        for layer in &image.layers {
            let blob = blob_path(&self.store, &layer.sha256)?;
            if !blob.exists() {
                symlink(&layer.path, &blob)?;
            }
            layers.push((layer.sha256.clone(), blob.metadata()?.len()));
        }
        let process = json!({"Cmd": [image.name], "Env": [format!("PATH={SYSTEM_PATH}")]});
        add_image(&self.store, image.name, &[&image.tag], &layers, process)
    }

    pub(super) fn log(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(&self.access_log).context("cannot read the registry's access log")?;
        Ok(log.lines().map(String::from).collect())
    }
}

fn busybox_layer(busybox: &Path) -> Result<Vec<u8>> {
    let mut layer = Builder::new(Vec::new());
    layer.append_path_with_name(busybox, "bin/busybox")?;
    for applet in Command::new(busybox).arg("--list").text()?.lines().filter(|applet| *applet != "busybox") {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        layer.append_link(&mut header, format!("bin/{applet}"), "busybox")?;
    }
    Ok(layer.into_inner()?)
}

fn add_busybox_image(store: &Path, image: &str, tags: &[&str], layers: &[&[u8]]) -> Result<()> {
    let layers = layers.iter().map(|layer| Ok((add_blob(store, layer)?, layer.len() as u64)));
    let process = match image {
        // kubeadm checks a cluster before an upgrade with a Job that runs `pause -v`.
        "pause" => json!({"Entrypoint": ["/bin/sh", "-c", format!("[ \"$1\" != -v ] || exit 0; {SLEEP}"), "pause"]}),
        _ => json!({"Cmd": ["/bin/sh", "-c", SLEEP]}),
    };
    add_image(store, image, tags, &layers.collect::<Result<Vec<_>>>()?, process)
}

/// Makes the directory of a blob, and returns the path of its content.
fn blob_path(store: &Path, hash: &str) -> Result<PathBuf> {
    let dir = store.join(format!("blobs/sha256/{}/{hash}", &hash[..2]));
    fs::create_dir_all(&dir)?;
    Ok(dir.join("data"))
}

fn add_blob(store: &Path, bytes: &[u8]) -> Result<String> {
    let hash = sha256(bytes);
    fs::write(blob_path(store, &hash)?, bytes)?;
    Ok(hash)
}

/// Lays an image out as the registry's filesystem driver does. `layers` are the hashes and sizes of stored blobs.
fn add_image(store: &Path, image: &str, tags: &[&str], layers: &[(String, u64)], mut process: Value) -> Result<()> {
    // The label keeps the images apart.
    process["Labels"] = json!({"name": image});
    let layer_hashes: Vec<_> = layers.iter().map(|(hash, _)| hash).collect();
    let config = json!({
        "architecture": ARCH,
        "os": "linux",
        "config": process,
        "rootfs": {"type": "layers", "diff_ids": Value::from_iter(layer_hashes.iter().map(|it| format!("sha256:{it}")))},
    })
    .to_string();
    let config_hash = add_blob(store, config.as_bytes())?;
    let layers = layers.iter().map(|(hash, size)| descriptor("layer.v1.tar", hash, *size));
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": descriptor("config.v1+json", &config_hash, config.len() as u64),
        "layers": layers.collect::<Value>(),
    });
    let manifest_hash = add_blob(store, manifest.to_string().as_bytes())?;
    for prefix in PREFIXES {
        let link = |dir: String, hash: &str| {
            let dir = store.join(format!("repositories/{prefix}{image}/{dir}"));
            fs::create_dir_all(&dir)?;
            fs::write(dir.join("link"), format!("sha256:{hash}"))
        };
        for hash in layer_hashes.iter().copied().chain([&config_hash]) {
            link(format!("_layers/sha256/{hash}"), hash)?;
        }
        link(format!("_manifests/revisions/sha256/{manifest_hash}"), &manifest_hash)?;
        for tag in tags {
            link(format!("_manifests/tags/{tag}/current"), &manifest_hash)?;
        }
    }
    Ok(())
}

fn descriptor(kind: &str, hash: &str, size: u64) -> Value {
    json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{hash}"), "size": size})
}
