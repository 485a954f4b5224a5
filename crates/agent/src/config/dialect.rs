//! A config of either dialect, from its locations to a plan.

use nodeup_config::Diagnostics;
use nodeup_engine::Engine;
use nodeup_kops::Boot;
use nodeup_plan::{Facts, Plan};

use super::{Access, KopsPlaces, Location, Source, facts, kops, native, route};
use crate::{Failure, Memory};

/// What `--conf` names.
pub enum Document {
    Native(Box<nodeup_config::Config>),
    Kops(Box<Boot>),
}

pub enum Config {
    Native(Box<nodeup_config::Config>),
    Kops(Box<kops::Config>),
}

impl Document {
    /// The last location is read first, since with a kOps config there the others do not count.
    pub async fn read(locations: &[String], access: Access<'_>) -> Result<Self, Failure> {
        let fetcher = access.fetcher();
        // A node's proxy is of no use to a workstation.
        let fetcher = if access.is_on_node() { route::of_local_layers(fetcher, locations) } else { fetcher };
        let follows = access.applies && access.is_on_node() && nodeup_host::systemd::Systemd::is_running();
        let last = match locations.last() {
            Some(last) => Location::parse(last)?.read(&fetcher, follows).await?,
            None => Vec::new(),
        };
        if let [only] = last.as_slice()
            && let Some(boot) = Boot::read(only)
        {
            return Ok(Self::Kops(Box::new(boot?)));
        }
        let mut inputs = Vec::new();
        for location in Location::parse_all(locations)?.iter().rev().skip(1).rev() {
            inputs.extend(location.read(&fetcher, follows).await?);
        }
        inputs.extend(last);
        Ok(Self::Native(Box::new(nodeup_config::Config::read(&inputs))))
    }

    pub fn is_kops(&self) -> bool {
        matches!(self, Self::Kops(_))
    }

    /// Fetches what a kOps config only points to.
    pub async fn complete(self, places: &KopsPlaces, access: Access<'_>) -> Result<Config, Failure> {
        match self {
            Self::Kops(boot) => Ok(Config::Kops(Box::new(kops::load(*boot, places, access).await?))),
            Self::Native(config) if places.node_config.is_none() && places.store.is_none() => {
                Ok(Config::Native(config))
            }
            Self::Native(_) => Err(Failure::Refused(
                "--node-config and --store are for a kOps config; give its kube_env.yaml to --conf".into(),
            )),
        }
    }
}

impl Config {
    pub async fn load(source: &Source, access: Access<'_>) -> Result<Self, Failure> {
        Document::read(&source.locations, access).await?.complete(&source.kops, access).await
    }

    pub fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        match self {
            Self::Native(config) => config.render(facts),
            Self::Kops(config) => config.render(facts),
        }
    }

    /// The plan, with the config's warnings shown and put in the report.
    pub fn plan(&self, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
        let mut plan = match self {
            Self::Native(config) => native::plan(config, facts, access)?,
            Self::Kops(config) => access.accept(config.render(facts))?,
        };
        access.engine.inspect(|engine| nodeup_identity::take_name_from_kubeadm(engine.root(), &mut plan));
        Ok(plan)
    }

    /// What `--facts` says, or else what the machine and its cloud do.
    pub async fn facts(
        &self,
        stated: Option<&str>,
        engine: &Engine,
        memory: &Memory,
        access: Access<'_>,
    ) -> Result<Facts, Failure> {
        let facts = match (facts::stated(stated)?, self) {
            (Some(mut facts), _) => {
                facts::add_installed(&mut facts, engine.root(), memory);
                facts
            }
            (None, Self::Native(config)) => native::measure(config.settings(), engine.root(), memory, access).await?,
            (None, Self::Kops(config)) => config.measure(engine.root(), memory, access).await?,
        };
        let inherited = memory.state.target_plan().and_then(|plan| plan.inherited.clone());
        let lacks_agent_unit = engine.root().is_machine() && !crate::units::is_installed(engine.root());
        Ok(Facts { inherited, lacks_agent_unit, ..facts })
    }
}
