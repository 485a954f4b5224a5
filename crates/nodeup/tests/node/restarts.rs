//! Exactly the units whose inputs changed restart, and no pending restart is lost.

use nodeup_testbed::sha256;

use crate::world::{CONTAINERD, KUBELET, World, layers, mirror};

const APP: &str = "app.service";
const WATCHED: [&str; 4] = [APP, "other.service", CONTAINERD, KUBELET];

/// A service with each kind of input, and one with none of them.
fn app(manifest: u8, environment: u8, config: u8, binary: u8) -> String {
    format!(
        r##"
hooks:
  - name: app
    manifest: |
      EnvironmentFile=/etc/default/app
      ExecStart=/opt/app manifest-{manifest}
  - {{name: other, manifest: ExecStart=/bin/sleep infinity}}
files:
  - {{path: /etc/default/app, content: "LEVEL=environment-{environment}\n"}}
  - {{path: /etc/app.conf, content: config-{config}, restarts: [app]}}
  - path: /opt/app
    mode: "0755"
    content: "#!/bin/sh\necho $1 $LEVEL $(cat /etc/app.conf) binary-{binary} >/run/app\nexec sleep infinity\n"
"##
    )
}

#[track_caller]
fn assert_app_runs(world: &World, expected: &str) {
    let running =
        world.node.sh(&format!("timeout 10 sh -c 'until grep -q \"{expected}\" /run/app; do sleep 0.05; done'"));
    assert!(running.is_ok(), "it runs {:?}", world.node.read("/run/app"));
}

/// A running unit that is only told to start keeps its old settings, so every kind of input must restart it.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_each_input_of_a_hook_restarts_only_that_hook() {
    let world = World::joined(&app(1, 1, 1, 1));
    world.assert_idempotent(&app(1, 1, 1, 1), &WATCHED);
    for (layer, cause, running) in [
        (app(2, 1, 1, 1), "/etc/systemd/system/app.service", "manifest-2"),
        (app(2, 2, 1, 1), "/etc/default/app", "environment-2"),
        (app(2, 2, 2, 1), "/etc/app.conf", "config-2"),
        (app(2, 2, 2, 2), "/opt/app", "binary-2"),
    ] {
        let ran = world.change(&layer, &WATCHED);
        assert_eq!(ran.units(), ["restart app.service"]);
        assert_eq!(ran.report["units"][0]["because"], serde_json::json!([cause]));
        assert!(ran.log.contains(&format!("restart app.service: {cause} changed")), "{}", ran.log);
        assert_app_runs(&world, running);
    }

    // A new modification time or mode restarts nothing.
    let layer = layers(&[&app(2, 2, 2, 2), "files: [{path: /etc/app.conf, mode: '0640', group: adm}]"]);
    world.node.sh("touch -d tomorrow /etc/default/app /opt/app /etc/systemd/system/app.service").unwrap();
    assert!(world.change(&layer, &WATCHED).units().is_empty());
    assert_eq!(world.node.sh("stat -c '%a %G' /etc/app.conf").unwrap(), "640 adm\n");

    // Files that are not nodeup's count too: a drop-in, then the file that it names, then its removal.
    for edit in [
        "mkdir /etc/systemd/system/app.service.d; echo LEVEL=by-hand-1 >/etc/by-hand
         printf '[Service]\\nEnvironmentFile=/etc/by-hand\\n' >/etc/systemd/system/app.service.d/a.conf",
        "echo LEVEL=by-hand-2 >/etc/by-hand",
        "grep by-hand-2 /run/app; rm -r /etc/systemd/system/app.service.d",
    ] {
        world.node.sh(edit).unwrap();
        assert_eq!(world.change(&layer, &WATCHED).units(), ["restart app.service"], "{edit}");
    }
    assert_app_runs(&world, "environment-2");

    assert_eq!(world.change("", &WATCHED).units(), ["stop app.service", "stop other.service"]);
    world.node.sh("! pgrep -x sleep && test ! -e /opt/app -a ! -e /etc/systemd/system/app.service").unwrap();
}

