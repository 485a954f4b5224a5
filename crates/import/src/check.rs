//! Holds the finished config against the node, as a take-over will, and notes whatever does not match.

use nodeup_plan::{Facts, Plan};
use nodeup_render::in_effect::Key;
use nodeup_types::{Severity, UNIT_DIRECTORY};

use crate::carry::planned_settings;
use crate::draft::Draft;
use crate::found::Found;

/// Returns the keys for which a take-over would be refused.
pub(crate) fn check(found: &Found<'_>, facts: &Facts, draft: &mut Draft) -> Vec<String> {
    let plan = draft.plan(facts);
    let planned = planned_settings(found, &plan);
    note_other_files(found, &plan, draft);
    for added in planned.missing_from(&found.settings).filter(|it| !found.settings.values.contains_key(it.key)) {
        if *added.key == Key::new(&["containerd", "sandboxImage"]) {
            draft.note("containerd's own default sandbox image is not known; add `containerd.sandboxImage` to keep it");
        } else {
            draft.note(format!("the node would get a setting that it does not have now: {added}"));
        }
    }
    let lost = found.on_disk.lost_in(&planned, &plan.decided_settings.clone().unwrap_or_default());
    let keys: Vec<String> = lost.iter().map(|setting| setting.key.to_string()).collect();
    for setting in found.settings.missing_from(&planned).chain(lost) {
        draft.note(format!("not carried over: {setting}"));
    }
    if !keys.is_empty() {
        draft
            .note("a take-over is refused until the config has those settings, or lists them under `takeOver.discard`");
        draft.footer =
            "# A take-over would lose these settings. Add them above, or uncomment this to go without them.\n\
                        # takeOver:\n#   discard:\n"
                .into();
        draft.footer.extend(keys.iter().map(|key| format!("#     - {}\n", serde_json::Value::from(key.as_str()))));
    }
    let (_, diagnostics) = draft.config().render(facts);
    for error in diagnostics.shown.iter().filter(|it| it.severity == Severity::Error) {
        draft.note(format!("the config is not valid yet: {}: {}; {}", error.key, error.message, error.remedy));
    }
    keys
}

fn note_other_files(found: &Found<'_>, plan: &Plan, draft: &mut Draft) {
    let inputs = found.containerd.iter().chain([&found.kubelet]).flat_map(|service| &service.inputs);
    let drop_ins = inputs.filter(|path| path.beneath(UNIT_DIRECTORY).is_some_and(|rest| rest.contains(".service.d/")));
    let imports = found.containerd_config.imports().map(|(path, _)| path);
    drop_ins.chain(imports).filter(|path| !plan.files.contains_key(*path)).for_each(|path| draft.note_what_stays(path));
    if let Some(directory) = found.flag("config-dir").filter(|directory| !directory.is_empty()) {
        draft.note(format!(
            "the fields of the drop-ins in {directory} are now in `kubelet.config`; \
             if another program writes there, add `config-dir` to `kubelet.flags`"
        ));
    }
}
