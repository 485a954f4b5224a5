use nodeup_engine::{Report, State};
use nodeup_host::Root;

use crate::config::{Location, Place, Source, facts};
use crate::{Failure, units};

/// Finds a slip on the command line before the status is touched, which tells of the node and not of its operator.
/// Standard input is read here too, while a signal still ends the process at once.
pub(super) fn check_usage(source: &Source, stated_facts: Option<&str>, root: &Root) -> Result<(), Failure> {
    // A config that the node runs on may be gone, and then the run still has its stored generation to keep up.
    let is_unattended = units::is_unattended();
    let is_the_nodes = is_unattended || source.locations == units::configs(root);
    if !is_unattended {
        facts::stated(stated_facts)?;
    }
    let was_applied = || {
        let state = State::load(root, &Report::quiet()).unwrap_or_default();
        state.plan.as_ref().is_some_and(|plan| plan.origin == source.origin())
    };
    let locations = Location::parse_all(&source.locations);
    for location in if is_the_nodes { locations.unwrap_or_default() } else { locations? } {
        let is_missing = matches!(&location.place, Place::Path(path) if !path.exists());
        if location.place == Place::Stdin || (is_missing && !is_the_nodes && !was_applied()) {
            location.read_local()?;
        }
    }
    Ok(())
}
