//! A config of any dialect, from its locations to a plan.

use std::collections::BTreeSet;

use nodeup_config::Diagnostics;
use nodeup_eks::Layers;
use nodeup_engine::Engine;
use nodeup_kops::Boot;
use nodeup_plan::{Facts, Image, Plan};
use nodeup_render::settings::Settings;

use super::signatures::Verifier;
use super::{Access, KopsPlaces, Location, Place, Source, USER_DATA, eks, facts, kops, native, route};
use crate::{Failure, Memory};

/// What `--conf` names.
pub enum Document {
    Native(Box<nodeup_config::Config>),
    Kops(Box<Boot>),
    Eks(Box<eks::Config>),
}

pub enum Config {
    Native(Box<nodeup_config::Config>),
    Kops(Box<kops::Config>),
    Eks(Box<eks::Config>),
}

impl Document {
    /// The last location is read first, since with a kOps config there the others do not count.
    pub async fn read(source: &Source, access: Access<'_>) -> Result<Self, Failure> {
        let locations = &source.locations;
        if let Some(nodeadm) = &source.nodeadm {
            return Ok(Self::Eks(Box::new(eks::read_as_nodeadm(locations, nodeadm, access).await?)));
        }
        source.bundle()?;
        let overrides = source.overrides.layer(!source.keys.is_empty())?;
        let (fetcher, verifier) = (access.fetcher(), Verifier::new(source, access)?);
        // A node's proxy is of no use to a workstation.
        let fetcher = if access.is_on_node() { route::of_local_layers(fetcher, locations) } else { fetcher };
        let follows = access.applies && access.is_on_node() && nodeup_host::systemd::Systemd::is_running();
        let read = async |location: &Location| match &verifier {
            Some(verifier) => verifier.read(location, &fetcher, follows).await,
            None => location.read(&fetcher, follows).await,
        };
        let is_user_data = |location: &Location| location.place == Place::Url(USER_DATA.into());
        let may_be_kops = |last: &Location| !is_user_data(last) && (locations.len() == 1 || last.directory().is_none());
        let mut last = match locations.last().map(|last| Location::parse(last)).transpose()?.filter(may_be_kops) {
            Some(last) => Some(read(&last).await?),
            None => None,
        };
        if let Some([only]) = last.as_deref()
            && let Some(boot) = Boot::read(only)
        {
            if verifier.is_some() {
                return Err(Failure::Refused(
                    "a kOps config points to files that nobody signs; leave out --conf-key".into(),
                ));
            } else if overrides.is_some() {
                return Err(Failure::Refused("a kOps config has no layers; leave out --set".into()));
            }
            return Ok(Self::Kops(Box::new(boot?)));
        }
        let mut layers = Layers::default();
        for (number, location) in (1..).zip(Location::parse_all(locations)?) {
            let inputs = if is_user_data(&location) && verifier.is_none() {
                eks::read_user_data(&mut layers, access).await.map(|()| Vec::new())?
            } else if let Some(directory) =
                location.directory().filter(|_| !layers.node_configs.is_empty() && verifier.is_none())
            {
                eks::read_directory(&mut layers, directory).map(|()| Vec::new())?
            } else if let Some(inputs) = last.take_if(|_| number == locations.len()) {
                inputs
            } else {
                read(&location).await?
            };
            inputs.into_iter().try_for_each(|input| layers.add_file(input))?;
        }
        verifier.map_or(Ok(()), |verifier| verifier.remember(&layers.native))?;
        if layers.node_configs.is_empty() && layers.native.is_empty() && !locations.is_empty() {
            return Err(eks::no_config(layers, &source.origin()));
        }
        layers.native.extend(overrides);
        if !layers.node_configs.is_empty() {
            return Ok(Self::Eks(Box::new(eks::Config::new(&layers, None, None))));
        }
        Ok(Self::Native(Box::new(nodeup_config::Config::read(&layers.native))))
    }

