//! Asks this node's static pods what the kubelet asks them. kubeadm takes a pod in a crash loop for one that runs.

use std::time::Duration;

use nodeup_fetch::{Tls, describe, retry};
use nodeup_host::Root;
use reqwest::{Client, StatusCode};

use crate::manifest::{COMPONENTS, ETCD};
use crate::{Error, Manifest};

const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn wait_until_healthy(root: &Root, time_limit: Duration) -> Result<(), Error> {
    let has_own_etcd = root.exists(&Manifest::path(ETCD));
    for component in COMPONENTS.into_iter().filter(|component| *component != ETCD || has_own_etcd) {
        wait_for(root, component, time_limit).await?;
    }
    Ok(())
}

pub(crate) async fn wait_for(root: &Root, component: &str, time_limit: Duration) -> Result<(), Error> {
    let manifest = Manifest::read(root, component)
        .ok_or_else(|| Error::Failed(format!("{} is missing or is no pod; put it back", Manifest::path(component))))?;
    let Some(url) = manifest.probe_url() else { return Ok(()) };
    // Two of them sign their own certificates. Nothing secret is sent.
    let builder = Tls { skips_verify: true, ..Tls::default() }.apply(Client::builder().no_proxy().timeout(TIMEOUT));
    let client = builder.map_err(|error| error.to_string()).and_then(|builder| builder.build().map_err(describe));
    let client = client.map_err(Error::Failed)?;
    let ask = async || {
        let cause = match client.get(&url).send().await {
            // An API server that refuses anonymous requests is up, and tells no more.
            Ok(answer) if answer.status().is_success() || answer.status() == StatusCode::UNAUTHORIZED => return Ok(()),
            Ok(answer) => format!("it answers {}", answer.status()),
            Err(error) => describe(error),
        };
        Err(Error::NotYet(format!("{component} is not healthy at {url}: {cause}")))
    };
    let remedy = |error| Error::Failed(format!("{error}; see /var/log/pods/kube-system_{component}-*"));
    retry(time_limit, ask).await.map_err(remedy)
}
