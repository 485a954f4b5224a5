//! Installs the oneshot unit, and queues it. It never waits: its caller may be what the unit is ordered after.

pub(super) mod kops;
mod place;

use std::path::Path;

use nodeup_config::Config;
use nodeup_engine::{Outcome, Report};
use nodeup_host::{Root, facts};
use nodeup_plan::{Difference, Facts, Source};
use nodeup_render::AGENT_UNIT;
use nodeup_render::quote::environment_line;
use nodeup_types::{Mode, NodePath, UnitName, redact_url};

use crate::cli::{Install, Output};
use crate::failure::{Failure, Status};
use crate::load::{Location, Place};
use crate::{machine, show};
use place::{Item, own_binary, place, unit};

const UNIT: &str = include_str!("../../../../../systemd/nodeup.service");
const ENVIRONMENT: &str = "/etc/nodeup/env";
/// A binary beneath these stays where it is. Anywhere else it may be gone by the next boot.
const LASTING: [&str; 3] = ["/usr", "/opt", "/var/usrlocal"];

pub(super) async fn run(arguments: &Install, output: Output, is_dry_run: bool) -> Result<Status, Failure> {
    let (report, mut done) = (Report::default(), Outcome::default());
    let result = install(arguments, is_dry_run, &report, &mut done).await;
    let outcome = Outcome { warnings: report.into_outcome().warnings, ..done };
    match (output, &result) {
        (Output::Json, _) => show::json(&show::report(&outcome, result.as_ref().err()))?,
        (Output::Text, Err(_)) => {}
        (Output::Text, Ok(())) if is_dry_run => show::text(&preview(&outcome))?,
        (Output::Text, Ok(())) if arguments.root.is_some() => show::text(&format!("Installed {AGENT_UNIT}.\n"))?,
        (Output::Text, Ok(())) => {
            show::text(&format!("Installed and queued {AGENT_UNIT}. Follow it with `journalctl -fu nodeup`.\n"))?
        }
    }
    result.map(|()| Status::Done)
}

fn preview(outcome: &Outcome) -> String {
    let difference =
        Difference { changes: outcome.changes.clone(), units: outcome.units.clone(), ..Default::default() };
    show::diffs(&difference.changes) + &show::summary_of_plan(&difference)
}

async fn install(arguments: &Install, is_dry_run: bool, report: &Report, done: &mut Outcome) -> Result<(), Failure> {
    let root = machine::root(arguments.root.as_deref());
    let facts = facts::gather(&root, &|_| false)?;
    let locations = Location::parse_all(&arguments.locations)?;
    let mut items = Vec::new();
    let mut command = vec![agent(&root, &facts, &mut items)?.to_string(), "apply".into()];
    let mut inputs = Vec::new();
    for (index, location) in locations.iter().enumerate() {
        let (remembered, layers) = remember(location, index, arguments.root.as_deref(), &mut items)?;
        command.extend(["--conf".into(), remembered]);
        inputs.extend(layers);
    }
    let config = Config::read(&inputs);
    check(&config, &locations, facts, report)?;
    items.extend(environment(&root, &config)?);
    let name = UnitName::fixed(AGENT_UNIT);
    items.extend(unit(name.path(), UNIT, &command));

    place(&root, &items, name, is_dry_run, done).await
}

/// Where the unit will find this binary.
fn agent(root: &Root, facts: &Facts, items: &mut Vec<(NodePath, Item)>) -> Result<NodePath, Failure> {
    let lost = |error: std::io::Error| Failure::Failed(format!("cannot read nodeup's own binary: {error}"));
    let current = own_binary()?;
    let lasting = current.to_str().and_then(|path| path.parse::<NodePath>().ok());
    if let Some(path) =
        lasting.filter(|path| root.is_machine() && LASTING.iter().any(|top| path.beneath(top).is_some()))
    {
        return Ok(path);
    }
    let path = nodeup_render::bin_directory(facts).join("nodeup");
    items.push((path.clone(), Item::File { bytes: std::fs::read(current).map_err(lost)?, mode: Mode::EXECUTABLE }));
    Ok(path)
}

/// What the unit passes to `--conf`, and the layers that can be checked now.
fn remember(
    location: &Location,
    index: usize,
    root: Option<&Path>,
    items: &mut Vec<(NodePath, Item)>,
) -> Result<(String, Vec<nodeup_config::Input>), Failure> {
    let mut keep = |suffix: &str, bytes: Vec<u8>| {
        let path = NodePath::fixed("/etc/nodeup").join(format!("installed-{}.{suffix}", index + 1));
        items.push((path.clone(), Item::File { bytes, mode: Mode::PRIVATE }));
        path
    };
    match &location.place {
        Place::Url(url) if redact_url(url) == *url => Ok((location.spelled_at(url), Vec::new())),
        Place::Url(url) => Ok((format!("@{}", keep("url", location.spelled_at(url).into_bytes())), Vec::new())),
        Place::Stdin => {
            let inputs = location.read_local()?;
            Ok((keep("yaml", inputs.iter().flat_map(|input| input.bytes.clone()).collect()).to_string(), inputs))
        }
        Place::Path(path) => {
            let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.to_owned());
            let (here, root) = (absolute(path), root.map(absolute));
            // Beneath `--root`, a path may be given as this machine sees it or as the node will.
            let on_node = root
                .as_ref()
                .and_then(|root| here.strip_prefix(root).ok())
                .map_or(here.clone(), |inside| Path::new("/").join(inside));
            let beneath = root.as_ref().map(|root| root.join(on_node.strip_prefix("/").unwrap_or(&on_node)));
            if beneath.as_ref().is_some_and(|beneath| !beneath.exists()) {
                tracing::warn!(
                    "the unit reads {} at each boot, which is not beneath --root; `--conf -` copies it",
                    on_node.display()
                );
            }
            let readable = Location {
                place: Place::Path(beneath.filter(|beneath| beneath.exists()).unwrap_or(here)),
                ..location.clone()
            };
            let text = on_node
                .to_str()
                .ok_or_else(|| Failure::Refused(format!("{} is not UTF-8; rename it", on_node.display())))?;
            Ok((location.spelled_at(text), readable.read_local()?))
        }
    }
}

/// A bad config is refused now, while someone may be watching. What depends on the boot is left to the unit.
fn check(config: &Config, locations: &[Location], facts: Facts, report: &Report) -> Result<(), Failure> {
    let Facts { hostname, interfaces, .. } = Facts::default();
    let facts = Facts { measured: false, hostname, interfaces, containerd_version: None, ..facts };
    machine::check(config, locations, &facts, report)
}

/// The unit has an environment of its own, so the variables that the config names are added to its file.
fn environment(root: &Root, config: &Config) -> Result<Option<(NodePath, Item)>, Failure> {
    let path = NodePath::fixed(ENVIRONMENT);
    let mut text = String::from_utf8_lossy(&root.read(&path)?.unwrap_or_default()).into_owned();
    let mut has_any = false;

    for source in config.settings().sources() {
        let Source::Env(name) = source else { continue };
        let Ok(value) = std::env::var(name) else { continue };
        let line = environment_line(name, &value)?;
        // The last assignment wins.
        let last = format!("\n{text}").rfind(&format!("\n{name}="));
        if last.is_none_or(|start| !text[start..].starts_with(&line)) {
            text.extend([if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }, &line]);
        }
        has_any = true;
    }
    Ok(has_any.then(|| (path, Item::File { bytes: text.into_bytes(), mode: Mode::PRIVATE })))
}
