//! The facts that a native config is rendered for: the machine's once it has its name, and its cloud's.

use std::fmt;
use std::time::{Duration, Instant};

use nodeup_cloud::Provider;
use nodeup_engine::Memory;
use nodeup_fetch::{Retryable, retry};
use nodeup_host::{Root, facts};
use nodeup_plan::{Cloud, Facts, Instance, InstanceNeeds};
use nodeup_render::settings::Settings;
use nodeup_types::NodePath;

use crate::dialect::Reach;
use crate::failure::Failure;
use crate::machine;

pub(crate) async fn measure(
    settings: &Settings,
    root: &Root,
    memory: &Memory,
    reach: Reach<'_>,
) -> Result<Facts, Failure> {
    let instance = match settings.node.cloud {
        Some(cloud) if reach.is_on_node() => reach.report.step("ask the cloud", ask(cloud, reach.patience)).await?,
        Some(cloud) if root.is_machine() => {
            reach.report.warn(format!(
                "{cloud} is asked only on a node that nodeup manages, so its facts are made up; \
                 give --facts a file from `nodeup facts --cloud {cloud}`"
            ));
            Instance::default()
        }
        _ => Instance::default(),
    };
    let mut facts = machine::measure(root, memory, Some(settings))?;
    facts.instance = instance;
    // A drop-in of nodeup's own is either in the config or about to be removed.
    let list_foreign =
        |directory: &NodePath| root.list(directory).into_iter().filter(|path| !memory.owns(path)).collect();
    facts.looked_up = nodeup_render::look_up(settings, &|path| root.exists(path), &list_foreign);
    if reach.applies && root.is_machine() {
        wait_for_identity(settings, root, &mut facts).await;
    }
    Ok(facts)
}

pub(crate) async fn ask(cloud: Cloud, patience: Duration) -> Result<Instance, Failure> {
    let instance = Provider::new(cloud, patience).instance(InstanceNeeds::default()).await;
    instance.map_err(|error| Failure::Failed(error.to_string()))
}

/// When the time is up, rendering says what is missing and which key wants it.
async fn wait_for_identity(settings: &Settings, root: &Root, facts: &mut Facts) {
    let deadline = Instant::now() + settings.timeout().0;
    // Each thing is waited for by itself, so that each is logged at once.
    while let Some(awaited) = nodeup_render::awaited(settings, facts) {
        let look = async || {
            if let Ok(Facts { hostname, interfaces, .. }) = facts::gather(root, &|_| false) {
                (facts.hostname, facts.interfaces) = (hostname, interfaces);
            }
            nodeup_render::awaited(settings, facts).filter(|still| *still == awaited).map(Awaited).map_or(Ok(()), Err)
        };
        if retry(deadline.saturating_duration_since(Instant::now()), look).await.is_err() {
            return;
        }
    }
}

struct Awaited(String);

impl Retryable for Awaited {
    fn is_retryable(&self) -> bool {
        true
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "waiting for {}", self.0)
    }
}
