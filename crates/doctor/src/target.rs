//! Finds the plan to examine a node for.

use nodeup_agent::config::{Access, Document, Location, Place, Source};
use nodeup_agent::{Console, Failure, Memory, units};
use nodeup_cluster::Hosts;
use nodeup_engine::{Engine, Report};
use nodeup_plan::{Facts, Plan};

use crate::Check;

#[derive(Default)]
pub(crate) struct Target {
    /// None if there is no config, or it is of no use.
    pub(crate) plan: Option<Plan>,
    /// The URLs of kops-controller that the user data has, and the names among them that are not looked up.
    pub(crate) controllers: Vec<String>,
    pub(crate) hosts: Hosts,
    /// Configs as they were written, in which to look for secrets.
    pub(crate) config_texts: Vec<String>,
}

impl Target {
    /// A config that is of no use is one failed check, and the machine is still looked at.
    pub(crate) async fn find(engine: &Engine, mut source: Source, console: &dyn Console) -> (Self, Check) {
        let mut target = Self::default();
        if source.locations.is_empty() {
            target.plan = engine.state().ok().and_then(|state| state.plan.clone());
            source.locations = units::configs(engine.root());
        }
        let source = source.with_flags_of_unit();
        let check = if target.plan.is_some() {
            Check::ok("config", "the generation that was last applied")
        } else if source.locations.is_empty() {
            Check::failed("config", "nodeup has applied no config here, and has no unit", "name one with --conf")
        } else if let Err(failure) = target.load(engine, &source, console).await {
            Check::failed("config", failure.message(), "mend that first; the checks that need it are skipped")
        } else {
            Check::ok("config", source.origin().join(" + "))
        };
        (target, check)
    }

    async fn load(&mut self, engine: &Engine, source: &Source, console: &dyn Console) -> Result<(), Failure> {
        let report = &Report::default();
        let access = Access { engine: Some(engine), ..Access::offline(source, report, console) };
        // A pipe can be read only once.
        let is_on_disk = |it: &Location| matches!(&it.place, Place::Path(path) if path.is_file() || path.is_dir());
        let files = Location::parse_all(&source.locations)?.into_iter().filter(is_on_disk);
        let inputs = files.flat_map(|location| location.read_local()).flatten();
        self.config_texts.extend(inputs.map(|input| String::from_utf8_lossy(&input.bytes).into_owned()));

        let document = Document::read(source, access).await?;
        if let Document::Kops(boot) = &document {
            self.controllers = boot.server().map(|server| server.urls.to_vec()).unwrap_or_default();
            self.hosts = boot.controller_hosts();
        }
        let config = document.complete(&source.kops, access).await?;
        let facts = config.facts(None, engine, &Memory::of(engine)?, access).await?;
        // Swap has a check of its own, and must not hide the others.
        self.plan = Some(config.plan(&Facts { swap_on: false, ..facts }, access)?);
        Ok(())
    }
}
