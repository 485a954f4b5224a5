//! A hook that is a script: its files, its unit, and the drop-in that keeps the kubelet from starting until the script
//! has passed.
//!
//! That drop-in asserts that a file exists. `Requires=` would restart the kubelet along with the hook.

use std::fmt::Write;

use nodeup_plan::{File, KUBELET_GATE, Script, Stage};
use nodeup_types::{Located, Mode, NodePath, Problems, holds_credential};

use crate::environment;
use crate::renderer::{CONTAINERD_UNIT, KUBELET_UNIT, Renderer, file_with_banner};
use crate::settings::{self, Hook, HookForm};

const RUNNER: &str = include_str!("runner.sh");
const DEFAULT_INTERPRETER: &str = "#!/bin/sh -e\n";
/// This leaves room in a file name for the suffixes of the script's files.
const MAX_NAME_LENGTH: usize = 200;

pub(super) fn entry(hook: &Hook, script: &settings::Script) -> Script {
    let precedes_containerd = hook.before.iter().any(|unit| unit.as_str() == CONTAINERD_UNIT);
    let stage = match script.stage {
        Stage::BeforeKubelet if precedes_containerd => Stage::BeforeContainerd,
        stage => stage,
    };
    let settings::Script { when, required, reboots, timeout, .. } = *script;
    Script { unit: hook.name.value.clone(), stage, when, required, reboots, timeout }
}

/// This node's scripts, in the order in which they run.
pub(super) fn in_order(renderer: &Renderer<'_>) -> Vec<Script> {
    let mut scripts: Vec<Script> = renderer.own_hooks().filter_map(|hook| Some(entry(hook, hook.script()?))).collect();
    scripts.sort_by_key(|script| script.stage);
    scripts
}

/// `head` is the unit's `[Unit]` section so far, and `all` are this node's scripts.
pub(super) fn unit_text(mut head: String, script: &Script, all: &[Script]) -> String {
    if script.stage.precedes_kubelet() {
        head += "Wants=network-online.target\nAfter=network-online.target\n";
        let order = if script.stage == Stage::BeforeKubelet { "After" } else { "Before" };
        _ = writeln!(head, "{order}={}\nBefore={}", CONTAINERD_UNIT, KUBELET_UNIT);
        let earlier = &all[..all.iter().position(|other| other == script).unwrap_or_default()];
        if let Some(previous) = earlier.last() {
            _ = writeln!(head, "After={}", previous.unit);
        }
        head.extend(earlier.iter().rfind(|other| other.holds_kubelet()).map(assertion));
    }
    let ([_, environment], name) = (script.inputs(), script.unit.stem());
    format!(
        "{head}\n[Service]\nType=oneshot\nRemainAfterExit=yes\nSyslogIdentifier={name}\n\
         Environment=HOME=/root\nEnvironmentFile={environment}\n\
         ExecStart=/bin/sh {} {name} {}{}\nTimeoutStartSec={}\nTimeoutStopSec=10\n",
        Script::RUNNER,
        script.when,
        if script.reboots { " reboot" } else { "" },
        script.timeout.0.as_millis().div_ceil(1000).max(1),
    )
}

fn assertion(script: &Script) -> String {
    format!("AssertPathExists={}\n", script.pass())
}

pub(super) fn files(problems: &mut Problems, hook: &Hook, script: &settings::Script) -> [(NodePath, File); 2] {
    let [program_path, environment_path] = entry(hook, script).inputs();
    [
        (program_path, script_file(&script.run, problems)),
        (environment_path, environment::file(&script.environment, problems).mode(Mode::PRIVATE)),
    ]
}

/// A user's script as a program of root's.
pub(crate) fn script_file(script: &Located<String>, problems: &mut Problems) -> File {
    // The kernel sees `#!` only at the very start of a file.
    let own = Some(script.trim_start_matches('\u{feff}').trim_start()).filter(|text| text.starts_with("#!"));
    if own.is_some_and(|text| text.contains("\r\n")) {
        problems.error(&script.origin, "the script's lines end in CR LF", "end them in LF");
    }
    let (interpreter, text) = own.map_or((DEFAULT_INTERPRETER, &***script), |text| ("", text));
    let program = format!("{interpreter}{text}{}", if text.ends_with('\n') { "" } else { "\n" });
    let file = if holds_credential(program.as_bytes()) { File::secret(program) } else { File::text(program) };
    file.mode(Mode::from_bits(0o700))
}

