//! Fetches what a kOps node's user data points to: its config, the store's objects and the cloud's facts.

mod copy;
mod node_config;
mod store;

use nodeup_cloud::Provider;
use nodeup_config::Diagnostics;
use nodeup_host::{Root, facts};
use nodeup_kops::{Audience, Boot};
use nodeup_plan::{Cloud, Facts, Plan};
use nodeup_types::NodePath;

use self::store::Store;
use super::{Access, KopsPlaces};
use crate::{Failure, Memory};

pub struct Config {
    config: nodeup_kops::Config,
    audience: Audience,
}

pub(crate) async fn load(boot: Boot, places: &KopsPlaces, access: Access<'_>) -> Result<Config, Failure> {
    let store = Store::new(&boot, places, access);
    let found = node_config::find(&boot, places, &store, access).await?;
    let mut config = boot.with(&found.input)?;
    // A preview reads secrets only where they are on the disk anyway.
    let reads_secrets = found.secrets.is_none() && (access.applies || access.is_on_node());
    config.store_objects.secrets.clone_from(&found.secrets);
    store.supply(&mut config, reads_secrets).await?;
    if access.applies || access.is_on_node() {
        config.store_objects.environment = environment(access);
    }
    if let Some(engine) = access.engine.filter(|_| access.applies && access.is_on_node()) {
        copy::keep(engine, &found).await?;
    }
    Ok(Config { config, audience: if access.is_on_node() { Audience::Node } else { Audience::Engineer } })
}

/// The variables of kOps' unit, for a run that someone started by hand too.
fn environment(access: Access<'_>) -> std::collections::BTreeMap<String, String> {
    let file = access.engine.and_then(|engine| engine.root().text(&NodePath::fixed(nodeup_kops::AGENT_ENVIRONMENT)));
    let kept = nodeup_plan::environment_variables(&file.unwrap_or_default()).into_iter();
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    kept.chain(own).filter(|(name, _)| name.starts_with("OS_")).collect()
}

impl Config {
    pub(crate) fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        self.config.render(facts, self.audience)
    }

    pub(crate) async fn measure(&self, root: &Root, memory: &Memory, access: Access<'_>) -> Result<Facts, Failure> {
        let (mut facts, cloud) = (facts::gather(root, &|path| memory.owns(path))?, self.config.boot().cloud());
        // Elsewhere the kubelet's serving certificate names them.
        if cloud != Cloud::Aws {
            facts::look_up_host_addresses(&mut facts);
        }
        if let Some(name) = self.config.azure_admin() {
            facts::look_up_login(root, name, &mut facts);
        }
        if root.is_machine() && facts.read_only_usr {
            facts.containerd_version = facts.containerd_path.as_ref().and_then(facts::version_of);
        }
        if root.exists(&NodePath::fixed("/root/.docker/config.json")) {
            facts.secrets.push("dockerconfig".into());
        }
        if access.is_on_node() {
            let (provider, needs) = (Provider::new(cloud, access.time_limit), self.config.needs(&facts));
            let instance = access.report.step("ask the cloud", provider.instance(needs)).await;
            facts.instance = instance.map_err(|error| Failure::Failed(error.to_string()))?;
        } else if cloud != Cloud::Metal {
            access.report.warn(format!(
                "{cloud} is not asked here, so the instance's name and addresses are made up; give --facts"
            ));
        }
        Ok(facts)
    }
}
