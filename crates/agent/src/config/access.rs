//! Where a command's config is, and how far the command may go to get it.

use std::path::PathBuf;
use std::time::Duration;

use nodeup_config::Diagnostics;
use nodeup_engine::{Engine, Report};
use nodeup_fetch::{Bundle, Fetcher, Options};
use nodeup_host::Root;
use nodeup_plan::Plan;
use nodeup_types::redact_url;

use super::{Location, Place};
use crate::{Console, Failure, Status, units};

/// A person or a CI job is waiting.
const OFFLINE_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// One for each `--conf`.
    pub locations: Vec<String>,
    pub overrides: super::Overrides,
    /// How long to keep trying a URL.
    pub timeout: Option<Duration>,
    /// The files of `--conf-key`. With any, each layer has to be signed.
    pub keys: Vec<PathBuf>,
    /// `--force` takes a layer that was signed before the last one.
    pub allows_older: bool,
    pub bundle: Option<PathBuf>,
    pub kops: KopsPlaces,
    /// Some if the command is nodeadm's, whose locations are its `--config-source`.
    pub nodeadm: Option<super::Nodeadm>,
}

/// These stand in for what a kOps node's user data points to.
#[derive(Clone, Debug, Default)]
pub struct KopsPlaces {
    pub node_config: Option<String>,
    pub store: Option<String>,
}

impl Source {
    /// The locations as a plan keeps them, and as they are shown.
    pub fn origin(&self) -> Vec<String> {
        self.locations.iter().map(|location| redact_url(location)).collect()
    }

    /// A node that has lost its bundle is like one that cannot get its config.
    pub fn bundle(&self) -> Result<Option<Bundle>, Failure> {
        let bundle = self.bundle.as_deref().map(Bundle::open).transpose();
        bundle.map_err(|invalid| Failure::Unavailable(Status::Refused, invalid.to_string()))
    }

    /// A command by hand must not take the node's own config unsigned, or drop its bundle's images. So a source that has
    /// one of the unit's layers, however it spells that, gets the unit's flags.
    pub fn with_flags_of_unit(mut self) -> Self {
        let root = &Root::machine();
        let (keys, bundle) = (units::values(root, "conf-key"), units::values(root, "bundle").pop());
        if keys.is_empty() && bundle.is_none() {
            return self;
        }
        let real = |text: &str| {
            let Location { place, pin } = Location::parse(text).ok()?;
            Some((if let Place::Path(path) = place { Place::Path(path.canonicalize().ok()?) } else { place }, pin))
        };
        let mut is_the_units = false;
        for theirs in units::configs(root) {
            for ours in &mut self.locations {
                let Some((one, other)) = real(ours).zip(real(&theirs)) else { continue };
                let is_inside =
                    matches!((&one.0, &other.0), (Place::Path(file), Place::Path(top)) if file.starts_with(top));
                is_the_units |= is_inside || one.0 == other.0;
                // The age of a layer is recorded by its name.
                if one == other {
                    ours.clone_from(&theirs);
                }
            }
        }
        if is_the_units {
            self.keys = if self.keys.is_empty() { keys.into_iter().map(Into::into).collect() } else { self.keys };
            self.bundle = self.bundle.or(bundle.map(Into::into));
        }
        self
    }
}

#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The machine, or the tree, that the config is for. None for an offline command.
    pub engine: Option<&'a Engine>,
    pub applies: bool,
    pub time_limit: Duration,
    pub report: &'a Report,
    pub console: &'a dyn Console,
}

impl<'a> Access<'a> {
    pub fn offline(source: &Source, report: &'a Report, console: &'a dyn Console) -> Self {
        Self { engine: None, applies: false, time_limit: source.timeout.unwrap_or(OFFLINE_TIME_LIMIT), report, console }
    }

    /// Only then is there a metadata service to ask.
    pub(crate) fn is_on_node(&self) -> bool {
        self.engine.is_some_and(|engine| engine.root().is_machine() && (self.applies || Engine::manages(engine.root())))
    }

    /// A metadata service is asked for a login only on a node: one that is about to be applied to, or that has been.
    pub(crate) fn fetcher(&self) -> Fetcher {
        let may_ask_metadata = self.is_on_node() || Engine::manages(&Root::machine());
        Fetcher::new(Options { may_ask_metadata, ..Options::new(self.time_limit) })
    }

    /// The plan, with its warnings shown, or else the errors.
    pub(crate) fn accept(&self, (plan, diagnostics): (Option<Plan>, Diagnostics)) -> Result<Plan, Diagnostics> {
        plan.inspect(|_| self.warn(&diagnostics)).ok_or(diagnostics)
    }

    /// Shows those that are new, since a config is rendered again once the cluster's settings are known.
    pub(crate) fn warn(&self, diagnostics: &Diagnostics) {
        let mut new = diagnostics.clone();
        new.shown.retain(|warning| self.report.note_warning(warning.to_string()));
        self.console.warnings(&new);
    }
}
