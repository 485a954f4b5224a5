//! The `hooks` key.

use std::mem::take;
use std::time::Duration;

use nodeup_plan::{Stage, When};
use nodeup_render::settings::{self, Container, HookForm, Script};
use nodeup_types::{GoDuration, Located};

use super::checks::nonzero_timeout;
use crate::document::Hook;
use crate::findings::Findings;

const DEFAULT_TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));

pub(super) fn lower(
    Located { value: mut hook, origin }: Located<Hook>,
    problems: &mut Findings,
) -> Option<settings::Hook> {
    let name = take(&mut hook.name).required("name", &origin, "name the hook; its unit gets that name", problems);
    hook.exec_container.refuse_beside("manifest", &hook.manifest, problems);
    hook.run.refuse_beside("manifest", &hook.manifest, problems);
    hook.run.refuse_beside("execContainer", &hook.exec_container, problems);
    if take(&mut hook.remove).or_default() {
        return None;
    }
    // If one of these is invalid, any further error about the hook would be a guess.
    let Hook { masked, enabled, use_raw_manifest, roles, .. } = &hook;
    if masked.is_invalid() || enabled.is_invalid() || use_raw_manifest.is_invalid() || roles.is_invalid() {
        return None;
    }
    let raw = take(&mut hook.use_raw_manifest).located().filter(|raw| raw.value);
    let (is_masked, is_enabled) = (take(&mut hook.masked).or_default(), take(&mut hook.enabled).value() != Some(false));
    let is_unit = hook.run.is_absent() && !(hook.manifest.is_absent() && hook.exec_container.is_absent());
    if is_unit && is_enabled && !is_masked {
        refuse_keys_of_scripts(&hook, problems);
    }
    let timeout = take(&mut hook.timeout).located();
    if raw.is_some()
        && let Some(timeout) = &timeout
        && !timeout.0.is_zero()
    {
        problems.error(&timeout.origin, "a whole unit file is written as given", "put TimeoutStartSec= in it");
    }
    let timeout = timeout.map(|timeout| nonzero_timeout(timeout, problems));
    let form = if is_masked {
        HookForm::Masked
    } else if !is_enabled {
        HookForm::Disabled
    } else if !hook.run.is_absent() {
        if let Some(raw) = raw {
            problems.error(&raw.origin, "a script has no manifest", "remove `useRawManifest`");
        }
        HookForm::Script(script(&mut hook, timeout, problems)?)
    } else if hook.exec_container.is_absent() {
        let remedy = "give `run`, `manifest` or `execContainer`; or `enabled: false` to turn off a unit of the OS";
        let manifest = hook.manifest.required("manifest", &origin, remedy, problems)?;
        if manifest.trim().is_empty() {
            problems.error(&manifest.origin, "the manifest is empty", remedy);
            return None;
        }
        if raw.is_some() { HookForm::RawManifest(manifest) } else { HookForm::Manifest(manifest) }
    } else {
        if let Some(raw) = raw {
            problems.error(&raw.origin, "a container hook has no manifest", "remove `useRawManifest`");
        }
        let Located { value: container, origin } = hook.exec_container.located()?;
        let image = container.image.required("image", &origin, "name the image to run", problems)?;
        HookForm::Container(Container { image, ..container.plain })
    };
    let (roles, requires, before) = (hook.roles.or_default(), hook.requires.or_default(), hook.before.or_default());
    Some(settings::Hook { name: name?, roles, requires, before, form, timeout })
}

fn refuse_keys_of_scripts(hook: &Hook, problems: &mut Findings) {
    let Hook { stage, when, required, reboot, environment, .. } = hook;
    let origins = [stage.origin(), when.origin(), required.origin(), reboot.origin(), environment.origin()];
    for origin in origins.into_iter().flatten() {
        problems.error(origin, "only a script has this key", "remove it, or write the hook with `run`");
    }
}

fn script(hook: &mut Hook, timeout: Option<GoDuration>, problems: &mut Findings) -> Option<Script> {
    let run = take(&mut hook.run).located()?;
    if run.trim().is_empty() {
        problems.error(&run.origin, "the script is empty", "write its commands, or drop the hook with `remove: true`");
    }
    let environment = take(&mut hook.environment).or_default();
    if hook.stage.is_invalid() {
        return None;
    }
    let stage = take(&mut hook.stage).value().unwrap_or(Stage::BeforeKubelet);
    let (when, required) = (take(&mut hook.when).located(), take(&mut hook.required).located());
    let reboot = take(&mut hook.reboot).located().filter(|reboot| reboot.value);
    if stage.is_of_reset()
        && let Some(when) = &when
    {
        problems.error(&when.origin, "this hook runs at each reset", "remove `when`");
    }
    if let Some(required) = required.as_ref().filter(|required| required.value && stage == Stage::AfterReady) {
        problems.warn(
            &required.origin,
            "nothing waits for an after-ready hook, so it fails no run",
            "remove `required`",
        );
    }
    let required = required.is_none_or(|required| required.value);
    match &reboot {
        Some(reboot) if !stage.precedes_kubelet() => {
            let remedy = "use the stage before-install or before-kubelet";
            problems.error(&reboot.origin, "a hook can reboot only before the kubelet starts", remedy);
        }
        Some(reboot) if !required => {
            problems.error(&reboot.origin, "the kubelet waits for a hook that reboots", "remove `required: false`");
        }
        _ => {}
    }
    Some(Script {
        run,
        stage,
        when: if stage.is_of_reset() { When::Always } else { when.map_or(When::EveryBoot, |when| when.value) },
        required,
        reboots: reboot.is_some(),
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        environment,
    })
}
