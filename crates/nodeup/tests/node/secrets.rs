//! No secret reaches an error, the status or the support archive.

use crate::doctor::doctor;
use crate::world::World;

#[test]
#[ignore = "needs root on Linux"]
fn a_hook_that_prints_a_secret_shows_it_nowhere_even_once_the_secret_has_changed() {
    let world = World::joined("");
    let config = |secret: &str, end: &str| {
        format!(
            "files: [{{path: /etc/s, secret: true, content: {secret}}}, {{path: /etc/t, content: {{exec: [cat, /run/t]}}}}]\n\
             hooks: [{{name: check, run: 'set -x; test -n \"$(cat /etc/s /etc/t)\"; {end}'}}]"
        )
    };
    let assert_hidden = || {
        doctor(&world.node, "--bundle /run/bundle.tar.gz");
        let shown = world.node.sh("tar -xzOf /run/bundle.tar.gz; nodeup status || true; cat /run/nodeup/status.json");
        let shown = shown.unwrap();
        assert!(shown.contains("test -n"), "{shown}");
        assert_eq!(shown.lines().find(|line| line.contains("zq7")), None);
    };
    world.node.write("/run/t", "zq7output", 0o600).unwrap();
    let ran = world.assert_rolls_back(&config("zq7rejected", "exit 1"), &["check.service failed", "test -n"]);
    assert!(!ran.log.contains("zq7") && !ran.report.to_string().contains("zq7"), "{}", ran.log);
    assert_hidden();

    // The journal still has the rejected secret, and soon that of a generation which is no longer kept.
    world.node.sh("journalctl --rotate; journalctl --vacuum-time=1us").unwrap();
    world.apply(&config("zq7earlier", "true"));
    world.node.write("/run/t", "zq7other", 0o600).unwrap();
    world.apply(&config("zq7current", ":"));
    assert_hidden();

    world.node.write("/run/t", "", 0o600).unwrap();
    assert!(world.apply(&config("zq7current", ":")).warns("keeping /etc/t as it is"));
    assert_eq!(world.node.read("/etc/t").unwrap(), "zq7other");
    world.starts_a_pod("after");
}
