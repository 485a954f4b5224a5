//! Starts a sandbox through the CRI, as the kubelet does for each pod, and removes it again.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nodeup_types::NodePath;
use serde_json::Value;

use crate::Error;
use crate::containers::{self, call};
use crate::cri::messages::{
    ContainerConfig, CreateContainerRequest, LinuxPodSandboxConfig, LinuxSandboxSecurityContext, NAMESPACE_MODE_NODE,
    NAMESPACE_MODE_POD, One, PodSandboxConfig, PodSandboxMetadata, PodSandboxStatus, RunPodSandboxRequest,
    SANDBOX_READY, StatusResponse,
};

const NAME: &str = "nodeup-probe";
/// The container must have a log. The kubelet's garbage collection may find the container, and then removes all that
/// matches its log's path with a `*` after it. For an empty path that is what `/` has, such as the link `/bin`.
const LOG_DIRECTORY: &str = "/run/nodeup";
const LOG_FILE: &str = "probe.log";
/// How long the sandbox has to stay up. If its image is not a pause image, it has exited by then.
const MIN_UPTIME: Duration = Duration::from_millis(150);
const MOST_FAILURES: usize = 3;
/// A sandbox cannot be removed while the kubelet is removing its container, which takes a moment.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// The kubelet ends a sandbox that it does not know, if it happens to look while there is one. It looks every two
/// seconds, so on a slow machine it ends most.
const MOST_ENDS: usize = 20;

/// The config that containerd reports, with its imports and defaults applied.
#[derive(Default)]
pub struct Settings {
    pub default_runtime: String,
    /// The config table of each runtime handler, by its name.
    pub runtimes: BTreeMap<String, Value>,
    /// The CNI plugins that a pod's network needs.
    pub plugins: Vec<String>,
    pub plugin_directories: Vec<NodePath>,
    /// Whether containerd has found a CNI config.
    pub has_network: bool,
    /// containerd's own `root` and `state`.
    pub root: Option<NodePath>,
    pub state: Option<NodePath>,
}

impl Settings {
    pub fn uses_systemd(&self, runtime: &str) -> bool {
        self.runtimes.get(runtime).is_some_and(|table| table["options"]["SystemdCgroup"] == true)
    }
}

/// The test sandbox that [`probe`] starts.
#[derive(Clone, Copy, Default)]
pub struct Probe<'a> {
    /// The runtime handler, or an empty string for the default one.
    pub runtime: &'a str,
    pub uses_systemd: bool,
    /// If this is false, the sandbox uses the host's network, and so needs no CNI plugin and takes no address.
    pub has_own_network: bool,
    /// The image of a container to start in it.
    pub container: Option<&'a str>,
}

pub async fn settings(socket: &NodePath) -> Result<Settings, Error> {
    let is_verbose = true;
    let StatusResponse { conditions, info } = call(socket, "Status", &is_verbose).await?;
    let [config, cni] = ["config", "cniconfig"]
        .map(|key| info.get(key).and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default());
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let plugins = items(&cni["Networks"]).into_iter().flat_map(|network| items(&network["Config"]["Plugins"]));
    let names =
        plugins.flat_map(|plugin| [plugin["Network"]["type"].clone(), plugin["Network"]["ipam"]["type"].clone()]);
    let path = |key: &str| config[key].as_str()?.parse::<NodePath>().ok();
    Ok(Settings {
        root: path("containerdRootDir"),
        state: path("stateDir").and_then(|of_plugin| of_plugin.parent()),
        has_network: conditions.items.iter().any(|condition| condition.r#type == "NetworkReady" && condition.status),
        default_runtime: config["containerd"]["defaultRuntimeName"].as_str().unwrap_or_default().to_owned(),
        runtimes: serde_json::from_value(config["containerd"]["runtimes"].clone()).unwrap_or_default(),
        plugins: names.filter_map(|name| Some(name.as_str().filter(|name| !name.is_empty())?.to_owned())).collect(),
        plugin_directories: serde_json::from_value(cni["PluginDirs"].clone()).unwrap_or_default(),
    })
}

/// Starts a sandbox, checks that it stays up, and removes it. It tries again after a failure.
pub async fn probe(socket: &NodePath, probe: Probe<'_>) -> Result<(), Error> {
    let (mut failures, mut ends) = (0, 0);
    loop {
        _ = sweep(socket).await;
        match try_once(socket, probe).await {
            Ok(true) => return Ok(()),
            Ok(false) if ends + 1 < MOST_ENDS => ends += 1,
            Ok(false) => {
                return Err(Error::Failed("it ended at once; check that the sandbox image is a pause image".into()));
            }
            Err(_) if failures + 1 < MOST_FAILURES => {
                failures += 1;
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Says whether the sandbox has stayed up.
async fn try_once(socket: &NodePath, probe: Probe<'_>) -> Result<bool, Error> {
    let request = RunPodSandboxRequest { config: sandbox_config(probe), runtime_handler: probe.runtime.into() };
    let id: String = call(socket, "RunPodSandbox", &request).await?;
    let start_container = async {
        let Some(image) = probe.container else { return Ok(()) };
        let config = ContainerConfig { name: NAME.into(), image: image.into(), log_path: LOG_FILE.into() };
        let request = CreateContainerRequest { pod_sandbox_id: id.clone(), config, sandbox_config: request.config };
        let container_id: String = call(socket, "CreateContainer", &request).await?;
        call::<()>(socket, "StartContainer", &container_id).await
    };
    let (started, ()) = tokio::join!(start_container, tokio::time::sleep(MIN_UPTIME));
    let response = call::<One<PodSandboxStatus>>(socket, "PodSandboxStatus", &id).await;
    containers::remove_pod(socket, &id).await?;
    match response {
        Ok(One { item: Some(status) }) if status.state != SANDBOX_READY => Ok(false),
        response => started.and(response).map(|_| true),
    }
}

/// Each has a UID of its own, since a sandbox that could not be removed keeps its name reserved.
fn sandbox_config(probe: Probe<'_>) -> PodSandboxConfig {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let uid = format!("{NAME}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let network_namespace = if probe.has_own_network { NAMESPACE_MODE_POD } else { NAMESPACE_MODE_NODE };
    PodSandboxConfig {
        metadata: PodSandboxMetadata { name: NAME.into(), uid, namespace: "kube-system".into() },
        log_directory: LOG_DIRECTORY.into(),
        linux: LinuxPodSandboxConfig {
            cgroup_parent: if probe.uses_systemd { "system.slice" } else { "/" }.into(),
            security_context: LinuxSandboxSecurityContext { network_namespace, seccomp: () },
        },
    }
}

/// Removes the sandboxes that interrupted probes have left behind.
pub async fn sweep(socket: &NodePath) -> Result<(), Error> {
    for pod in containers::list_pods(socket).await? {
        if pod.metadata.uid.starts_with(NAME) {
            containers::remove_pod(socket, &pod.id).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_tries_share_a_uid_and_a_sweep_knows_each() {
        let [first, second] = [(); 2].map(|()| sandbox_config(Probe::default()).metadata.uid);
        assert!(first != second && first.starts_with(NAME) && second.starts_with(NAME), "{first} {second}");
    }
}
