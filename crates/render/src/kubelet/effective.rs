//! Merges the kubelet's config file, its drop-ins and its flags as the kubelet does, and checks the result.

use nodeup_types::{Invalid, Problem};
use serde_json::{Map, Value};

use super::flag_fields::FlagFields;
use super::gates::Gates;
use super::{drop_ins, named_files, rules};
use crate::containerd::Runtime;
use crate::data::{self, Data, Fields};
use crate::renderer::Renderer;

/// The fields that the kubelet will run with: the config's, then its drop-ins', then the flags'.
pub(super) struct EffectiveConfig {
    pub(super) fields: Fields,
    /// False if the node may have a drop-in that could not be read, which can override any field.
    pub(super) is_complete: bool,
}

/// `stated` is the config's own fields, and `written` is those merged over our defaults.
pub(super) fn merge_and_check(
    renderer: &mut Renderer<'_>,
    runtime: &Runtime,
    stated: &Fields,
    written: &Map<String, Value>,
) -> EffectiveConfig {
    let (settings, release) = (renderer.settings, renderer.release);
    let flags = FlagFields::of(&settings.kubelet, release, renderer.problems);
    // The kubelet applies the gates of each source as it reads it, so a later source cannot correct them.
    Gates::of(&flags.fields, release).check_names(settings, renderer.problems);
    Gates::of(&flags.fields, release).check_dependencies(renderer.problems);
    Gates::of(stated, release).check_names(settings, renderer.problems);

    let mut fields = stated.clone();
    let thresholds = written.get("evictionHard").unwrap_or(&Value::Null);
    let mut thresholds = data::from_json(thresholds, "kubelet.config.evictionHard");
    if let (Data::Map(all), Some(own)) = (&mut thresholds.value, stated.get("evictionHard").and_then(|it| it.fields()))
    {
        all.extend(own.clone());
    }
    fields.insert("evictionHard".into(), thresholds);
    let is_complete = drop_ins::merge_into(renderer, &mut fields);
    flags.merge_into(&mut fields);

    for Problem { severity, origin, cause, remedy } in rules::check(renderer, runtime, &fields, &flags).iter() {
        if is_complete {
            renderer.problems.add(*severity, origin, Invalid::new(cause, remedy));
        } else {
            renderer.problems.warn(origin, format!("{cause}, unless a drop-in in `config-dir` mends that"), remedy);
        }
    }
    named_files::check(renderer, runtime, &fields, &flags);
    EffectiveConfig { fields, is_complete }
}
