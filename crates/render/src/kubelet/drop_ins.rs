//! The `*.conf` files beneath `--config-dir`, which the kubelet merges over its config file.

use nodeup_plan::{Content, KubeletConfig};
use nodeup_types::{NodePath, Origin};
use serde_json::{Map, Value};

use super::fields::{self, HEADER};
use super::gates::Gates;
use super::paths::DROP_INS;
use crate::data::{self, Data, Fields};
use crate::os::is_within;
use crate::renderer::Renderer;
use crate::settings::{Settings, UserFile};

/// Returns `--config-dir`. The kubelet exits if it is missing, and reads the files beneath it only at its start.
pub(crate) fn directory(settings: &Settings) -> Option<NodePath> {
    settings.kubelet.flag("config-dir").or(settings.is_joined_by_kubeadm().then_some(DROP_INS))?.parse().ok()
}

pub(crate) fn is_drop_in(path: &NodePath, directory: &NodePath) -> bool {
    path.beneath(directory.as_str()).is_some_and(|rest| rest.ends_with(".conf"))
}

/// Merges the drop-ins of `files` over the config. Returns false if the node may have one that could not be read.
pub(super) fn merge_into(renderer: &mut Renderer<'_>, config: &mut Fields) -> bool {
    let settings = renderer.settings;
    warn_of_unread_drop_ins(renderer);
    let Some(directory) = directory(settings) else {
        return settings.kubelet.flag("config-dir").is_none_or(str::is_empty);
    };
    let mut entries: Vec<_> = renderer.own_files().filter(|entry| is_drop_in(&entry.path, &directory)).collect();
    entries.sort_by(|one, other| KubeletConfig::drop_in_order(&one.path, &other.path));

    let looked_up = &renderer.facts.looked_up;
    let is_foreign = |path: &NodePath| is_drop_in(path, &directory) && entries.iter().all(|entry| entry.path != *path);
    // Without facts from the node, a directory that the config leaves empty is assumed to be filled by something else.
    let is_left_empty = entries.is_empty() && !settings.is_joined_by_kubeadm() && settings.kubelet.own.is_none();
    let has_others = if looked_up.contains_key(&directory) { looked_up.keys().any(is_foreign) } else { is_left_empty };
    let overlaps =
        |tree: NodePath| is_within(directory.as_str(), tree.as_str()) || is_within(tree.as_str(), directory.as_str());
    let may_get_others = renderer.own_files().filter_map(UserFile::unpacked_into).any(overlaps)
        || settings.a_hook_mentions(directory.name());

    let mut is_complete = !has_others && !may_get_others;
    if !entries.is_empty() {
        default_serialize_image_pulls(config);
    }
    for entry in entries {
        match read(renderer, entry) {
            Some(patch) => merge(config, patch),
            None => is_complete = false,
        }
    }
    is_complete
}

/// Warns of each entry of `files` that looks like a drop-in, but that the kubelet skips for its name or its place.
fn warn_of_unread_drop_ins(renderer: &mut Renderer<'_>) {
    let (settings, directory) = (renderer.settings, directory(renderer.settings));
    // The flag may also come from a drop-in of the kubelet's unit.
    let has_flag_elsewhere = settings.a_hook_mentions("config-dir")
        || renderer.own_files().filter_map(UserFile::text).any(|text| text.contains("--config-dir"));
    for entry in renderer.own_files() {
        let path = &entry.path;
        let fields = || serde_saphyr::from_str::<Map<String, Value>>(entry.text()?).ok();
        let is_kubelet_config = |fields: &Map<String, Value>| fields.get("kind").is_some_and(|it| it == HEADER[1].1);
        if directory.as_ref().is_some_and(|directory| path.beneath(directory.as_str()).is_some()) {
            let has_settings = match fields() {
                Some(fields) if is_kubelet_config(&fields) => true,
                Some(fields) if fields.contains_key("kind") => false,
                Some(fields) => fields.keys().any(|name| fields::is_known(name, renderer.release)),
                None => [".yaml", ".yml", ".json"].iter().any(|suffix| path.name().ends_with(suffix)),
            };
            if has_settings && !path.name().ends_with(".conf") {
                let cause = format!("the kubelet skips {path}, since it reads only the *.conf files in `config-dir`");
                renderer.problems.warn(&entry.origin, cause, "end its name in .conf");
            }
        } else if let Some(parent) = path.parent().filter(|parent| parent.name().ends_with(".d"))
            && !has_flag_elsewhere
            && entry.text().is_some_and(|text| text.contains(HEADER[1].1))
            && fields().is_some_and(|fields| is_kubelet_config(&fields))
        {
            let remedy = match &directory {
                Some(directory) => format!("move it to {directory}"),
                None => format!("add `config-dir: {parent}` to `kubelet.flags`"),
            };
            renderer.problems.warn(&entry.origin, format!("the kubelet reads no drop-ins from {parent}"), remedy);
        }
    }
}

/// The kubelet fills in its config file's defaults before it merges a drop-in, and this one depends on another field.
fn default_serialize_image_pulls(config: &mut Fields) {
    let most = config.get("maxParallelImagePulls").and_then(|most| most.text()?.parse::<i64>().ok());
    let default = data::from_json(&Value::Bool(most <= Some(1)), "kubelet.config.serializeImagePulls");
    if config.get("serializeImagePulls").and_then(|stated| stated.boolean()).is_none() {
        config.insert("serializeImagePulls".into(), default);
    }
}

/// Returns None if the text is secret, is not in the config, or cannot be parsed.
fn read(renderer: &mut Renderer<'_>, entry: &UserFile) -> Option<Fields> {
    let Content::Text(text) = &entry.file.content else { return None };
    let Ok(document) = serde_saphyr::from_str::<Value>(text) else {
        let cause = "this drop-in is not one YAML document, and the kubelet exits if it cannot read it";
        renderer.problems.warn(&entry.origin, cause, "check its syntax");
        return None;
    };
    let has_header = HEADER.iter().all(|(name, value)| document[name] == *value);
    let (Some(table), true) = (document.as_object(), has_header) else {
        let header = HEADER.map(|(name, value)| format!("`{name}: {value}`")).join(" and ");
        let cause = "the kubelet exits on a drop-in that does not say what it is";
        renderer.problems.error(&entry.origin, cause, format!("start it with {header}"));
        return Some(Fields::new());
    };
    let mut patch = data::fields_from_json(table, &format!("{}: ", entry.path));
    set_positions(&mut patch, &entry.origin);
    let release = renderer.release;
    let patch = fields::typed_as_written(&patch, release, renderer.problems);
    Gates::of(&patch, release).check_names(renderer.settings, renderer.problems);
    Some(patch)
}

/// Points each field at the entry of `files` that it is in.
fn set_positions(fields: &mut Fields, entry: &Origin) {
    for field in fields.values_mut() {
        field.origin.position = entry.position;
        match &mut field.value {
            Data::Map(inner) => set_positions(inner, entry),
            Data::List(items) => items.iter_mut().for_each(|item| item.origin.position = entry.position),
            Data::Null | Data::Scalar { .. } => {}
        }
    }
}

/// A JSON merge patch: maps are merged, a null removes, and anything else replaces.
pub(super) fn merge(config: &mut Fields, patch: Fields) {
    for (name, field) in patch {
        match (config.get_mut(&name).map(|known| &mut known.value), field.value) {
            (_, Data::Null) => _ = config.remove(&name),
            (Some(Data::Map(known)), Data::Map(inner)) => merge(known, inner),
            (_, value) => _ = config.insert(name, nodeup_types::Located { value, origin: field.origin }),
        }
    }
}
