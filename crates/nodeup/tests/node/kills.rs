//! Kills the agent during an upgrade, at system calls that a seed picks. `tests/faults` tries every call, with a fake
//! systemd.

use nodeup_testbed::sha256;

use crate::world::{CONTAINERD, KUBELET, World};

const SEED: &str = "nodeup";
const KILLS: usize = 10;
const RESTARTED: [&str; 3] = ["app.service", CONTAINERD, KUBELET];

/// A config whose number is in the environment of every unit but `bystander`, so a new number restarts those.
fn version(number: usize) -> String {
    format!(
        r#"
kubelet: {{environment: {{VERSION: {number}}}}}
hooks:
  - {{name: app, manifest: "Environment=VERSION={number}\nExecStart=/bin/sleep infinity"}}
  - {{name: bystander, manifest: ExecStart=/bin/sleep infinity}}
files:
  - {{path: /etc/systemd/system/containerd.service.d/a.conf, content: "[Service]\nEnvironment=VERSION={number}\n"}}
  - {{path: /srv/{number}/file, content: x}}
"#
    )
}

/// A kill between a write and its restart must not leave a daemon running on its old settings.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_real_node_that_is_killed_during_upgrades_loses_no_restart_and_no_pod() {
    let world = World::joined(&version(0));
    world.cluster.run_pod(&world.node, "probe", "images.test/pause:1").unwrap();
    let undisturbed = || (world.pod_processes(), world.invocations(&["bystander.service"]));
    let before = undisturbed();
    let strace = |options: &str| format!("strace -qq -o /run/trace {options} nodeup --conf /run/node.yaml");

    // Each write ends in a sync, and each call of systemd is a message. What follows the last job varies.
    world.configure(&version(1));
    world.node.sh(&strace("-s 500 -e 'trace=/^(fsync|rename|send)'")).unwrap();
    let trace = world.node.read("/run/trace").unwrap();
    let last_job = trace.rfind("RestartUnit").unwrap_or_else(|| panic!("no job went over the bus:\n{trace}"));
    let calls = trace[..last_job].lines().filter_map(|line| Some(line.split_once('(')?.0));
    let calls: Vec<&str> = calls.collect();

    for (number, kind) in (2..2 + KILLS).zip(["rename", "send", "fsync"].into_iter().cycle()) {
        let alike: Vec<_> = calls.iter().filter(|call| call.starts_with(kind)).collect();
        let nth = usize::from_str_radix(&sha256(format!("{SEED} {number}"))[..7], 16).unwrap() % alike.len() + 1;
        let point = format!("{}:signal=KILL:when={nth}", alike[0]);
        world.configure(&version(number));
        let status = world.node.sh(&format!("{} >&2 || echo $?", strace(&format!("-e inject={point}")))).unwrap();
        assert_eq!(status, "137\n", "{point}");

        let log = world.apply(&version(number)).log;
        for unit in RESTARTED {
            let runs_it = format!("grep -zx VERSION={number} /proc/$(systemctl show -P MainPID {unit})/environ");
            assert!(world.node.sh(&runs_it).is_ok(), "{unit} was not restarted after {point}:\n{log}");
        }
        let left = world.node.sh("find /etc /run/nodeup /srv /var/lib/nodeup -name '.nodeup-*'; ls /srv").unwrap();
        assert_eq!((left, undisturbed()), (format!("{number}\n"), before.clone()), "{point}:\n{log}");
        world.assert_idempotent(&version(number), &RESTARTED);
    }
}
