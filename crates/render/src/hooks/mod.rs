//! Hooks: units from a service body, a whole unit file, a container or a script, and the OS's units turned off.

mod container;
mod script;

use std::collections::BTreeSet;

use nodeup_plan::{File, Script, Unit, UnitFile, UnitSource, Wanted};
use nodeup_types::{Located, NodePath, UNIT_DIRECTORY, UnitName};

pub(crate) use self::script::script_file;
use crate::containerd::Runtime;
use crate::environment::move_secrets;
use crate::renderer::{AGENT_UNIT, BANNER, CONTAINERD_UNIT, KUBELET_UNIT, Renderer};
use crate::settings::{Hook, HookForm};
use crate::systemd::{HookUnit, Source};

const INSTALL: &str = "\n[Install]\nWantedBy=multi-user.target\n";

/// Adds this node's hooks to the plan, and returns the hooks of every role so that they can be checked.
pub(crate) fn render<'a>(renderer: &mut Renderer<'a>, runtime: &Runtime) -> Vec<HookUnit<'a>> {
    let (mut rendered, scripts) = (Vec::new(), script::in_order(renderer));
    for hook in &renderer.settings.hooks {
        // A hook of another role is still rendered, so that its errors are found.
        let unit = unit(renderer, hook, runtime, &scripts);
        script::refuse_later_requirements(renderer, hook);
        let name = &hook.name.value;
        if [AGENT_UNIT, CONTAINERD_UNIT, KUBELET_UNIT].contains(&name.as_str()) {
            let remedy = format!("to change it, put a drop-in in {UNIT_DIRECTORY}/{name}.d with `files`");
            renderer.problems.error(&hook.name.origin, format!("nodeup manages {name} itself"), remedy);
        } else if name.is_template() {
            let cause = format!("{name} is a template, which cannot be started or stopped");
            renderer.problems.error(&hook.name.origin, cause, "name an instance of it");
        } else if matches!(hook.form, HookForm::Manifest(_) | HookForm::Container(_) | HookForm::Script(_))
            && name.kind() != "service"
        {
            let cause = format!("this form of hook makes a service, not a {}", name.kind());
            renderer.problems.error(&hook.name.origin, cause, "give the whole unit file, with `useRawManifest: true`");
        } else {
            rendered.push(HookUnit { hook, sources: sources(hook, &unit), is_enabled: unit.wanted == Wanted::Running });
            if renderer.has_role(&hook.roles) {
                add(renderer, hook, unit);
            }
        }
    }
    script::finish(renderer, scripts);
    rendered
}

fn add(renderer: &mut Renderer<'_>, hook: &Hook, mut unit: Unit) {
    let name = &hook.name.value;
    if let (HookForm::Manifest(_) | HookForm::RawManifest(_), UnitSource::Text(text)) = (&hook.form, &mut unit.source) {
        let path = container::secrets_path(name);
        let (without_secrets, secrets) = move_secrets(text, &path);
        *text = without_secrets;
        renderer.plan.files.extend(secrets.map(|file| (path, file)));
    }
    if renderer.plan.units.insert(name.clone(), unit).is_some() {
        let remedy = "rename one, or give them different `roles`";
        renderer.problems.error(&hook.name.origin, format!("two hooks are named {name}"), remedy);
    }
    // A raw manifest is written as given, so its dependencies go beside it.
    let dependencies = dependencies(hook);
    if matches!(hook.form, HookForm::RawManifest(_)) && !dependencies.is_empty() {
        let path = NodePath::fixed(UNIT_DIRECTORY).join(format!("{name}.d/10-nodeup.conf"));
        renderer.plan.files.insert(path, File::text(format!("{BANNER}[Unit]\n{dependencies}")));
    }
}

fn unit(renderer: &mut Renderer<'_>, hook: &Hook, runtime: &Runtime, scripts: &[Script]) -> Unit {
    let running = |text: String| Unit::new(UnitSource::Text(text), Wanted::Running);
    let head = format!("{BANNER}[Unit]\nDescription=nodeup hook {}\n{}", hook.name.stem(), dependencies(hook));
    let seconds = hook.timeout.map(|timeout| timeout.0.as_millis().div_ceil(1000).max(1));
    let deadline = seconds.map(|seconds| format!("TimeoutStartSec={seconds}\n")).unwrap_or_default();
    match &hook.form {
        HookForm::Disabled => Unit::new(UnitSource::Os(None), Wanted::Disabled),
        HookForm::Masked => Unit::new(UnitSource::Os(None), Wanted::Masked),
        HookForm::RawManifest(text) => running(text.value.clone()),
        HookForm::Manifest(body) => {
            let has_install = UnitFile::parse(body).directives.iter().any(|line| line.section == "Install");
            let install = if has_install { "" } else { INSTALL };
            running(format!("{head}\n[Service]\n{deadline}{}\n{install}", body.trim_end()))
        }
        HookForm::Script(script) => {
            script::check(renderer, hook, script);
            let files = script::files(renderer.problems, hook, script);
            if renderer.has_role(&hook.roles) {
                renderer.plan.files.extend(files);
            }
            let script = script::entry(hook, script);
            let text = script::unit_text(head, &script, scripts);
            if script.stage.precedes_kubelet() {
                running(text + INSTALL)
            } else {
                Unit::new(UnitSource::Text(text), Wanted::Defined)
            }
        }
        HookForm::Container(container) => {
            let (body, secrets) = container::service(renderer.problems, &hook.name, container, runtime);
            if renderer.has_role(&hook.roles) {
                renderer.plan.files.extend(secrets);
            }
            let text = format!("{head}Wants={0}\nAfter={0}\n\n[Service]\n{body}{deadline}{INSTALL}", CONTAINERD_UNIT);
            // A new containerd is no reason to run the container again.
            Unit { indifferent_to: vec![runtime.ctr.clone()], ..running(text) }
        }
    }
}

fn dependencies(hook: &Hook) -> String {
    dependency_lines(hook).iter().map(|(key, unit)| format!("{key}={}\n", unit.value)).collect()
}

/// `Requires=` alone would start both units at once, so each also gets an `After=`, unless it is to come later.
fn dependency_lines(hook: &Hook) -> Vec<(&'static str, &Located<UnitName>)> {
    let later: BTreeSet<&UnitName> = hook.before.iter().map(|unit| &unit.value).collect();
    let requires = hook.requires.iter().map(|unit| ("Requires", unit));
    let after = hook.requires.iter().filter(|unit| !later.contains(&unit.value)).map(|unit| ("After", unit));
    requires.chain(after).chain(hook.before.iter().map(|unit| ("Before", unit))).collect()
}

/// Returns the unit's text for the checks, in parts that each know their place in the config.
fn sources(hook: &Hook, unit: &Unit) -> Vec<Source> {
    let main = match (&hook.form, &unit.source) {
        (HookForm::Manifest(body), _) => Source::service_body(body),
        (HookForm::RawManifest(text), _) => Source::new(text, &text.origin),
        (_, UnitSource::Text(text)) => Source::generated(text, &hook.name.origin),
        (_, UnitSource::Os(_)) => return Vec::new(),
    };
    let line = |(key, unit): (&str, &Located<UnitName>)| {
        Source::generated(&format!("[Unit]\n{key}={}", unit.value), &unit.origin)
    };
    [main].into_iter().chain(dependency_lines(hook).into_iter().map(line)).collect()
}
