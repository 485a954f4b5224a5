//! A disk that is full or read-only.

use std::fs::File;
use std::io::{self, Read, Seek};

use nodeup_testbed::program::Run;

use crate::configs::NEW;
use crate::kills::UPGRADE;
use crate::machine::{Machine, RunResult, Snapshot, bind_read_only, tool};
use crate::points::Fault;
use crate::sweep::{SAMPLE, Sweep, is_slow_lane};
use crate::tree::Tree;

const PAGE: u64 = 4096;

fn assert_full_disk_is_reported(ran: &RunResult, left: &Tree) {
    assert!(ran.status == 0 || (ran.status == 1 && ran.log.contains("No space left")), "{}: {}", ran.status, ran.log);
    assert!(left.staged().iter().all(|path| path.starts_with("/var/cache")), "{:?}", left.staged());
    let says_done = left.json("/run/nodeup/status.json").is_some_and(|status| status["state"] == "done");
    assert!(ran.status == 0 || !(says_done || left.0.contains_key("/run/nodeup/done")), "the status says done");
}

/// Returns snapshots of the machine before and after an upgrade, and restores the first.
pub(crate) fn snapshots_of_upgrade(machine: &Machine) -> (Snapshot, Snapshot) {
    let start = machine.snapshot();
    machine.run(NEW).exits(0, "");
    let end = machine.snapshot();
    machine.restore(&start);
    (start, end)
}

#[test]
#[ignore = "needs root on Linux"]
fn a_disk_that_is_full_at_any_write_is_named_and_the_next_run_finishes() {
    let sweep = Sweep {
        fault: Fault::NoSpace,
        stride: 2 * SAMPLE,
        check: |point, ran, before, left| {
            assert_full_disk_is_reported(ran, left);
            if point.is("write", "") && !point.is("", "/var/lib/nodeup") && !point.is("", "/run/nodeup") {
                assert!(ran.status == 1 && left.differences(before).is_empty(), "the node was touched");
            }
        },
        ..UPGRADE
    };
    sweep.run();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_really_full_disk_leaves_the_node_wholly_old_or_wholly_new() {
    Machine::joined(|machine| {
        let (start, end) = snapshots_of_upgrade(machine);
        let mut filler = File::create(machine.place("/filler")).unwrap();
        for free_pages in (0..).step_by(if is_slow_lane() { 1 } else { 12 }) {
            machine.restore(&start);
            io::copy(&mut io::repeat(0).take(1 << 30), &mut filler).unwrap_err();
            filler.set_len(filler.metadata().unwrap().len() - free_pages * PAGE).unwrap();
            let (ran, left) = (machine.run(NEW), machine.snapshot().tree);
            filler.set_len(0).and_then(|()| filler.rewind()).unwrap();

            assert_full_disk_is_reported(&ran, &left);
            let is_whole = [&start, &end].iter().any(|whole| left.differences(&whole.tree).is_empty());
            assert!(is_whole, "with {free_pages} pages: {}", ran.log);
            machine.run(NEW).exits(0, "");
            machine.assert_converged_to(&end);
            if ran.status == 0 {
                return assert!(free_pages > 0);
            }
        }
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_read_only_target_is_found_before_anything_is_touched() {
    Machine::joined(|machine| {
        let (start, end) = snapshots_of_upgrade(machine);
        // These are directories that get a file, lose a file, get a link or get a new directory, and nodeup's own.
        let wants = "/etc/systemd/system/multi-user.target.wants";
        for path in ["/var/cache", "/usr/local/bin", "/srv/old", wants, "/srv", "/var/lib/nodeup"] {
            let place = machine.place(path);
            bind_read_only(&place, &place);
            machine.run(NEW).exits(1, "Read-only");
            tool("umount").arg(place).text().unwrap();
            assert!(machine.assert_converged_to(&start).manager.starts_since(&start.manager).is_empty(), "{path}");
        }
        machine.run(NEW).exits(0, "");
        machine.assert_converged_to(&end);
    });
}
