//! Checks the units of hooks and of `files` as systemd would load and order them. It adds nothing to the plan.
//!
//! What systemd refuses is an error, and what it skips with a line in its log is a warning. A unit may hold secrets,
//! so no message quotes a value, or a word that is not close to one of systemd's own.

mod command;
mod cycles;
mod dependencies;
mod lines;
mod order;
mod required_keys;
mod source;

use std::collections::BTreeMap;

use nodeup_plan::{UNIT_SEARCH_PATH, UnitSource};
use nodeup_types::{Located, Origin, Problems, UnitName};

use crate::renderer::{CONTAINERD_UNIT, KUBELET_UNIT, Renderer, is_for};
use crate::settings::{Hook, UserFile};
pub(crate) use source::Source;
use source::Unit;

pub(crate) struct HookUnit<'a> {
    pub(crate) hook: &'a Hook,
    /// The unit file comes first. This is empty for a unit that is turned off.
    pub(crate) sources: Vec<Source>,
    /// It starts at each boot.
    pub(crate) is_enabled: bool,
}

/// An entry of `files` that systemd reads.
struct UnitPart<'a> {
    entry: &'a UserFile,
    /// Its directory's place in the search path.
    rank: usize,
    source: Source,
}

#[derive(Default)]
struct UnitFiles<'a> {
    whole: BTreeMap<UnitName, Vec<UnitPart<'a>>>,
    drop_ins: BTreeMap<UnitName, Vec<UnitPart<'a>>>,
}

pub(crate) fn check(renderer: &mut Renderer<'_>, hooks: &[HookUnit<'_>]) {
    let (files, own, role) = (UnitFiles::read(renderer), containerd_and_kubelet(renderer), renderer.role());
    let mut units = BTreeMap::new();
    for HookUnit { hook, sources, is_enabled } in hooks {
        let Some(main) = sources.first() else { continue };
        lines::check(main, hook.name.kind(), renderer.problems);
        let is_here = renderer.has_role(&hook.roles);
        let role = if is_here { role } else { hook.roles.first().map_or(role, String::as_str) };
        let unit = Unit { is_enabled: *is_enabled, ..files.unit(&hook.name, sources, role) };
        if is_here {
            units.insert(unit.name, unit);
        } else {
            required_keys::check(&unit, renderer.problems);
        }
    }
    for (name, source) in &own {
        units.insert(name, Unit { is_enabled: true, ..files.unit(name, std::slice::from_ref(source), role) });
    }
    for name in files.whole.keys().chain(files.drop_ins.keys()) {
        let parts = files.whole.get(name).into_iter().flatten().filter(|part| is_for(&part.entry.roles, role));
        let main = parts.min_by_key(|part| part.rank).map_or(&[][..], |part| std::slice::from_ref(&part.source));
        units.entry(name).or_insert_with(|| files.unit(name, main, role));
    }

    units.values().for_each(|unit| required_keys::check(unit, renderer.problems));
    dependencies::check(renderer, &units);
    order::check(renderer, &units);
}

/// Checks one unit by itself. `written` is the config's part of `text`: all of it, or the body of `[Service]`.
pub fn check_unit(name: &UnitName, text: &str, written: &Located<String>, problems: &mut Problems) {
    let main = if text == written.value { Source::new(text, &written.origin) } else { Source::service_body(written) };
    lines::check(&main, name.kind(), problems);
    required_keys::check(&Unit { name, sources: vec![&main], has_file: true, is_enabled: true }, problems);
}

/// Returns the units of containerd and the kubelet, except one whose file comes with the OS.
fn containerd_and_kubelet(renderer: &Renderer<'_>) -> Vec<(UnitName, Source)> {
    let own = |name: UnitName| match &renderer.plan.units.get(&name)?.source {
        UnitSource::Text(text) => Some((name, Source::generated(text, &Origin::default()))),
        UnitSource::Os(_) => None,
    };
    [CONTAINERD_UNIT, KUBELET_UNIT].into_iter().map(UnitName::fixed).filter_map(own).collect()
}

impl<'a> UnitFiles<'a> {
    /// Finds the entries that systemd reads and checks their lines, whatever their roles.
    fn read(renderer: &mut Renderer<'a>) -> Self {
        let mut files = Self::default();
        for entry in &renderer.settings.files {
            let mut directories = UNIT_SEARCH_PATH.iter().enumerate();
            let Some((rank, relative)) = directories.find_map(|(rank, top)| Some((rank, entry.path.beneath(top)?)))
            else {
                continue;
            };
            let (name, drop_in) =
                relative.split_once(".d/").map_or((relative, None), |(name, file)| (name, Some(file)));
            // An empty file masks its unit, and so has nothing to check.
            let text = entry.text().filter(|text| !text.is_empty());
            let (Ok(name), Some(text)) = (name.parse::<UnitName>(), text) else { continue };
            if let Some(file) = drop_in.filter(|file| !file.ends_with(".conf") || file.contains('/')) {
                // Scripts and environment files are often kept there too.
                if ["[Service]", "[Unit]"].iter().any(|header| text.contains(header)) {
                    let cause = format!("systemd does not read {file} as a drop-in");
                    renderer.problems.warn(&entry.origin, cause, format!("name it {name}.d/NAME.conf"));
                }
                continue;
            }
            let source = Source::of_file(text, &entry.origin);
            lines::check(&source, name.kind(), renderer.problems);
            let parts = if drop_in.is_some() { &mut files.drop_ins } else { &mut files.whole };
            parts.entry(name).or_default().push(UnitPart { entry, rank, source });
        }
        files
    }

    /// Combines `main` with the drop-ins that a node of this role has, in the order of their names.
    fn unit<'u>(&'u self, name: &'u UnitName, main: &'u [Source], role: &str) -> Unit<'u> {
        let names = [Some(name.clone()), name.template()];
        let parts = names.iter().flatten().filter_map(|name| self.drop_ins.get(name)).flatten();
        let mut parts: Vec<_> = parts.filter(|part| is_for(&part.entry.roles, role)).collect();
        parts.sort_by_key(|part| (part.entry.path.name(), part.rank));
        parts.dedup_by_key(|part| part.entry.path.name());
        let sources = main.iter().chain(parts.iter().map(|part| &part.source)).collect();
        Unit { name, sources, has_file: !main.is_empty(), is_enabled: false }
    }
}
