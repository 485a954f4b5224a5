//! `nodeup install`.

use std::path::{Path, PathBuf};

use nodeup_config::Config;
use nodeup_eks::Layers;
use nodeup_engine::Outcome;
use nodeup_fetch::Bundle;
use nodeup_host::{Root, facts};
use nodeup_plan::{AGENT_ENVIRONMENT, Facts, Source};
use nodeup_render::AGENT_UNIT;
use nodeup_render::quote::environment_line;
use nodeup_types::{Mode, NodePath, UnitName, redact_url};

use super::place::{Item, own_binary, place, unit};
use crate::Failure;
use crate::config::{self, Access, INSTALLED_KEYS, Keys, Location, Place, check_local_layers};

const OVERRIDES: &str = "/etc/nodeup/installed-set.json";
const UNIT: &str = include_str!("../../../../systemd/nodeup.service");

/// What it did, or would do, is in `done` even if it fails. `directory` is what `--root` names.
pub async fn install(
    source: &config::Source,
    directory: Option<&Path>,
    is_dry_run: bool,
    access: Access<'_>,
    done: &mut Outcome,
) -> Result<(), Failure> {
    let root = crate::root(directory);
    let facts = facts::gather(&root, &|_| false)?;
    let locations = Location::parse_all(&source.locations)?;
    // Leaving out a flag must not turn the signatures off.
    let kept = NodePath::fixed(INSTALLED_KEYS);
    let keys = Keys::read(&if source.keys.is_empty() && root.exists(&kept) {
        vec![root.locate(&kept)?]
    } else {
        source.keys.clone()
    })?;
    let mut items = Vec::new();
    let mut command = vec![agent(&root, &facts, &mut items)?.to_string(), "apply".into()];
    let mut inputs = Vec::new();
    for (index, location) in locations.iter().enumerate() {
        let (remembered, layers) = remember(location, index, directory, &mut items)?;
        command.extend(["--conf".into(), remembered]);
        inputs.extend(layers);
    }
    if let Some(layer) = source.overrides.layer(keys.text().is_some())? {
        items.push((NodePath::fixed(OVERRIDES), Item::File { bytes: layer.bytes.clone(), mode: Mode::PRIVATE }));
        command.extend(["--conf".into(), OVERRIDES.into()]);
        inputs.push(layer);
    }
    if let Some(text) = keys.text() {
        keys.check_local(&locations, &inputs)?;
        items.push((NodePath::fixed(INSTALLED_KEYS), Item::File { bytes: text.into_bytes(), mode: Mode::PUBLIC }));
        command.extend(["--conf-key".into(), INSTALLED_KEYS.into()]);
    }
    if let Some(path) = &source.bundle {
        let (on_node, readable) = find(path, directory)?;
        Bundle::open(&readable)?.check_architecture(facts.architecture)?;
        command.extend(["--bundle".into(), on_node]);
    }
    let mut layers = Layers::default();
    inputs.into_iter().try_for_each(|input| layers.add_file(input))?;
    let config = Config::read(&layers.native);
    // A bad config is refused now, while someone may be watching. What depends on the boot is left to the unit.
    let Facts { hostname, interfaces, .. } = Facts::default();
    let facts = Facts { measured: false, hostname, interfaces, containerd_version: None, ..facts };
    if layers.node_configs.is_empty() {
        check_local_layers(&config, &locations, &facts, access)?;
    } else if let Some(problems) = Some(nodeup_eks::Config::read(&layers).check_documents()).filter(|it| it.errors > 0)
    {
        return Err(problems.into());
    }
    items.extend(environment(&root, &config)?);
    let name = UnitName::fixed(AGENT_UNIT);
    items.extend(unit(name.path(), UNIT, &command));

    place(&root, &items, Some(name), is_dry_run, done).await
}

/// Where the unit will find this binary.
pub(super) fn agent(root: &Root, facts: &Facts, items: &mut Vec<(NodePath, Item)>) -> Result<NodePath, Failure> {
    let lost = |error: std::io::Error| Failure::Failed(format!("cannot read nodeup's own binary: {error}"));
    if let Some(path) = crate::units::lasting_binary().filter(|_| root.is_machine()) {
        return Ok(path);
    }
    let current = own_binary()?;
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
            let (on_node, readable) = find(path, root)?;
            Ok((
                location.spelled_at(&on_node),
                Location { place: Place::Path(readable), pin: location.pin }.read_local()?,
            ))
        }
    }
}

/// Gives a path as the node sees it, and where it can be read now. Beneath `--root`, it may be given as either.
fn find(path: &Path, root: Option<&Path>) -> Result<(String, PathBuf), Failure> {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.to_owned());
    let (here, root) = (absolute(path), root.map(absolute));
    let inside = root.as_ref().and_then(|root| here.strip_prefix(root).ok());
    let on_node = inside.map_or(here.clone(), |inside| Path::new("/").join(inside));
    let readable = match root.map(|root| root.join(on_node.strip_prefix("/").unwrap_or(&on_node))) {
        Some(beneath) if beneath.exists() => beneath,
        Some(_) => {
            let path = on_node.display();
            tracing::warn!(
                "the unit reads {path} at each boot, which is not beneath --root; put it there, or copy a config with `--conf -`"
            );
            here
        }
        None => here,
    };
    let not_text = || Failure::Refused(format!("{} is not UTF-8; rename it", on_node.display()));
    Ok((on_node.to_str().ok_or_else(not_text)?.into(), readable))
}

/// The unit has an environment of its own, so the variables that the config names are added to its file.
fn environment(root: &Root, config: &Config) -> Result<Option<(NodePath, Item)>, Failure> {
    let path = NodePath::fixed(AGENT_ENVIRONMENT);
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