    pub fn is_kops(&self) -> bool {
        matches!(self, Self::Kops(_))
    }

    /// Fetches what a kOps config only points to.
    pub async fn complete(self, places: &KopsPlaces, access: Access<'_>) -> Result<Config, Failure> {
        let is_for_kops = places.node_config.is_some() || places.store.is_some();
        match self {
            Self::Kops(boot) => Ok(Config::Kops(Box::new(kops::load(*boot, places, access).await?))),
            // A file that cannot be parsed has been taken for a native config.
            Self::Native(config) if is_for_kops && config.check_partial().errors > 0 => {
                Err(config.check_partial().into())
            }
            _ if is_for_kops => Err(Failure::Refused(
                "--node-config and --store are for a kOps config; give its kube_env.yaml to --conf".into(),
            )),
            Self::Native(config) => Ok(Config::Native(config)),
            Self::Eks(config) => Ok(Config::Eks(config)),
        }
    }
}

impl Config {
    pub async fn load(source: &Source, access: Access<'_>) -> Result<Self, Failure> {
        Document::read(source, access).await?.complete(&source.kops, access).await
    }

    pub fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        match self {
            Self::Native(config) => config.render(facts),
            Self::Kops(config) => config.render(facts),
            Self::Eks(config) => config.merged.render(facts),
        }
    }

    /// What `--facts` says, or else the usual machine for this dialect.
    pub fn offline_facts(&self, stated: Option<&str>) -> Result<Facts, Failure> {
        let usual = || if let Self::Eks(_) = self { nodeup_eks::image_facts() } else { Facts::default() };
        Ok(facts::stated(stated)?.unwrap_or_else(usual))
    }

    /// The plan, with the config's warnings shown and put in the report.
    pub fn plan(&self, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
        let mut plan = match self {
            Self::Native(config) => native::plan(config, facts, access)?,
            Self::Kops(config) => access.accept(config.render(facts))?,
            Self::Eks(config) => config.plan(facts, access)?,
        };
        access.engine.inspect(|engine| nodeup_identity::take_name_from_kubeadm(engine.root(), &mut plan));
        Ok(plan)
    }

    /// The same with the images of the source's bundle, if it has one.
    pub(crate) fn plan_with_bundle(&self, source: &Source, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
        let mut plan = self.plan(facts, access)?;
        let Some(bundle) = source.bundle()? else { return Ok(plan) };
        // An archive of the config's own may have any image.
        let has_archives = plan.images.values().any(|image| *image != Image::Pull);
        let needed = if has_archives { BTreeSet::new() } else { self.needed_images(&plan) };
        bundle.add_images(&mut plan, facts.architecture)?;
        for name in needed.iter().filter(|name| plan.images.get(*name).is_none_or(|image| *image == Image::Pull)) {
            access.report.warn(format!("the bundle lacks the image {name}; make it again for this config"));
        }
        Ok(plan)
    }

    /// The images that a node with this config's plan pulls. EKS' own sandbox image comes with the machine.
    pub(crate) fn needed_images(&self, plan: &Plan) -> BTreeSet<String> {
        let mut images = nodeup_render::needed_images(plan, self.settings());
        if let Self::Eks(_) = self {
            images.remove(nodeup_eks::LOCAL_PAUSE);
        }
        images
    }

    /// Those of a native config.
    pub(crate) fn settings(&self) -> Option<&Settings> {
        if let Self::Native(config) = self { Some(config.settings()) } else { None }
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
            (None, Self::Eks(config)) => Box::pin(config.measure(engine.root(), memory, access)).await?,
        };
        let inherited = memory.state.target_plan().and_then(|plan| plan.inherited.clone());
        let lacks_agent_unit = engine.root().is_machine() && !crate::units::is_installed(engine.root());
        let has_own_unit = crate::units::is_unit_enabled(engine.root(), nodeup_render::AGENT_UNIT);
        Ok(Facts { inherited, lacks_agent_unit, has_own_unit, ..facts })
    }
}
