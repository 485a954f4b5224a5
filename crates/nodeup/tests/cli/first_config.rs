//! What helps to write a config and to review it: `nodeup new`, `--set`, adding to lists, and a dry run's summary.

use crate::workspace::{MINIMAL, TOKEN, Workspace, finish};

#[test]
fn a_join_command_becomes_a_config_however_it_was_pasted() {
    let workspace = Workspace::new(MINIMAL);
    let new = |text: &str| finish(&mut workspace.command("new --kubelet v1.34.3"), text);
    let hash = format!("--discovery-token-ca-cert-hash sha256:{}", "1".repeat(64));
    let command = format!("kubeadm join 127.0.0.1:1 --token {TOKEN} {hash} ");
    let config = new(&command).exits(0).stdout;
    workspace.write("new.yaml", &config);
    workspace.run("--dry-run --conf new.yaml --against base.yaml --exit-code").exits(0);
    for pasted in [
        format!("\u{feff}$ sudo kubeadm join --token='{TOKEN}' \\\r\n\t{hash} 127.0.0.1:1\r\n"),
        format!("{command} --v=5 --cri-socket unix:///run/containerd/containerd.sock"),
        format!("For control planes:\n\n  {command}\\\n\t--control-plane\n\nFor workers:\n\n{command}\n"),
    ] {
        assert_eq!(new(&pasted).exits(0).stdout, config, "{pasted}");
    }
    new(&format!("{command} --node-name 007")).exits(0).says(&["name: \"007\""]);
    let key = "ab".repeat(32);
    new(&format!("{command} --control-plane --certificate-key {key}")).exits(0).says(&["controlPlane:", &key]);
    for (pasted, cause) in [
        (String::new(), "has no `kubeadm join`"),
        (format!("{command}--control-plane"), "joins a control plane"),
        (format!("{command}--cri-socket /run/crio.sock"), "only containerd"),
        (format!("{command}--apiserver-advertise-address 10.0.0.1"), "node.address"),
        (format!("{command}--skip-phases preflight"), "no key for --skip-phases"),
        (command.replace(&hash, ""), "lacks"),
        (command.replace("sha256:1", "sha256:"), "caHash"),
        (format!("{command}\n{}", command.replace(":1 ", ":2 ")), "several"),
    ] {
        new(&pasted).exits(2).says(&[cause]).hides(TOKEN);
    }
}

#[test]
fn a_value_that_is_set_stays_text_and_reaches_the_node() {
    let workspace = Workspace::new(&MINIMAL.replace(&format!("  bootstrapToken: {TOKEN}\n"), ""));
    workspace.write("token", format!("\u{feff}{TOKEN}\r\n"));
    workspace.write("label", "1.10\n");
    let flags = r"--conf base.yaml --set-file cluster.bootstrapToken=token --set-file node.labels.a\.test/b=label --set node.name=null";
    workspace
        .run(&format!("render {flags}"))
        .exits(0)
        .says(&["a.test/b=1.10", "--hostname-override=null"])
        .hides(TOKEN);
    workspace
        .run(&format!("userdata --agent-path /bin/nodeup {flags}"))
        .exits(0)
        .says(&["holds the bootstrap token", "config-2.yaml"]);
    workspace.run(&format!("install --root node {flags}")).exits(0).hides(TOKEN);
    assert_eq!(workspace.mode("node/etc/nodeup/installed-set.json"), 0o600);
    workspace.run("validate --conf base.yaml --conf node/etc/nodeup/installed-set.json").exits(0);
    for (more, cause) in [
        (TOKEN, "has no `=`"),
        ("node.name.x=1", "lies beneath"),
        ("cluster.bootstrapToken=a", "both --set and --set-file"),
        ("node=1", "replaces a key"),
        ("node.taints[0]=a", "a list has to be in a file"),
        ("kubelet={version:1.34.3}", "kubelet"),
        ("nodee.name=a", "nodee: unknown key (from --set)"),
        ("packages=[a]", "--set, which gives no list"),
    ] {
        workspace.run(&format!("validate {flags} --set {more}")).exits(2).says(&[cause]).hides(TOKEN);
    }
}

