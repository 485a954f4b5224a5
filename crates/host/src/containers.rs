//! Finds and stops containers and pods through the CRI.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use nodeup_plan::grpc::{bytes_field, number, number_field, value, values};
use nodeup_types::NodePath;

use crate::{Error, cri};

/// States of a container and of a sandbox.
const RUNNING: usize = 1;
pub(crate) const READY: usize = 0;
/// A pod's default. After it, the runtime kills the container.
const GRACE_SECONDS: usize = 30;
const TIMEOUT: Duration = Duration::from_secs(GRACE_SECONDS as u64 + 15);

/// The IDs under which a container of a pod is running.
pub async fn running(socket: &NodePath, namespace: &str, pod: &str, container: &str) -> Result<Vec<String>, Error> {
    let label =
        |(key, value)| bytes_field(4, [bytes_field(1, format!("io.kubernetes.{key}")), bytes_field(2, value)].concat());
    let labels = [("pod.namespace", namespace), ("pod.name", pod), ("container.name", container)].map(label);
    let filter = [bytes_field(2, number_field(1, RUNNING)), labels.concat()].concat();
    let answer = call(socket, "ListContainers", &bytes_field(1, filter)).await?;
    let id = |container| Some(String::from_utf8_lossy(value(container, 1)?).into_owned());
    let ids = values(&answer, 1).and_then(|containers| containers.into_iter().map(id).collect());
    ids.ok_or_else(|| Error::Failed(format!("{socket} sent a list of containers that cannot be read")))
}

/// Returns once it has ended.
pub async fn stop(socket: &NodePath, id: &str) -> Result<(), Error> {
    call(socket, "StopContainer", &[bytes_field(1, id), number_field(2, GRACE_SECONDS)].concat()).await.map(drop)
}

/// Stops and removes every pod, which also takes its network down. It goes on past one that fails.
pub async fn remove_pods(socket: &NodePath) -> Result<(), Error> {
    let listed = call(socket, "ListPodSandbox", &[]).await?;
    let remove = |pod| remove_pod(socket, value(pod, 1).unwrap_or_default());
    join_all(values(&listed, 1).unwrap_or_default().into_iter().map(remove)).await.into_iter().collect()
}

pub(crate) async fn remove_pod(socket: &NodePath, id: &[u8]) -> Result<(), Error> {
    call(socket, "StopPodSandbox", &bytes_field(1, id)).await?;
    call(socket, "RemovePodSandbox", &bytes_field(1, id)).await.map(drop)
}

/// The running pods that a drain would evict, each as `NAMESPACE/NAME`: neither static nor a DaemonSet's.
pub async fn evictable_pods(socket: &NodePath) -> Result<Vec<String>, Error> {
    let listed = call(socket, "ListPodSandbox", &[]).await?;
    let name = |pod: &[u8]| {
        let (labels, annotations) = (text_map(pod, 5), text_map(pod, 6));
        let is_evictable = number(pod, 3) == Some(READY)
            && annotations.get("kubernetes.io/config.source")? == "api"
            && !labels.contains_key("pod-template-generation");
        let [namespace, name] = ["namespace", "name"].map(|key| labels.get(&format!("io.kubernetes.pod.{key}")));
        is_evictable.then_some(format!("{}/{}", namespace?, name?))
    };
    Ok(values(&listed, 1).unwrap_or_default().into_iter().filter_map(name).collect())
}

pub async fn count_pods(socket: &NodePath) -> Result<usize, Error> {
    let listed = call(socket, "ListPodSandbox", &[]).await?;
    Ok(values(&listed, 1).unwrap_or_default().into_iter().filter(|pod| number(pod, 3) == Some(READY)).count())
}

/// The IDs of the images that containers have been made from.
pub async fn images_in_use(socket: &NodePath) -> Result<BTreeSet<String>, Error> {
    let listed = call(socket, "ListContainers", &[]).await?;
    let image = |container| Some(String::from_utf8_lossy(value(value(container, 4)?, 1)?).into_owned());
    Ok(values(&listed, 1).unwrap_or_default().into_iter().filter_map(image).collect())
}

/// A field that maps strings to strings.
pub(crate) fn text_map(message: &[u8], field: usize) -> BTreeMap<String, String> {
    let text = |entry, field| String::from_utf8_lossy(value(entry, field).unwrap_or_default()).into_owned();
    values(message, field).unwrap_or_default().into_iter().map(|entry| (text(entry, 1), text(entry, 2))).collect()
}

pub(crate) async fn call(socket: &NodePath, method: &str, request: &[u8]) -> Result<Vec<u8>, Error> {
    let cause = match tokio::time::timeout(TIMEOUT, cri::call(socket, "RuntimeService", method, request)).await {
        Ok(Ok(reply)) if reply.is_ok() => return Ok(reply.message),
        Ok(Ok(reply)) => reply.complaint,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it did not answer".into(),
    };
    Err(Error::Failed(format!("{method} failed at {socket}: {cause}; see `journalctl -u containerd`")))
}
