//! Injects a fault into one command at each of its points, and compares the recovery with a run that had no fault.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use serde_json::json;

use crate::machine::{Machine, RunResult, Snapshot};
use crate::points::{Fault, Point};
use crate::tree::{STATE, Tree};

const WORKERS: usize = 4;
/// Outside the slow lane, most sweeps take one point in this many.
pub(crate) const SAMPLE: usize = 25;

pub(crate) fn is_slow_lane() -> bool {
    std::env::var_os("NODEUP_SLOW").is_some()
}

pub(crate) struct Sweep {
    /// These run first, on a bare machine.
    pub(crate) before: &'static [&'static str],
    pub(crate) command: &'static str,
    pub(crate) fault: Fault,
    /// What runs after the fault, and the statuses that it may end with.
    pub(crate) next: (&'static str, &'static [i32]),
    pub(crate) stride: usize,
    /// It is given the run that had the fault, and the disk before and after it.
    pub(crate) check: fn(&Point, &RunResult, &Tree, &Tree),
}

/// The states that a machine goes through in a run with no fault.
struct Reference {
    start: Snapshot,
    trees: Vec<Tree>,
    end: Snapshot,
}

impl Sweep {
    pub(crate) fn run(&self) {
        let (pending, failures) = (Mutex::new(None), Mutex::new(Vec::new()));
        let work = |machine: &Machine| {
            let (reference, points) = self.record_reference(machine);
            pending.lock().unwrap().get_or_insert_with(|| self.choose(points));
            let next = || pending.lock().unwrap().as_mut().and_then(Vec::pop);
            while let Some(point) = next() {
                let mut log = String::new();
                if catch_unwind(AssertUnwindSafe(|| self.try_at(machine, &reference, &point, &mut log))).is_err() {
                    eprintln!("that was at {point:?}, after:\n{log}");
                    failures.lock().unwrap().push(point);
                }
            }
        };
        let workers = if self.stride == 1 || is_slow_lane() { WORKERS } else { 1 };
        thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(|| Machine::bare(work))));
        let failures = failures.into_inner().unwrap();
        assert!(failures.is_empty(), "{} points failed: {failures:#?}", failures.len());
    }

    fn choose(&self, mut points: Vec<Point>) -> Vec<Point> {
        for call in ["write", "rename"] {
            assert!(points.iter().any(|point| point.is_staging(call, STATE)), "the trace has no {call}: {points:#?}");
        }
        points.retain(|point| point.applies_to(self.fault));
        eprintln!("`{}` has {} points", self.command, points.len());
        points.into_iter().step_by(if is_slow_lane() { 1 } else { self.stride }).collect()
    }

    fn record_reference(&self, machine: &Machine) -> (Reference, Vec<Point>) {
        self.before.iter().for_each(|command| _ = machine.run(command).exits(0, ""));
        let start = machine.snapshot();
        let mut trace = machine.trace(self.command);
        assert!(self.next.1.contains(&trace.ran.status), "{}", trace.ran.log);
        trace.trees.extend([start.tree.clone(), machine.snapshot().tree]);
        if self.next.0 != self.command {
            machine.run(self.next.0).exits(0, "");
        }
        (Reference { start, trees: trace.trees, end: machine.snapshot() }, trace.points)
    }

    fn try_at(&self, machine: &Machine, reference: &Reference, point: &Point, log: &mut String) {
        machine.restore(&reference.start);
        let (ran, was_hit) = machine.run_with(self.fault, point, self.command);
        log.push_str(&ran.log);
        if !was_hit && point.depends_on_timing() {
            return;
        }
        assert!(was_hit, "the run never came to this point");
        let left = machine.snapshot().tree;
        assert_no_partial_file(&left, &reference.trees);
        (self.check)(point, &ran, &reference.start.tree, &left);

        let next = machine.run(self.next.0);
        log.push_str(&format!("and then:\n{}", next.log));
        assert!(self.next.1.contains(&next.status) && !next.log.contains("damaged"), "status {}", next.status);
        let now = machine.assert_converged_to(&reference.end);
        // A kill just after a job was queued can repeat that job.
        let due = reference.end.manager.starts_since(&reference.start.manager);
        for (unit, starts) in now.manager.starts_since(&reference.start.manager) {
            assert!(due.get(&unit).is_some_and(|due| starts <= due + 1), "{unit} started {starts} times");
        }
        let rejected = |tree: &Tree| tree.json(STATE).map(|state| state["history"]["rejected"]["number"].clone());
        assert_eq!(rejected(&now.tree), rejected(&reference.end.tree));
    }
}

/// Asserts that each path has a content and a mode that it also has at some time in a run with no fault.
fn assert_no_partial_file(tree: &Tree, known: &[Tree]) {
    let strange = known.iter().map(|known| tree.differences(known)).reduce(|all, more| &all & &more).unwrap();
    assert!(strange.is_empty(), "these are neither old nor new: {strange:?}");
    tree.0.keys().filter(|path| path.ends_with(".json")).for_each(|path| _ = tree.json(path));
}

impl Machine {
    /// Asserts that the files and the running units are those of `end`, that each unit has read its current files, and
    /// that nothing is staged or pending.
    #[track_caller]
    pub(crate) fn assert_converged_to(&self, end: &Snapshot) -> Snapshot {
        let now = self.snapshot();
        now.tree.assert_is(&end.tree);
        assert_eq!(now.manager.running(), end.manager.running());
        assert_eq!(now.manager.stale(&self.root), [""; 0], "a restart was lost");
        if let Some(state) = now.tree.json(STATE) {
            assert_eq!([&state["owed"], &state["reloadIsOwed"]], [&json!({}), &json!(false)]);
        }
        now
    }
}
