//! The `rollout` key, offline.

use crate::workspace::{MINIMAL, Workspace};

const ROLLOUT: &str = "rollout: {pool: batch, every: 10m, kubeconfig: 'token: hunter2'}";

#[test]
fn a_pool_knows_a_config_by_what_its_nodes_share() {
    let workspace = Workspace::new(&format!("{MINIMAL}{ROLLOUT}"));
    let name = |layer: &str| {
        let listing = workspace
            .with(layer, "render")
            .exits(0)
            .hides("hunter2")
            .says(&["nodeup/pool=batch", "OnUnitInactiveSec=450000ms"]);
        listing.stdout.lines().find_map(|line| line.strip_prefix("config ")).unwrap().to_owned()
    };
    let usual = name("sysctls: {a.b: 1, c.d: 2}");
    for same in [
        "# A comment.\nsysctls: {c.d: '2'}\n---\nsysctls: {a.b: 1}",
        "sysctls: {a.b: 1, c.d: 2}\nnode: {name: one, address: 10.0.0.1, providerID: x}",
        "sysctls: {a.b: 1, c.d: 2}\ncluster: {bootstrapToken: {env: TOKEN}}\nrollout: {kubeconfig: {file: /k}}",
    ] {
        assert_eq!(name(same), usual, "{same}");
    }
    assert_ne!(name("sysctls: {a.b: 1, c.d: 3}"), usual);
    let fragment = |password: &str, level: &str| {
        let login =
            format!("plugins.'io.containerd.cri.v1.images'.registry.configs.'a.test'.auth.password = '{password}'");
        name(&format!("containerd: {{config: \"{login}\\ndebug.level = '{level}'\"}}"))
    };
    assert_eq!(fragment("hunter2", "info"), fragment("other", "info"));
    assert_ne!(fragment("hunter2", "info"), fragment("hunter2", "warn"));
    workspace.with("", "render --merged").exits(0).hides("hunter2");
    let hash = "5eed".repeat(16);
    let clues = format!(
        "rollout: {{kubeconfig: {{exec: [vault, hunter2]}}}}\n\
         files: [{{path: /k, secret: true, content: {{urls: ['https://example.com/k'], sha256: {hash}}}}}]"
    );
    workspace.with(&clues, "render --merged").exits(0).says(&["vault"]).hides("hunter2").hides(&hash);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let workspace = Workspace::new(&format!("{MINIMAL}{ROLLOUT}"));
    for (layer, words) in [
        ("rollout: {pool: Batch.1}", "cannot name a pool"),
        ("rollout: {maxUnavailable: 0}", "fleet pause"),
        ("rollout: {kubeconfig: null}", "rollout-rbac.yaml"),
        ("rollout: {kubeconfig: {file: /k}}\nfiles: [{path: /k, content: x}]", "secret: true"),
        ("rollout: {every: 1ms}", "too short"),
        ("rollout: {drain: {timeout: 0s}}", "no time"),
        ("rollout: {drain: {taint: 'a:NoExecute'}}", "disruption budgets"),
        ("rollout: {canary: 51}", "50"),
        ("rollout: {gate: {every: 1s}}", "add the script"),
        ("rollout: {window: {hours: '01:00-01:05'}}", "might never look"),
        ("rollout: {window: {days: []}}", "never open"),
        ("rollout: {window: {timeZone: ../../etc/passwd}}", "timeZone"),
        ("agent: {version: 99.0.0}", "this config needs nodeup 99.0.0"),
        ("agent: {download: {urls: ['https://a.test/nodeup']}}", "agent.version"),
        ("node: {labels: {nodeup/pool: other}}", "rollout.pool"),
        ("hooks: [{name: nodeup.timer, enabled: false}]", "rename the hook"),
    ] {
        workspace.with(layer, "validate").exits(2).says(&[words]).hides("hunter2");
    }
    workspace.run("fleet --kubeconfig missing").exits(2).says(&["cannot read the kubeconfig missing"]);
    for flag in ["--set", "--set-file"] {
        workspace.run(&format!("fleet wait --kubeconfig missing {flag} node.name=a")).exits(2).says(&["--conf <"]);
    }
    workspace.run("fleet wait --kubeconfig missing").exits(2).says(&["cannot read the kubeconfig missing"]);
}

#[test]
fn a_preview_says_whether_a_change_drains_and_reboots() {
    let workspace = Workspace::new(&format!("{MINIMAL}{ROLLOUT}\n---\nrollout: {{reboot: true}}"));
    let preview = |layer: &str| workspace.with(layer, "--dry-run --against base.yaml").exits(0);
    let restart = "kubelet: {config: {maxPods: 77}}";
    preview(restart).says(&["Drain     no"]).hides("evict");
    preview(&format!("{restart}\nrollout: {{drain: {{when: always}}}}")).says(&["Drain     yes", "evict"]);
    preview("kubelet: {version: 1.35.0}").says(&["evict"]).hides("reboot");
    preview("files: [{path: /etc/a, content: b, reboot: true}]").says(&["evict", "reboot, since /etc/a has changed"]);
}
