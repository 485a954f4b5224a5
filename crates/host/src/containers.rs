//! Finds and stops containers and pods through the CRI.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use nodeup_types::NodePath;
use prost::Message;

use crate::Error;
use crate::cri::client::{self, CallError};
use crate::cri::messages::{
    CONTAINER_RUNNING, Container, ContainerFilter, List, One, PodSandbox, SANDBOX_READY, StopContainerRequest,
};

/// A pod's default termination grace period. After it, the runtime kills the container.
const GRACE_SECONDS: i64 = 30;
const TIMEOUT: Duration = Duration::from_secs(GRACE_SECONDS as u64 + 15);

/// Returns the IDs under which a container of a pod is running.
pub async fn running(socket: &NodePath, namespace: &str, pod: &str, container: &str) -> Result<Vec<String>, Error> {
    let filter = ContainerFilter { state: Some(CONTAINER_RUNNING), ..named(namespace, pod, container) };
    Ok(list_containers(socket, Some(filter)).await?.into_iter().map(|container| container.id).collect())
}

/// Returns the ID of every container that is running.
pub async fn all_running(socket: &NodePath) -> Result<BTreeSet<String>, Error> {
    let filter = ContainerFilter { state: Some(CONTAINER_RUNNING), ..ContainerFilter::default() };
    Ok(list_containers(socket, Some(filter)).await?.into_iter().map(|container| container.id).collect())
}

/// Returns how often a container of a pod has been restarted, and when it was last created.
pub async fn last_restart(
    socket: &NodePath,
    namespace: &str,
    pod: &str,
    container: &str,
) -> Result<Option<(u32, SystemTime)>, Error> {
    let all = list_containers(socket, Some(named(namespace, pod, container))).await?;
    let last = all.into_iter().max_by_key(|container| container.created_at);
    Ok(last.map(|it| (it.metadata.attempt, SystemTime::UNIX_EPOCH + Duration::from_nanos(it.created_at as u64))))
}

fn named(namespace: &str, pod: &str, container: &str) -> ContainerFilter {
    let labels = [("pod.namespace", namespace), ("pod.name", pod), ("container.name", container)];
    let label_selector = labels.map(|(key, value)| (format!("io.kubernetes.{key}"), value.to_owned())).into();
    ContainerFilter { state: None, label_selector }
}

/// Stops a container, and returns once it has exited.
pub async fn stop(socket: &NodePath, id: &str) -> Result<(), Error> {
    call(socket, "StopContainer", &StopContainerRequest { container_id: id.into(), timeout: GRACE_SECONDS }).await
}

/// Stops and removes every pod, which also takes its network down. One failure does not stop the others.
pub async fn remove_pods(socket: &NodePath) -> Result<(), Error> {
    join_all(list_pods(socket).await?.iter().map(|pod| remove_pod(socket, &pod.id))).await.into_iter().collect()
}

pub(crate) async fn remove_pod(socket: &NodePath, id: &str) -> Result<(), Error> {
    let request = id.to_owned();
    call::<()>(socket, "StopPodSandbox", &request).await?;
    call(socket, "RemovePodSandbox", &request).await
}

/// Returns `NAMESPACE/NAME` of each running pod that a drain would evict, which excludes static and DaemonSet pods.
pub async fn evictable_pods(socket: &NodePath) -> Result<Vec<String>, Error> {
    let name = |pod: &PodSandbox| {
        let is_evictable = pod.state == SANDBOX_READY
            && pod.annotations.get("kubernetes.io/config.source")? == "api"
            && !pod.labels.contains_key("pod-template-generation");
        let [namespace, name] = ["namespace", "name"].map(|key| pod.labels.get(&format!("io.kubernetes.pod.{key}")));
        is_evictable.then_some(format!("{}/{}", namespace?, name?))
    };
    Ok(list_pods(socket).await?.iter().filter_map(name).collect())
}

/// Counts the pods that are running.
pub async fn count_pods(socket: &NodePath) -> Result<usize, Error> {
    Ok(list_pods(socket).await?.iter().filter(|pod| pod.state == SANDBOX_READY).count())
}

/// Returns the ID or name of each image that a container was created from.
pub async fn images_in_use(socket: &NodePath) -> Result<BTreeSet<String>, Error> {
    Ok(list_containers(socket, None).await?.into_iter().map(|container| container.image).collect())
}

pub(crate) async fn list_pods(socket: &NodePath) -> Result<Vec<PodSandbox>, Error> {
    Ok(call::<List<PodSandbox>>(socket, "ListPodSandbox", &()).await?.items)
}

async fn list_containers(socket: &NodePath, filter: Option<ContainerFilter>) -> Result<Vec<Container>, Error> {
    Ok(call::<List<Container>>(socket, "ListContainers", &One { item: filter }).await?.items)
}

/// Calls a method of the CRI's `RuntimeService`.
pub(crate) async fn call<Response: Message + Default>(
    socket: &NodePath,
    method: &str,
    request: &impl Message,
) -> Result<Response, Error> {
    client::call(socket, &format!("RuntimeService/{method}"), request, TIMEOUT).await.map_err(|error| {
        let cause = match error {
            CallError::Unimplemented(cause) | CallError::Status(cause) | CallError::Transport(_, cause) => cause,
            CallError::Timeout(_) => "it did not answer".into(),
        };
        Error::Failed(format!("{method} failed at {socket}: {cause}; see `journalctl -u containerd`"))
    })
}
