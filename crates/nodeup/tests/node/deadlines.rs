//! No hook or source can block a run for ever.

use crate::world::World;

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_hook_that_never_ends_is_stopped_and_a_source_that_hangs_ends_with_the_run() {
    let world = World::joined("");
    let has_sleeper = || world.node.sh("grep -qsx sleep /proc/[0-9]*/comm").is_ok();
    let endless =
        |more: &str| format!("hooks: [{{name: endless, manifest: \"Type=oneshot\\nExecStart=sleep inf\", {more}}}]");
    let short_wait = "\nwait: {timeout: 3s}";
    let unlimited = endless("").replace("Type=", "TimeoutStartSec=infinity\\nType=");
    for layer in [endless("timeout: 1s"), endless("") + short_wait, unlimited + short_wait] {
        let ran = world.apply(&layer);
        assert!(ran.warns("endless.service") && !has_sleeper(), "{}", ran.log);
    }

    world.configure("files: [{path: /etc/s, content: {exec: [sh, -c, 'touch /run/begun; sleep inf; true']}}]");
    let interrupt = "nodeup --conf /run/node.yaml & until test -e /run/begun; do sleep 0.1; done
        kill $!; wait $! || test $? = 1";
    world.node.sh(interrupt).unwrap();
    assert!(!has_sleeper());
    world.starts_a_pod("after");
}

/// For the time that it takes, see the benchmark.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_each_of_many_scripts_runs_once_and_in_order() {
    let world = World::joined("");
    let hooks = (0..300).map(|number| format!("- {{name: h{number}, run: echo {number} >>/run/order}}\n"));
    world.change(&format!("hooks:\n{}", String::from_iter(hooks)), &[]);
    assert_eq!(world.node.read("/run/order").unwrap(), String::from_iter((0..300).map(|number| format!("{number}\n"))));
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_kubelet_waits_for_a_hook_until_the_hooks_own_limit() {
    let world = World::joined("");
    let hook = "{name: slow, manifest: \"Type=oneshot\\nExecStart=sleep 35\", timeout: 2m, before: [kubelet.service]}";
    let ran = world.apply(&format!("hooks: [{hook}]\nwait: {{timeout: 30s}}\nkubelet: {{config: {{maxPods: 50}}}}"));
    assert!(!ran.warns("slow.service"), "{}", ran.log);
    world.starts_a_pod("after");
}
