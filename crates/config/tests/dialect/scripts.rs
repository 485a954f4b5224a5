//! Hooks that are scripts.

use nodeup_plan::Difference;

use crate::{MINIMAL, messages, plan};

/// For example, user data that waits for a unit ordered after `multi-user.target` hangs the boot.
#[test]
fn what_would_fail_hang_or_loop_is_found_offline() {
    for (keys, words) in [
        ("run: ' '", "the script is empty"),
        ("run: a, manifest: b", "cannot be given together with `manifest`"),
        ("run: a, stage: before-kublet", "did you mean `before-kubelet`?"),
        ("run: a, when: always", "use one of once, every-boot, on-change"),
        ("run: a, timeout: 0s", "nothing can finish in no time"),
        ("run: a, environment: {A-B: c}", "not the name of an environment variable"),
        ("run: a, stage: after-ready, reboot: true", "only before the kubelet starts"),
        ("run: a, stage: after-ready, required: true", "it fails no run"),
        ("run: a, stage: before-reset, when: once", "runs at each reset"),
        ("run: a, required: false, reboot: true", "the kubelet waits"),
        ("run: a, stage: before-reset, useRawManifest: true", "a script has no manifest"),
        ("run: a, stage: after-reset, requires: [containerd]", "containerd.service is not installed"),
        ("run: \"#!/bin/sh\\r\\na\"", "CR LF"),
        ("run: a && sudo /sbin/reboot", "use `reboot: true`"),
        ("run: cloud-init status --wait", "use the stage after-ready"),
        ("run: systemctl restart kubelet", "add --no-block"),
        ("run: a, requires: [multi-user.target]", "wait for each other"),
        ("run: a, requires: [cloud-final]", "use the stage after-ready"),
        ("manifest: ExecStart=/bin/true, when: once", "only a script has this key"),
    ] {
        let found = messages(&[MINIMAL, &format!("hooks: [{{name: a, {keys}}}]")]);
        assert!(found.len() == 1 && found[0].contains(words), "{keys}: {found:#?}");
    }
    for keys in [
        "run: cloud-init status --wait, stage: after-ready, requires: [multi-user.target, cloud-final]",
        "run: systemctl restart containerd; echo reboot",
        "run: a, before: [containerd]",
        "run: a, when: once, enabled: false",
    ] {
        assert_eq!(messages(&[MINIMAL, &format!("hooks: [{{name: a, {keys}}}]")]), [""; 0], "{keys}");
    }
}

#[test]
fn a_change_runs_the_scripts_that_are_due_and_restarts_no_kubelet() {
    let hooks = "hooks: [{name: a, run: a}, {name: b, run: a, when: once}, {name: c, run: a, when: on-change}]";
    let edited = hooks.replace("run: a", "run: b");
    let actions = |old: &str, new: &str| {
        let difference = Difference::between(Some(&plan(&[MINIMAL, old])), &plan(&[MINIMAL, new]));
        difference.units.iter().map(|unit| format!("{} {}", unit.action, unit.name.stem())).collect::<Vec<_>>()
    };
    assert_eq!(actions("{}", hooks), ["start a", "start b", "start c"]);
    assert_eq!(actions(hooks, &edited), ["restart a", "restart c"]);
    assert_eq!(actions(hooks, &hooks.replace("run: a", "run: a, timeout: 1h")), [""; 0]);
    assert_eq!(actions(hooks, "{}"), ["stop a", "stop b", "stop c"]);
}

#[test]
fn no_hook_may_pull_a_later_script_into_the_boot() {
    for (own, later, is_refused) in [
        ("run: a", "before-reset", true),
        ("run: a", "after-ready", true),
        ("manifest: ExecStart=/bin/true", "after-ready", true),
        ("run: a, stage: after-ready", "after-reset", true),
        ("run: a, stage: after-ready", "after-ready", false),
        ("run: a, stage: before-reset", "after-ready", false),
    ] {
        let hooks = format!("hooks: [{{name: b, run: b, stage: {later}}}, {{name: a, requires: [b], {own}}}]");
        let found = messages(&[MINIMAL, &hooks]);
        assert_eq!(
            found.iter().any(|message| message.contains("would run it sooner")),
            is_refused,
            "{hooks}: {found:?}"
        );
    }
}
