//! Starts a sandbox through the CRI, as the kubelet does for each pod, and removes it again.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_plan::grpc::{bytes_field, number, number_field, value, values};
use nodeup_types::NodePath;
use serde_json::Value;

use crate::Error;
use crate::containers::{self, READY, call, text_map};

const NAME: &str = "nodeup-probe";
const NODE_NAMESPACE: usize = 2;
/// An image whose program cannot hold a sandbox has ended by then.
const HOLD: Duration = Duration::from_millis(150);

/// What containerd says it runs with, its imports and defaults included.
#[derive(Default)]
pub struct Settings {
    pub default_runtime: String,
    /// Each with its table of the config.
    pub runtimes: BTreeMap<String, Value>,
    /// The CNI plugins that a pod's network takes, and where they are looked for.
    pub plugins: Vec<String>,
    pub plugin_directories: Vec<NodePath>,
    /// It has found a network's config.
    pub has_network: bool,
}

/// A sandbox that is to be tried.
#[derive(Clone, Copy, Default)]
pub struct Probe<'a> {
    /// Empty for the default one.
    pub runtime: &'a str,
    pub uses_systemd: bool,
    /// Otherwise it is in the node's, and so needs no add-on and takes no address.
    pub has_own_network: bool,
    /// The image of a container to start in it.
    pub container: Option<&'a str>,
}

pub async fn settings(socket: &NodePath) -> Result<Settings, Error> {
    let status = call(socket, "Status", &number_field(1, 1)).await?;
    let info = text_map(&status, 2);
    let conditions = value(&status, 1).and_then(|status| values(status, 1)).unwrap_or_default();
    let [config, cni] = ["config", "cniconfig"]
        .map(|key| info.get(key).and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default());
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let plugins = items(&cni["Networks"]).into_iter().flat_map(|network| items(&network["Config"]["Plugins"]));
    let names =
        plugins.flat_map(|plugin| [plugin["Network"]["type"].clone(), plugin["Network"]["ipam"]["type"].clone()]);
    Ok(Settings {
        has_network: conditions.iter().any(|it| value(it, 1) == Some(b"NetworkReady") && number(it, 2) == Some(1)),
        default_runtime: config["containerd"]["defaultRuntimeName"].as_str().unwrap_or_default().to_owned(),
        runtimes: serde_json::from_value(config["containerd"]["runtimes"].clone()).unwrap_or_default(),
        plugins: names.filter_map(|name| Some(name.as_str().filter(|name| !name.is_empty())?.to_owned())).collect(),
        plugin_directories: serde_json::from_value(cni["PluginDirs"].clone()).unwrap_or_default(),
    })
}

pub async fn probe(socket: &NodePath, probe: Probe<'_>) -> Result<(), Error> {
    let Probe { runtime, uses_systemd, has_own_network, container } = probe;
    let network = if has_own_network { Vec::new() } else { number_field(1, NODE_NAMESPACE) };
    let uid = format!("{NAME}-{}", std::process::id());
    let metadata = [bytes_field(1, NAME), bytes_field(2, uid), bytes_field(3, "kube-system")].concat();
    // An empty seccomp profile is the runtime's default, which the kubelet asks for too.
    let security = [bytes_field(1, network), bytes_field(9, [])].concat();
    let linux = [bytes_field(1, if uses_systemd { "system.slice" } else { "/" }), bytes_field(2, security)].concat();
    let config = [bytes_field(1, metadata), bytes_field(8, linux)].concat();
    let started = call(socket, "RunPodSandbox", &[bytes_field(1, &config), bytes_field(2, runtime)].concat()).await?;
    let id = value(&started, 1).unwrap_or_default();
    let started = match container {
        Some(image) => start_container(socket, id, &config, image).await,
        None => Ok(()),
    };
    tokio::time::sleep(HOLD).await;
    let status = call(socket, "PodSandboxStatus", &bytes_field(1, id)).await;
    containers::remove_pod(socket, id).await?;
    started?;
    if value(&status?, 1).and_then(|status| number(status, 3)) != Some(READY) {
        return Err(Error::Failed("it ended at once; check that the sandbox image is a pause image".into()));
    }
    Ok(())
}

async fn start_container(socket: &NodePath, pod: &[u8], pod_config: &[u8], image: &str) -> Result<(), Error> {
    let config = [bytes_field(1, bytes_field(1, NAME)), bytes_field(2, bytes_field(1, image))].concat();
    let request = [bytes_field(1, pod), bytes_field(2, config), bytes_field(3, pod_config)].concat();
    let created = call(socket, "CreateContainer", &request).await?;
    call(socket, "StartContainer", &bytes_field(1, value(&created, 1).unwrap_or_default())).await.map(drop)
}

/// Removes what a probe that was cut short has left.
pub async fn sweep(socket: &NodePath) -> Result<(), Error> {
    let listed = call(socket, "ListPodSandbox", &[]).await?;
    for pod in values(&listed, 1).unwrap_or_default() {
        let uid = value(pod, 2).and_then(|metadata| value(metadata, 2)).unwrap_or_default();
        if uid.starts_with(NAME.as_bytes()) {
            containers::remove_pod(socket, value(pod, 1).unwrap_or_default()).await?;
        }
    }
    Ok(())
}
