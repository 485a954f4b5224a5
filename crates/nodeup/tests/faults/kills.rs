//! SIGKILL and SIGTERM, at every write, rename and call of systemd.

use std::collections::BTreeMap;

use crate::configs::{BROKEN, NEW, OLD};
use crate::machine::Machine;
use crate::points::{Fault, KILLED, Point};
use crate::sweep::{SAMPLE, Sweep};
use crate::tree::STATE;

const KILL: Fault = Fault::Signal("KILL");

pub(crate) const UPGRADE: Sweep = Sweep {
    before: &[OLD],
    command: NEW,
    fault: KILL,
    next: (NEW, &[0]),
    stride: SAMPLE,
    check: |_, ran, _, _| assert_eq!(ran.status, KILLED),
};

#[test]
#[ignore = "needs root on Linux"]
fn an_upgrade_that_is_killed_anywhere_is_finished_by_the_next_run() {
    Sweep { stride: 1, ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn an_upgrade_that_is_killed_anywhere_is_undone_by_the_old_config() {
    Sweep { next: (OLD, &[0]), ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_first_run_that_is_killed_anywhere_still_joins() {
    Sweep { before: &[], stride: 2 * SAMPLE, ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_bad_upgrade_that_is_killed_anywhere_still_ends_on_the_old_generation() {
    Sweep { command: BROKEN, next: (BROKEN, &[1, 2]), stride: 2 * SAMPLE, ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_rollback_that_is_killed_anywhere_can_be_run_again() {
    // It is refused only once there is nothing left to do.
    Sweep { before: &[OLD, NEW], command: "rollback", next: ("rollback", &[0, 2]), ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_reset_that_is_killed_anywhere_can_be_run_again() {
    Sweep { command: "reset --yes", next: ("reset --yes", &[0]), ..UPGRADE }.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn sigterm_anywhere_leaves_nothing_staged_and_a_true_status() {
    let sweep = Sweep {
        fault: Fault::Signal("TERM"),
        check: |_, ran, _, left| {
            let (state, has_succeeded) = (left.json("/run/nodeup/status.json").unwrap(), ran.status == 0);
            assert!(has_succeeded || (ran.status == 1 && ran.log.contains("told to stop")), "status {}", ran.status);
            assert_eq!(state["state"], if has_succeeded { "done" } else { "failed" });
            assert_eq!(left.0.contains_key("/run/nodeup/done"), has_succeeded);
            assert!(left.staged().iter().all(|path| path.starts_with("/var/cache")), "{:?}", left.staged());
        },
        ..UPGRADE
    };
    sweep.run();
}

impl Machine {
    /// Kills a command at the first point that follows the renaming of a path.
    pub(crate) fn kill_after_writing(&self, path: &str, command: &str) {
        let start = self.snapshot();
        let points = self.trace(command).points;
        let mut later = points.iter().skip_while(|point| !point.is_staging("rename", path)).skip(1);
        let point: &Point = later.find(|point| point.is("write", "") || point.is("rename", "")).unwrap();
        self.restore(&start);
        self.run_with(KILL, point, command).0.exits(KILLED, "");
    }
}

/// Otherwise the next run would find the file up to date, and the daemon would keep its old settings.
#[test]
#[ignore = "needs root on Linux"]
fn a_kill_between_a_write_and_its_restart_loses_no_restart_and_adds_none() {
    Machine::joined(|machine| {
        let start = machine.snapshot();
        let file = |path, content: &str| (path, format!("files: [{{path: {path}, content: {content:?}}}]"));
        let unit = "hooks: [{name: app, manifest: ExecStart=/opt/app other}]";
        for (path, layer) in [
            ("/etc/systemd/system/app.service", unit.into()),
            file("/etc/systemd/system/app.service.d/a.conf", "[Service]\nNice=1\n"),
            file("/etc/app.env", "LEVEL=other"),
            file("/etc/app.conf", "other"),
            file("/opt/app", "other"),
        ] {
            machine.restore(&start);
            machine.write("/configs/layer", layer);
            let command = format!("{OLD} --conf /configs/layer");
            machine.kill_after_writing(path, &command);
            assert_eq!(machine.snapshot().manager.stale(&machine.root), ["app.service"], "{path}");
            machine.run(&command).exits(0, &format!("restart app.service: {path} changed"));
            let manager = machine.snapshot().manager;
            assert_eq!(manager.starts_since(&start.manager), BTreeMap::from([("app.service".into(), 1)]), "{path}");
            assert!(manager.stale(&machine.root).is_empty(), "{path}");
        }
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_bad_upgrade_that_a_reboot_interrupts_is_rolled_back_without_its_source() {
    Machine::joined(|machine| {
        let start = machine.snapshot();
        machine.kill_after_writing("/var/lib/kubelet/config.yaml", BROKEN);
        // The fake API server knows one boot ID, so it is the state's that changes.
        let mut state = machine.snapshot().tree.json(STATE).unwrap();
        state["boot"]["id"] = "an earlier boot".into();
        machine.write(STATE, state.to_string());
        std::fs::remove_file(machine.place("/configs/broken")).unwrap();
        machine.run(BROKEN).exits(1, "back on generation 1");
        machine.assert_converged_to(&start);
    });
}