#[test]
fn an_init_that_has_lapsed_is_a_warning_before_any_machine_starts() {
    let workspace = Workspace::new(MINIMAL);
    let key = "ab".repeat(32);
    let lapsed = format!(
        "cluster: {{caHash: null}}\ncontrolPlane: {{init: true, initUntil: 2026-01-31, certificateKey: {key}}}"
    );
    for command in ["validate", "validate --output json", "--dry-run", "userdata --agent-path /a --embed-secrets"] {
        workspace.with(&lapsed, command).exits(0).says(&["founds no cluster"]);
    }
}

#[test]
fn a_layer_adds_to_a_list_without_repeating_it() {
    let workspace = Workspace::new(&format!(
        "{MINIMAL}packages: [a]\ncontainerd: {{registryMirrors: {{docker.io: ['https://one.test']}}}}"
    ));
    let merged = |layer: &str| workspace.with(layer, "render --merged").exits(0).stdout;
    for (adding, repeating) in [
        ("packages+: [b]\n---\npackages:\n---\npackages+: [c]", "packages: [a, b, c]"),
        ("packages+: [b]\n---\npackages: [c]", "packages: [c]"),
        ("packages: null\n---\npackages+: [b]", "packages: [b]"),
        ("node: {taints+: ['a:NoSchedule']}", "node: {taints: ['a:NoSchedule']}"),
        ("files+: [{path: /a, content: x}]\n---\nfiles+: [{path: /a, content: y}]", "files: [{path: /a, content: y}]"),
        (
            "containerd: {registryMirrors: {docker.io+: ['https://two.test']}}",
            "containerd: {registryMirrors: {docker.io: ['https://one.test', 'https://two.test']}}",
        ),
    ] {
        assert_eq!(merged(adding), merged(repeating), "{adding}");
    }
    workspace.with("packages+: b", "validate").exits(2).says(&["packages+", "adds to a list"]);
    workspace.with("files+: [{path: a, secret: true, content: hunter2}]", "validate").exits(2).hides("hunter2");
}

#[test]
fn a_dry_run_begins_with_what_the_change_costs() {
    let workspace = Workspace::new(&format!("{MINIMAL}files: [{{path: /etc/a_*b*, content: \"```\\n\"}}]"));
    let layer =
        "kubelet: {version: 1.35.0}\nfiles: [{path: /etc/a_*b*, remove: true}, {path: /c, content: d, reboot: true}]";
    let preview =
        |flags: &str| workspace.with(layer, &format!("--dry-run --against base.yaml {flags}")).exits(0).stdout;
    let summary = "  Restarts  kubelet.service\n  Drain     needed first, by you\n  Reboot    needed afterwards, by you\n  Removes   /etc/a_*b*\n";
    assert!(
        preview("").starts_with(&format!("Compared with a node that has base.yaml:\n\n{summary}")),
        "{}",
        preview("")
    );
    let markdown = preview("--output markdown");
    assert!(markdown.contains(r"| Removes | /etc/a\_\*b\* |") && markdown.contains("\n````diff\n"), "{markdown}");
    workspace.write("old.yaml", "node: {labels: {rack: r7}}");
    let mirrored = "downloads: {mirror: 'https://files.test/m'}";
    let ran = workspace.with(mirrored, "--dry-run --against base.yaml --against old.yaml");
    ran.exits(0).says(&["Restarts  nothing", "Removes   the label rack"]);
    workspace.write("old.yaml", "downloads: {mirror: 'https://other.test'}");
    workspace.with(mirrored, "--dry-run --exit-code --against base.yaml --against old.yaml").exits(0);
    let url = "https://fips.test/dl.k8s.io/release/v%v/bin/linux/amd64/kubelet";
    let patched = format!("kubelet: {{download: {{urls: ['{url}'], sha256: {}}}}}", "a".repeat(64));
    workspace.with(&patched, "--dry-run --against base.yaml").exits(0).says(&["Restarts  kubelet.service"]);
    workspace.with("", "validate --output markdown").exits(2).says(&["only a dry run"]);
}
