//! The resources that only kOps' plans have. Each plan reaches the engine as the stored generation of a node whose
//! config is gone.

use nodeup_plan::{
    Cloud, CloudTask, Command, File, Mount, MountSource, PackageManager, Packages, Plan, Unit, UnitSource, Wanted,
};
use nodeup_testbed::clouds::{Machine, MockCloud};
use nodeup_types::{Access, Account, Mode, NodePath, UnitName};
use serde_json::{Value, json};

use crate::packages::{SOURCES, publish};
use crate::world::{CONTAINERD, KUBELET, RunResult, World};

const STATE: &str = "/var/lib/nodeup/state.json";

fn state(world: &World) -> Value {
    serde_json::from_str(&world.node.read(STATE).unwrap()).unwrap()
}

#[track_caller]
fn apply(world: &World, plan: &Plan) -> RunResult {
    let mut state = state(world);
    (state["generation"], state["boot"]["hasSucceeded"]) = (json!(plan), json!(false));
    world.node.write(STATE, state.to_string(), 0o600).unwrap();
    world.node.sh("rm -f /run/node.yaml").unwrap();
    let ran = world.run_as_configured(&[]);
    assert_eq!(ran.status, 0, "{}", ran.log);
    ran
}

fn add_unit(plan: &mut Plan, name: &'static str, text: &str, wanted: Wanted) {
    plan.units.insert(UnitName::fixed(name), Unit::new(UnitSource::Text(text.into()), wanted));
}