/// Adds the runner that all scripts use, and the kubelet's drop-in.
pub(super) fn finish(renderer: &mut Renderer<'_>, scripts: Vec<Script>) {
    if !scripts.is_empty() {
        renderer.file(Script::RUNNER, File::text(RUNNER));
    }
    let assertions: String = scripts.iter().filter(|script| script.holds_kubelet()).map(assertion).collect();
    if !assertions.is_empty() {
        renderer.file(KUBELET_GATE, file_with_banner(&format!("[Unit]\n{assertions}")));
    }
    renderer.plan.scripts = scripts;
}

/// Finds what would fail, hang or loop only on a node.
pub(super) fn check(renderer: &mut Renderer<'_>, hook: &Hook, script: &settings::Script) {
    let (problems, name) = (&mut *renderer.problems, hook.name.stem());
    if name.contains(['\\', '@']) || name.len() > MAX_NAME_LENGTH {
        let remedy = format!("use at most {MAX_NAME_LENGTH} letters, digits and `-_.:`");
        problems.error(&hook.name.origin, "a script's name is also that of its files", remedy);
    }
    let runs_without_units = matches!(script.stage, Stage::BeforeInstall | Stage::AfterReset);
    for needed in &hook.requires {
        let other = || renderer.settings.hooks.iter().find(|other| other.name.value == needed.value);
        let is_missing = || match other().map(|other| &other.form) {
            Some(HookForm::Script(other)) => other.stage != script.stage,
            Some(form) => !matches!(form, HookForm::Disabled | HookForm::Masked),
            None => [CONTAINERD_UNIT, KUBELET_UNIT].contains(&needed.as_str()),
        };
        if runs_without_units && is_missing() {
            let cause = format!("{} is not installed when a hook runs {}", needed.value, script.stage);
            problems.error(&needed.origin, cause, "remove it, or choose another stage");
        }
    }
    for (index, line) in script.run.lines().enumerate() {
        let Some((cause, remedy)) = risky_command(line, entry(hook, script).stage) else { continue };
        let origin = &script.run.origin;
        problems.warn(&if origin.is_block { origin.line(index) } else { origin.clone() }, cause, remedy);
    }
}

/// Refuses `requires` of a script of a later stage. systemd would run it early, and a reset script at every boot.
pub(super) fn refuse_later_requirements(renderer: &mut Renderer<'_>, hook: &Hook) {
    let stage_of = |hook: &Hook| hook.script().map(|script| script.stage);
    let own = stage_of(hook).unwrap_or(Stage::BeforeKubelet);
    // `check` has a stricter rule for the first stage.
    if own == Stage::BeforeInstall {
        return;
    }
    for needed in &hook.requires {
        let named = renderer.settings.hooks.iter().filter(|other| other.name.value == needed.value);
        if let Some(later) = named.filter_map(stage_of).min().filter(|stage| *stage > own.max(Stage::BeforeKubelet)) {
            let cause = format!("{} runs {later}, and this would run it sooner", needed.value);
            renderer.problems.error(&needed.origin, cause, "remove it, or give both the same stage");
        }
    }
}

fn risky_command(line: &str, stage: Stage) -> Option<(&'static str, &'static str)> {
    if stage.is_of_reset() {
        return None;
    }
    line.split('#').next()?.split([';', '&', '|']).find_map(|command| {
        let words: Vec<&str> = command.split_whitespace().skip_while(|word| matches!(*word, "sudo" | "then")).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        let restarts = ("a script that reboots by itself may do so at every boot", "use `reboot: true`");
        match words.first()?.rsplit('/').next()? {
            "reboot" => Some(restarts),
            "systemctl" | "shutdown" if has(&["reboot", "-r"]) => Some(restarts),
            "cloud-init" if stage.precedes_kubelet() && has(&["--wait", "-w"]) => Some((
                "cloud-init may be waiting for this hook, which would then wait until its timeout",
                "remove the line, or use the stage after-ready",
            )),
            "systemctl" if has(&["start", "restart", "--now"]) && !has(&["--no-block"]) => {
                let waits = (stage.precedes_kubelet() && has(&["kubelet", KUBELET_UNIT]))
                    || (stage < Stage::BeforeKubelet && has(&["containerd", CONTAINERD_UNIT]));
                waits.then_some(("that unit waits for this hook, so each would wait for the other", "add --no-block"))
            }
            _ => None,
        }
    })
}
