//! A new node pulls the images of the cluster's DaemonSets while its kubelet starts. That only saves time: the kubelet
//! pulls whatever is missing, so nothing here fails a run.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodeup_cluster::DaemonSetImages;
use nodeup_host::{cri, images};
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{Architecture, Join};

use super::images::AT_ONCE;
use crate::{Context, Error, registries};

/// The run waits for its pulls, since containerd gives one up when its caller goes.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub(crate) async fn pull_daemon_set_images(context: &Context<'_>) {
    let (Some(join), Some(socket)) = (&context.plan.join, &context.plan.cri_socket) else { return };
    if !context.root.is_machine() || join.awaits_kubeadm() {
        return;
    }
    let pull = async |image: &String| {
        if !matches!(images::status(socket, image).await, Ok(Some(_))) {
            let pulled = registries::pull(context, socket, image).await;
            pulled.unwrap_or_else(|error| tracing::info!("leaving an image to the kubelet: {error}"));
        }
    };
    let pull_all = async |images: &BTreeSet<String>| stream::iter(images).for_each_concurrent(AT_ONCE, &pull).await;
    let work = async {
        let images = list(context, join).await?;
        let pulling = async {
            while cri::probe(socket).await != cri::Readiness::Serving {
                tokio::time::sleep(POLL).await;
            }
            pull_all(&images.host_network).await;
            pull_all(&images.pod_network).await;
            Ok(())
        };
        context.report.step("pull DaemonSets' images", pulling).await
    };
    if let Ok(Err::<(), Error>(error)) = tokio::time::timeout(TIME_LIMIT, work).await {
        tracing::debug!("no DaemonSet's image is pulled ahead: {error}");
    }
}

/// The kubelet may list DaemonSets only in a cluster that has `deploy/prepull-rbac.yaml`.
async fn list(context: &Context<'_>, join: &Join) -> Result<DaemonSetImages, Error> {
    let kubelet = loop {
        match KubeletIdentity::read(context.root, join) {
            Some(kubelet) => break kubelet,
            None => tokio::time::sleep(POLL).await,
        }
    };
    let mut labels = join.labels.clone();
    let architecture = std::env::consts::ARCH.parse::<Architecture>()?;
    let own = [("os", "linux".into()), ("arch", architecture.to_string()), ("hostname", join.node_name.clone())];
    labels.extend(own.map(|(key, value)| (format!("kubernetes.io/{key}"), value)));
    Ok(kubelet.api(context.root, context.plan)?.daemon_set_images(&labels, &join.taints).await?)
}