/// A restart of the network must not overlap a package install, which it would stall.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kops_plan_converges_once_and_is_restored_after_a_reboot() {
    let world = World::joined(&format!("files: [{SOURCES}]"));
    let (node, path) = (&world.node, NodePath::fixed);
    let clock = "[Service]\nExecStart=sleep inf\n[Install]\nWantedBy=multi-user.target\n";
    let postinst = "#!/bin/sh\nsleep 0.5; echo install >>/var/order\n";
    publish(
        &world.cluster,
        &[("clock", &[("usr/lib/systemd/system/clock.service", clock), ("DEBIAN/postinst", postinst)])],
    );
    node.sh("mkdir /srv/state; mount -t tmpfs -o noexec tmpfs /srv/state").unwrap();

    let native: Plan = serde_json::from_value(state(&world)["generation"].take()).unwrap();
    let mut plan = native.clone();
    plan.unit_directory = path("/lib/systemd/system");
    add_unit(&mut plan, "rotate.service", "[Service]\nExecStart=sh -c 'echo ran >>/run/rotated'\n", Wanted::Running);
    add_unit(&mut plan, "rotate.timer", "[Timer]\nOnCalendar=yearly\n", Wanted::Running);
    add_unit(&mut plan, "reserved.slice", "[Unit]\nDescription=a\n", Wanted::Defined);
    add_unit(&mut plan, "run-own.mount", "[Mount]\nWhat=tmpfs\nWhere=/run/own\nType=tmpfs\n", Wanted::Running);
    plan.units.insert(UnitName::fixed("clock.service"), Unit::new(UnitSource::Os(None), Wanted::Running));
    let (names, inputs) = (["clock".into()].into(), [].into());
    plan.packages = Some(Packages { manager: PackageManager::Apt, names, inputs, extra_modules: None });
    plan.hosts.insert("api.internal.test".into(), vec!["10.0.0.9".parse().unwrap()]);
    plan.hostname = Some("renamed".into());
    plan.accounts.insert("probe".into(), Account { uid: 10012, shell: "/sbin/nologin".into(), home: None });
    plan.directories.insert(path("/etc/probe"));
    let access = Access { mode: Mode::from_bits(0o700), owner: "probe".into(), group: "probe".into() };
    plan.directory_access.insert(path("/etc/probe"), access);
    let source = MountSource::Bind(path("/srv/state/bin"));
    plan.mounts.push(Mount { path: path("/opt/my-tools"), source, options: vec!["exec".into()] });
    plan.files.insert(path("/opt/my-tools/tool"), File::text("#!/bin/sh\necho works").mode(Mode::EXECUTABLE));
    let (restart, flaky) = (Command::shell("echo restart >>/var/order"), Command::words("test -e /run/mended"));
    plan.files.insert(path("/etc/a.network"), File::text("a").on_change(restart.clone()).on_change(flaky));
    plan.files.insert(path("/etc/b.network"), File::text("b").on_change(restart));

    let cloud = MockCloud::in_cluster(&world.cluster, Cloud::Aws, Machine::example(Cloud::Aws)).unwrap();
    let variables: String = cloud.environment().iter().map(|(name, value)| format!("{name}={value} ")).collect();
    node.write("/usr/local/sbin/nodeup", format!("#!/bin/sh\n{variables}exec /usr/local/bin/nodeup \"$@\""), 0o755)
        .unwrap();
    plan.cloud_tasks.push(CloudTask::Ipv6Prefix);

    node.sh(r"printf '127.0.0.1 localhost # caf\351\n' >>/etc/hosts").unwrap();

    let ran = apply(&world, &plan);
    node.sh(r"LC_ALL=C grep -P '# caf\xe9$' /etc/hosts >/dev/null").unwrap();
    assert_eq!(cloud.machine().ipv6_prefixes.len(), 1);
    assert!(ran.warns("`test -e /run/mended` did not succeed"), "{}", ran.log);
    assert_eq!(node.read("/var/order").unwrap(), "install\nrestart\n");
    let look = "hostname; getent hosts api.internal.test | tr -s ' '; stat -c '%a %u %G' /etc/probe; /opt/my-tools/tool; \
                ls /srv/state/bin; systemctl is-active clock rotate.timer run-own.mount; systemctl is-enabled clock";
    let expected =
        "renamed\n10.0.0.9 api.internal.test\n700 10012 probe\nworks\ntool\nactive\nactive\nactive\nenabled\n";
    assert_eq!(node.sh(look).unwrap(), expected);

    // Only the command that failed is still pending. The service that has ended is not started again.
    node.sh("touch /run/mended /run/own/kept").unwrap();
    let ran = apply(&world, &plan);
    let owed = json!([{"action": "run", "command": ["test", "-e", "/run/mended"]}]);
    assert_eq!((&ran.report["effects"], &ran.report["changes"], ran.units()), (&owed, &json!([]), vec![]));
    assert_eq!(apply(&world, &plan).report["result"], "unchanged");
    assert_eq!(node.read("/run/rotated").unwrap(), "ran\n");

    // A mount or a slice in use is not restarted when its unit file changes.
    node.sh("systemctl start reserved.slice").unwrap();
    add_unit(&mut plan, "run-own.mount", "#\n[Mount]\nWhat=tmpfs\nWhere=/run/own\nType=tmpfs\n", Wanted::Running);
    add_unit(&mut plan, "reserved.slice", "[Unit]\nDescription=b\n", Wanted::Defined);
    add_unit(&mut plan, "rotate.timer", "[Timer]\nOnCalendar=*-02-29\n", Wanted::Running);
    // A new mount waits for the next boot if it would cover files under a running kubelet.
    node.sh("mkdir /srv/used /srv/new; touch /srv/used/old /srv/new/new").unwrap();
    plan.mounts.push(Mount { path: path("/srv/used"), source: MountSource::Bind(path("/srv/new")), options: vec![] });
    let ran = apply(&world, &plan);
    assert!(ran.units() == ["restart rotate.timer"] && ran.warns("/srv/used is in use"), "{}", ran.log);
    assert_eq!(
        node.sh("systemctl restart kubelet; ls /run/own /srv/used").unwrap(),
        "/run/own:\nkept\n\n/srv/used:\nold\n"
    );

    node.reboot().unwrap();
    let look =
        "ls /srv/used; findmnt -no TARGET /opt/my-tools; systemctl is-active clock rotate.timer run-own.mount kubelet";
    assert_eq!(node.sh(look).unwrap(), "new\n/opt/my-tools\nactive\nactive\nactive\nactive\n");
    let before = world.invocations(&[CONTAINERD, KUBELET]);
    assert_eq!(apply(&world, &plan).units(), [""; 0]);
    assert_eq!(world.invocations(&[CONTAINERD, KUBELET]), before);

    // With the native config again, everything but the package and the user is removed. The mounts last until the next
    // boot.
    let name = &native.join.as_ref().unwrap().node_name;
    let ran = world.change(&format!("node: {{name: {name}}}"), &[CONTAINERD, KUBELET]);
    assert!(ran.warns("/srv/used stays mounted") && ran.units().contains(&"stop rotate.timer".into()), "{}", ran.log);
    let look = "grep -c kops /etc/hosts; ls /etc/systemd/system | grep -c mount$; ls /srv/used; tail -1 /var/order";
    let masked = node.sh("find /etc/systemd/system -name '*mount' -lname /dev/null | wc -l").unwrap();
    assert_eq!(node.sh(&format!("set +e; {look}")).unwrap(), format!("0\n{masked}new\nrestart\n"));
}