/// A change to one daemon's inputs must restart that daemon, and only that one.
#[test]
#[ignore = "needs root on Linux"]
fn containerd_and_the_kubelet_restart_alone_and_pods_live_on() {
    let world = World::joined("");
    world.cluster.run_pod(&world.node, "probe", "images.test/busybox:1").unwrap();
    let processes = world.pod_processes();
    assert_eq!(processes.lines().count(), 2);

    // This is the same version of the program, with other bytes.
    let kubelet = [std::fs::read(&world.cluster.prerequisites().kubelet.path).unwrap(), vec![0]].concat();
    let hash = sha256(&kubelet);
    let url = world.cluster.publish("kubelet", kubelet);
    let binary = format!("kubelet: {{download: {{urls: [https://files.test/missing, '{url}'], sha256: '{hash}'}}}}");
    let drop_in =
        "files: [{path: /etc/systemd/system/containerd.service.d/a.conf, content: \"[Service]\\nNice=1\\n\"}]";
    let other_mirror = mirror(&world.cluster, "mirror/other");
    let mut applied = Vec::new();
    for (layer, restarted) in [
        ("kubelet: {flags: {v: 2}}", Some(KUBELET)),
        ("kubelet: {environment: {GOMAXPROCS: 2}}", Some(KUBELET)),
        ("kubelet: {config: {maxPods: 42}}", Some(KUBELET)),
        (&binary, Some(KUBELET)),
        ("containerd: {config: \"[debug]\\nlevel = 'warn'\"}", Some(CONTAINERD)),
        (drop_in, Some(CONTAINERD)),
        ("cluster: {bootstrapToken: aaaaaa.bbbbbbbbbbbbbbbb}", None),
        (&other_mirror, None),
    ] {
        applied.push(layer);
        let ran = world.change(&layers(&applied), &[CONTAINERD, KUBELET]);
        assert_eq!(ran.units(), Vec::from_iter(restarted.map(|unit| format!("restart {unit}"))), "{layer}");
        assert_eq!(world.pod_processes(), processes, "{layer}");
    }
    assert_eq!(world.get("node/node1", "{.status.capacity.pods}"), "42");
    assert_eq!(world.get("pod/probe", "{.status.phase} {.status.containerStatuses[0].restartCount}"), "Running 0");

    world.cluster.run_pod(&world.node, "second", "images.test/busybox:1").unwrap();
    let log = world.cluster.registry_log().unwrap().join("\n");
    assert!(log.contains("/v2/mirror/other/busybox/manifests/1?ns=images.test"), "{log}");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_new_containerd_restarts_only_containerd_and_a_default_never_replaces_it() {
    let mut world = World::bare();
    // On cgroup v1, systemd 257 moves a sandbox out of its devices cgroup, and containerd 1.7 then takes it for dead.
    world.base = layers(&[&world.base, "kubelet: {config: {cgroupDriver: cgroupfs}}"]);
    world.apply("containerd: {version: 1.7.24}");
    world.cluster.run_pod(&world.node, "probe", "images.test/busybox:1").unwrap();
    let processes = world.pod_processes();
    assert_eq!(world.change("", &[CONTAINERD, KUBELET]).report["result"], "unchanged");

    // This is the same release, with other bytes in the daemon.
    let programs = world.cluster.prerequisites().containerd_1_7.path.parent().unwrap().to_owned();
    let mut archive = tar::Builder::new(Vec::new());
    for (name, suffix) in [("containerd", "patched"), ("containerd-shim-runc-v2", ""), ("ctr", "")] {
        let bytes = [std::fs::read(programs.join(name)).unwrap(), suffix.into()].concat();
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, format!("bin/{name}"), bytes.as_slice()).unwrap();
    }
    let archive = archive.into_inner().unwrap();
    let (hash, url) = (sha256(&archive), world.cluster.publish("containerd.tar", archive));
    let before = world.invocations(&[KUBELET]);
    let ran = world.apply(&format!("containerd: {{download: {{urls: ['{url}'], sha256: '{hash}'}}}}"));
    assert_eq!(ran.report["changes"], serde_json::json!([{"path": "/usr/local/bin/containerd", "action": "update"}]));
    assert_eq!((ran.units(), world.invocations(&[KUBELET])), (vec!["restart containerd.service".into()], before));
    assert_eq!(world.pod_processes(), processes);

    let ran = world.change("containerd: {version: 2.1.9}", &[CONTAINERD, KUBELET]);
    assert_eq!(ran.units(), ["restart containerd.service"]);
    assert_eq!(world.pod_processes(), processes);

    // With its state lost, the node is taken over as it is.
    world.node.sh("rm -r /var/lib/nodeup").unwrap();
    let predicted = world.run("", &["--dry-run"]).report["changes"].to_string();
    assert!(!predicted.contains("/etc/"), "{predicted}");
    let ran = world.apply("");
    assert_eq!(ran.report["result"], "unchanged", "{}", ran.log);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_live_node_keeps_its_tag_of_the_sandbox_image_even_with_its_state_lost() {
    let world = World::joined("containerd: {sandboxImage: 'registry.k8s.io/pause:3.10.1', version: 2.1.9}");
    let unstated = "containerd: {sandboxImage: null}";
    assert_eq!(world.apply(unstated).report["result"], "unchanged");
    world.node.sh("rm -r /var/lib/nodeup").unwrap();
    assert!(world.apply(unstated).units().is_empty());
    assert!(world.node.read("/etc/containerd/config.toml").unwrap().contains("/pause:3.10.1\""));
}

/// Delays each of nodeup's renames, and runs the script `meanwhile` as soon as the command `seen` succeeds.
fn run_with_delayed_renames(world: &World, layer: &str, seen: &str, meanwhile: &str) -> String {
    world.configure(layer);
    let script = format!(
        "strace -f -qq -o /dev/null -e trace=/rename -e inject=/rename:delay_enter=1000000 \
         nodeup --conf /run/node.yaml 2>&1 &
         timeout 60 sh -c 'until {seen}; do sleep 0.01; done'
         {meanwhile}"
    );
    world.node.sh(&script).unwrap()
}

/// Another program may start a unit while only some of its new files are written.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_start_by_someone_else_does_not_clear_a_pending_restart() {
    let world = World::joined(&app(1, 1, 1, 1));

    // The unit is started after its environment file is written and before its manifest is
    // (https://github.com/kubernetes/kops/issues/1731).
    world.node.sh("systemctl stop app").unwrap();
    let start = "systemctl start app; grep -q manifest-1 /etc/systemd/system/app.service
                 until grep -q 'manifest-1 environment-2' /run/app; do sleep 0.01; done; wait $!";
    let log = run_with_delayed_renames(&world, &app(2, 2, 1, 1), "grep -q environment-2 /etc/default/app", start);
    assert!(log.contains("restart app.service"), "{log}");
    assert_app_runs(&world, "manifest-2 environment-2");
    world.assert_idempotent(&app(2, 2, 1, 1), &WATCHED);

    // The agent dies after it has written the manifest, and the unit is restarted on the one that systemd has loaded.
    let kill = "kill -KILL $(pgrep -P $!); wait $! || true; systemctl restart app";
    let layer = layers(&[&app(3, 2, 1, 1), "files: [{path: /var/written-last, content: x}]"]);
    run_with_delayed_renames(&world, &layer, "grep -q manifest-3 /etc/systemd/system/app.service", kill);
    assert_app_runs(&world, "manifest-2");
    let ran = world.change(&layer, &WATCHED);
    assert_eq!(ran.units(), ["restart app.service"]);
    assert_eq!(ran.report["changes"], serde_json::json!([{"path": "/var/written-last", "action": "create"}]));
    assert_eq!(world.node.sh("find /etc /var -name '.nodeup-*'").unwrap(), "");
    assert_app_runs(&world, "manifest-3");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_machine_with_no_bus_is_driven_through_systemctl() {
    let world = World::bare();
    world.node.sh("systemctl mask --now dbus.socket dbus.service").unwrap();
    let hooks = |version| format!("{}\nkubelet: {{config: {{cgroupDriver: cgroupfs}}}}", app(version, 1, 1, 1));
    assert!(world.apply(&hooks(1)).log.contains("using systemctl"));
    assert_eq!(world.change(&hooks(2), &WATCHED).units(), ["restart app.service"]);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_what_counts_is_whether_an_input_changed_since_the_unit_started() {
    let hooks = r#"
hooks:
  - name: app
    manifest: |
      EnvironmentFile=-/run/app.env
      ExecStart=/bin/sh -c 'echo $$LEVEL >/run/app; exec sleep infinity'
  - name: writer
    manifest: |
      Type=oneshot
      ExecStart=/bin/sh -c 'sleep 1; echo LEVEL=from-the-hook >/run/app.env'
"#;
    let world = World::joined(hooks);
    assert_app_runs(&world, "from-the-hook");
    world.assert_idempotent(hooks, &WATCHED);

    world.node.sh("echo LEVEL=1 >/run/app.env; systemctl restart app").unwrap();
    assert!(world.change(hooks, &WATCHED).units().is_empty());
    world.node.sh("systemctl restart app; sleep 0.1; echo LEVEL=2 >/run/app.env").unwrap();
    assert_eq!(world.change(hooks, &WATCHED).units(), ["restart app.service"]);

    world.node.sh("sysctl -w net.ipv4.ip_forward=0").unwrap();
    assert_eq!(world.change(hooks, &WATCHED).report["kernel"], serde_json::json!(["sysctl net.ipv4.ip_forward = 1"]));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_unit_of_the_os_restarts_for_a_file_that_names_it_and_its_failure_is_reported() {
    let with = |content: &str| {
        let bus = "{path: /etc/systemd/system/dbus.service.d/a.conf, content: \"[Service]\\nNice=1\"}";
        format!("files: [{bus}, {{path: /etc/agent.conf, content: {content}, restarts: [agent, idle]}}]")
    };
    let world = World::bare();
    let unit = "[Service]\nExecStartPre=/bin/grep good /etc/agent.conf\nExecStart=/bin/sleep infinity\n";
    for name in ["agent", "idle"] {
        world.node.write(&format!("/usr/lib/systemd/system/{name}.service"), unit, 0o644).unwrap();
    }
    world.node.sh("echo good >/etc/agent.conf; systemctl start agent").unwrap();

    let ran = world.apply(&with("bad"));
    assert_eq!(ran.units(), ["restart agent.service", "start containerd.service", "start kubelet.service"]);
    assert!(ran.warns("agent.service failed after its restart"), "{}", ran.log);
    assert_eq!(world.change(&with("good"), &["agent.service", "idle.service"]).units(), ["start agent.service"]);
    assert_eq!(world.node.sh("systemctl is-active agent idle").unwrap(), "active\ninactive\n");
}
