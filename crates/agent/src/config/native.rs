//! What is particular to a native config: its facts are the machine's once it has its name, and its cloud's.

use std::time::{Duration, Instant};

use nodeup_cloud::Provider;
use nodeup_config::Config;
use nodeup_engine::Error;
use nodeup_fetch::retry;
use nodeup_host::{Root, facts};
use nodeup_plan::{Cloud, Facts, Instance, InstanceNeeds, Plan};
use nodeup_render::settings::Settings;

use super::{Access, Location, Place};
use crate::{Failure, Memory};

pub(crate) async fn measure(
    settings: &Settings,
    root: &Root,
    memory: &Memory,
    access: Access<'_>,
) -> Result<Facts, Failure> {
    let instance = match settings.node.cloud {
        Some(cloud) if access.is_on_node() => {
            access.report.step("ask the cloud", ask_cloud(cloud, access.time_limit)).await?
        }
        Some(cloud) if root.is_machine() => {
            access.report.warn(format!(
                "{cloud} is asked only on a node that nodeup manages, so its facts are made up; \
                 give --facts a file from `nodeup facts --cloud {cloud}`"
            ));
            Instance::default()
        }
        _ => Instance::default(),
    };
    let mut facts = super::facts::measure(root, memory, Some(settings))?;
    facts.instance = instance;
    super::facts::look_up_files(&mut facts, settings, root, memory);
    if access.applies && root.is_machine() {
        wait_for_identity(settings, root, &mut facts).await;
    }
    Ok(facts)
}

pub async fn ask_cloud(cloud: Cloud, time_limit: Duration) -> Result<Instance, Failure> {
    let instance = Provider::new(cloud, time_limit).instance(InstanceNeeds::default()).await;
    instance.map_err(|error| Failure::Failed(error.to_string()))
}

/// Errors that an ordinary machine would not have are this one's, and may pass.
pub(crate) fn plan(config: &Config, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
    let ordinary = Facts { architecture: facts.architecture, ..Facts::default() };
    access.accept(config.render(facts)).map_err(|diagnostics| Failure::Config {
        diagnostics,
        is_retryable: facts.measured && config.render(&ordinary).0.is_some(),
    })
}

/// Checks a config of which only the local layers have been read. With a URL among them, they need not be complete.
pub fn check_local_layers(
    config: &Config,
    locations: &[Location],
    facts: &Facts,
    access: Access<'_>,
) -> Result<(), Failure> {
    let remote = locations.iter().filter(|location| matches!(location.place, Place::Url(_))).count();
    if remote == 0 {
        let lapsed = nodeup_engine::resolve::lapsed_init(&plan(config, facts, access)?);
        lapsed.into_iter().for_each(|warning| access.report.warn(warning.to_string()));
        return Ok(());
    }
    let diagnostics = config.check_partial();
    if remote < locations.len() && diagnostics.errors > 0 { Err(diagnostics.into()) } else { Ok(()) }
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
            let is_missing = nodeup_render::awaited(settings, facts).as_ref() == Some(&awaited);
            if is_missing { Err(Error::Transient(format!("waiting for {awaited}"))) } else { Ok(()) }
        };
        if retry(deadline.saturating_duration_since(Instant::now()), look).await.is_err() {
            return;
        }
    }
}
