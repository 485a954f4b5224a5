//! The three forms of hook, their order, and their failures.

use nodeup_testbed::wait_for;

use crate::world::{CONTAINERD, KUBELET, TIMEOUT, World, layers};

const HOOKS: &str = r#"
node: {role: gpu}
hooks:
  - name: first
    manifest: |
      Type=oneshot
      ExecStart=/bin/sh -c 'sleep 0.5; echo first >>/var/order'
  - name: early
    requires: [first.service]
    before: [containerd.service, kubelet.service]
    manifest: |
      Type=oneshot
      RemainAfterExit=yes
      ExecStart=/bin/sh -c 'sleep 0.5; echo early $$(systemctl is-active containerd kubelet) >>/var/order'
  - name: driver
    roles: [gpu]
    execContainer:
      image: images.test/busybox:1
      command: [sh, -c, 'echo "$$MODE" %n >>/rootfs/var/driver']
      environment: {MODE: "it's \"full\""}
  - {name: elsewhere, roles: [storage], manifest: ExecStart=/bin/false}
  - name: tick.timer
    useRawManifest: true
    manifest: |
      [Timer]
      OnCalendar=weekly
      Unit=first.service
      [Install]
      WantedBy=timers.target
  - {name: vendor, enabled: false}
  - {name: unwanted, masked: true}
"#;

const VENDOR_UNIT: &str = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n";
const WATCHED: [&str; 5] = ["first.service", "early.service", "driver.service", CONTAINERD, KUBELET];

#[test]
#[ignore = "needs root on Linux"]
fn hooks_run_in_order_once_in_each_boot() {
    let world = World::bare();
    let node = &world.node;
    for unit in ["vendor", "unwanted"] {
        node.write(&format!("/usr/lib/systemd/system/{unit}.service"), VENDOR_UNIT, 0o644).unwrap();
    }
    node.sh("systemctl enable --now vendor unwanted").unwrap();
    let states = || {
        node.sh("for u in vendor unwanted tick.timer; do echo $(systemctl is-enabled $u; systemctl is-active $u); done")
    };
    let expected_states = "disabled inactive\nmasked inactive\nenabled active\n";
    let (order, driver) = ("first\nearly inactive inactive\n", "it's \"full\" driver.service\n");

    let ran = world.apply(HOOKS);
    assert!(!ran.warns("hook"), "{}", ran.log);
    world.assert_idempotent(HOOKS, &WATCHED);
    assert_eq!((node.read("/var/order").unwrap(), node.read("/var/driver").unwrap()), (order.into(), driver.into()));
    assert_eq!(states().unwrap(), expected_states);
    assert!(node.read("/etc/systemd/system/elsewhere.service").is_err());
    assert!(
        world
            .cluster
            .registry_log()
            .unwrap()
            .join("\n")
            .contains("/v2/mirror/images/busybox/manifests/1?ns=images.test")
    );

    node.reboot().unwrap();
    assert_eq!(world.apply(HOOKS).report["result"], "unchanged");
    assert_eq!(
        (node.read("/var/order").unwrap(), node.read("/var/driver").unwrap()),
        (order.repeat(2), driver.repeat(2))
    );
    assert_eq!(states().unwrap(), expected_states);

    // `requires` propagates a restart, and starts a finished oneshot again. The dry run predicts both, and each runs
    // once.
    let first = "hooks: [{name: first, manifest: \"Type=oneshot\\nExecStart=/bin/sh -c 'echo new >>/var/order'\"}]";
    node.sh("rm /var/order").unwrap();
    let ran = world.change(&layers(&[HOOKS, first]), &WATCHED);
    assert_eq!(ran.units(), ["restart early.service", "restart first.service"]);
    assert_eq!(node.read("/var/order").unwrap(), "new\nearly active active\n");
    let ran = world.change(&layers(&[HOOKS, first, "hooks: [{name: early, before: [kubelet]}]"]), &WATCHED);
    assert_eq!(ran.units(), ["restart early.service", "start first.service"]);

    // A unit that the config had disabled is enabled again once the config no longer names it.
    world.change("", &[CONTAINERD, KUBELET]);
    assert_eq!(node.sh("systemctl is-enabled vendor unwanted").unwrap(), "enabled\nenabled\n");
}

/// A hook that is ordered after the unit that runs the agent must not deadlock the boot.
#[test]
#[ignore = "needs root on Linux"]
fn a_failed_hook_is_a_loud_warning_and_one_that_waits_for_the_agent_is_left_queued() {
    let broken = "hooks: [{name: broken, manifest: \"Type=oneshot\\n\
                  ExecStart=/bin/sh -c 'echo no such device; test -e /run/mended'\"}]";
    let world = World::bare();
    let ran = world.apply(broken);
    assert!(ran.warns("the hook broken.service failed") && ran.warns("no such device"), "{}", ran.log);
    world.node.sh("touch /run/mended").unwrap();
    let ran = world.apply(broken);
    assert!(ran.units() == ["start broken.service"] && !ran.warns("hook"), "{}", ran.log);

    // This is the case in which user data runs the agent itself, and a hook is ordered after cloud-init.
    let late = "hooks: [{name: late, useRawManifest: true, manifest: \"[Unit]\\nAfter=caller.service\\n\
                [Service]\\nType=oneshot\\nExecStart=/bin/sh -c 'echo >>/run/late'\"}]";
    world.configure(late);
    world
        .node
        .sh("timeout 60 systemd-run --unit caller --service-type oneshot /usr/local/bin/nodeup --conf /run/node.yaml")
        .unwrap();
    assert!(world.node.journal("caller").unwrap().contains("late.service is queued"));
    wait_for("the hook", TIMEOUT, || world.node.sh("test -e /run/late; ! systemctl list-jobs | grep late")).unwrap();
    assert_eq!(world.apply(late).report["result"], "unchanged");
    assert_eq!(world.node.read("/run/late").unwrap(), "\n");
}

#[test]
#[ignore = "needs root on Linux"]
fn a_hook_is_stopped_by_its_own_commands_and_an_unwanted_target_does_not_make_it_run_again() {
    let hooks = r#"
hooks:
  - {name: tidy, manifest: "ExecStart=/bin/sleep infinity\nExecStop=/bin/touch /run/stopped"}
  - name: apart
    useRawManifest: true
    manifest: |
      [Service]
      Type=oneshot
      ExecStart=/bin/sh -c 'echo >>/run/apart'
      [Install]
      WantedBy=other.target
"#;
    let world = World::joined(hooks);
    let ran = world.change(&layers(&[hooks, "hooks: [{name: tidy, enabled: false}]"]), &[KUBELET]);
    assert_eq!(ran.units(), ["stop tidy.service"]);
    assert_eq!(world.node.sh("cat /run/stopped /run/apart").unwrap(), "\n");
}
