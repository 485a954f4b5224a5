//! The files that config.toml imports, such as the drop-ins in `/etc/containerd/conf.d`.
//!
//! Before 2.3, containerd merges all of its files first and migrates old keys afterwards, without replacing a table
//! that already exists. A runtime in a drop-in of config version 2 is therefore lost beside our `runtimes` table.
//! Writing config.toml in version 2 would be worse, since a drop-in of version 3 then turns the migration off.

use std::collections::BTreeMap;

use nodeup_plan::{CONTAINERD_CONFIG, ContainerdConfig, Content, File, Plan};
use nodeup_types::{Invalid, Located, NodePath, Origin, Problems, Secret, Version};
use toml_edit::{DocumentMut, Table};

use super::format::{ConfigFormat, is_migrated, is_socket_key};
use super::fragment::{Setting, parse, set, with_settings};
use super::keys::{self, shown};
use super::paths::DROP_IN_DIRECTORY;
use super::runtimes;
use super::translation::{Target, new_key};
use crate::renderer::Renderer;
use crate::settings::UserFile;

const REWRITTEN: &str = "# Written by nodeup from an entry of `files`, with the keys that this containerd reads.\n";

/// The entries of `files` that containerd imports.
#[derive(Default)]
pub(super) struct Imports {
    pub(super) paths: Vec<NodePath>,
    /// Their settings, in the order in which containerd merges them.
    pub(super) settings: Vec<Setting>,
    /// The new content of each entry that containerd would partly ignore as it was written.
    pub(super) rewritten: BTreeMap<NodePath, Content>,
}

/// Reads the entries that `target.defaults`, which is the whole of config.toml here, imports.
pub(super) fn read(renderer: &mut Renderer<'_>, target: &Target<'_>) -> Imports {
    let mut entries: BTreeMap<&NodePath, &UserFile> = renderer.own_files().map(|entry| (&entry.path, entry)).collect();
    let mut known = Plan::new(renderer.plan.timeout);
    known.files.extend(entries.values().map(|entry| (entry.path.clone(), entry.file.clone())));
    let main = DocumentMut::from(target.defaults.clone()).to_string();
    known.files.insert(NodePath::fixed(CONTAINERD_CONFIG), File::text(main));

    let mut imports = Imports::default();
    for (path, _) in ContainerdConfig::read(&known.layout(), Vec::new()).imports() {
        imports.paths.push(path.clone());
        if let Some(entry) = entries.remove(path) {
            imports.add(entry, target, renderer.problems);
        }
    }
    for entry in entries.into_values().filter(|entry| entry.path.beneath(DROP_IN_DIRECTORY).is_some()) {
        warn_if_meant_as_drop_in(entry, target.version, renderer.problems);
    }
    imports
}

impl Imports {
    fn add(&mut self, entry: &UserFile, target: &Target<'_>, problems: &mut Problems) {
        let Some(text) = entry.text() else { return };
        let (version, ConfigFormat(newest)) = (target.version, ConfigFormat::of(target.version));
        let remedy = "move its settings to `containerd.config`";
        let (stated, mut settings) = parse_import(text, &entry.origin, problems);
        if stated > newest {
            let cause = format!("containerd {version} does not start with an import of a version above {newest}");
            return problems.error(&entry.origin, cause, remedy);
        }
        let has_misplaced_keys = settings.iter().any(|setting| misplaced(setting, version).is_some());
        if has_misplaced_keys {
            target.convert(&mut settings, ConfigFormat(stated.max(2)));
        }
        if version.line().0 < 2
            && settings.iter().any(|it| it.key().starts_with(&["plugins", ConfigFormat(2).runtime()]))
        {
            let cause = format!("containerd {version} lets this import replace every setting of the CRI plugin");
            return problems.error(&entry.origin, cause, remedy);
        }
        if runtimes::replace_runc_v1(&mut settings, version, problems) || has_misplaced_keys {
            let text = document(&settings, newest);
            let is_secret = entry.file.content.is_secret();
            let content = if is_secret { Content::Secret(Secret::new(text)) } else { Content::Text(text) };
            self.rewritten.insert(entry.path.clone(), content);
        }
        // An import's own imports are added to the list, and an empty address leaves the socket where it is.
        settings.retain(|it| it.key != ["imports"] && !(is_socket_key(&it.key()) && it.item.as_str() == Some("")));
        self.settings.extend(settings);
    }
}

/// Returns the file's config version, which is 1 if it states none, and its other settings.
fn parse_import(text: &str, origin: &Origin, problems: &mut Problems) -> (i64, Vec<Setting>) {
    let mut settings = parse(&Located { value: text.to_owned(), origin: origin.clone() }, problems);
    let stated = settings.extract_if(.., |setting| setting.key == ["version"]).last();
    (stated.and_then(|setting| setting.item.as_integer()).unwrap_or(1), settings)
}

/// Returns the key that this containerd has for a value, if the setting uses another.
fn misplaced<'a>(setting: &'a Setting, version: &Version) -> Option<Vec<&'a str>> {
    if setting.item.is_table() { None } else { new_key(&setting.key(), version) }
}

/// Writes the settings as a file. It has version 4 only if it needs that, because every containerd 2 reads version 3.
fn document(settings: &[Setting], newest: i64) -> String {
    let needs_newest = settings.iter().any(|setting| is_socket_key(&setting.key()));
    let mut table = Table::new();
    set(&mut table, &["version"], if needs_newest { newest } else { newest.min(3) });
    format!("{REWRITTEN}{}", DocumentMut::from(with_settings(table, settings)))
}

/// A runtime's own config file may be kept in the same directory, so only containerd's keys draw the warning.
fn warn_if_meant_as_drop_in(entry: &UserFile, version: &Version, problems: &mut Problems) {
    let Some(Ok(file)) = entry.text().map(str::parse::<DocumentMut>) else { return };
    if file.is_empty() || !file.iter().all(|(name, _)| keys::exists(&[name], version)) {
        return;
    }
    let remedy = if version.line().0 < 2 {
        "containerd 1.x imports nothing by default, so move its settings to `containerd.config`".to_owned()
    } else {
        format!("name it {DROP_IN_DIRECTORY}/NAME.toml")
    };
    problems.warn(&entry.origin, format!("containerd does not import {}", entry.path), remedy);
}

/// Returns a warning if containerd imports this file from the node's disk and will not act on all of it.
///
/// This is for the files that rendering cannot read or translate: those of other installers, and downloads.
pub fn check_containerd_import(path: &NodePath, text: &str, version: &Version) -> Option<Invalid> {
    let (stated, settings) = parse_import(text, &Origin::default(), &mut Problems::default());
    let ConfigFormat(newest) = ConfigFormat::of(version);
    let has_runtimes = settings.iter().any(|it| matches!(it.key()[..], ["plugins", _, "containerd", "runtimes", ..]));
    let migrates_file = version.line() >= (2, 3) && stated < newest;
    for setting in &settings {
        let key = setting.key();
        if let Some(place) = misplaced(setting, version)
            && !(migrates_file && is_migrated(&key, has_runtimes))
        {
            let cause = format!("{path} has {}, which containerd {version} may ignore in an import", shown(&key));
            let remedy = format!("write {} and `version = {newest}` there, or give the file in `files`", shown(&place));
            return Some(Invalid::new(cause, remedy));
        }
    }
    let (_, removed) = runtimes::find_removed(&settings, version).next()?;
    let cause = format!("{path} uses the shim {removed}, which containerd {version} no longer has");
    Some(Invalid::new(cause, format!("write {} there", runtimes::RUNC)))
}
