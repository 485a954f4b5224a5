//! Finds where a run can be cut short, by tracing it, and then does so with strace's injection.

use std::collections::BTreeMap;
use std::fs;
use std::sync::mpsc;

use crate::machine::{Machine, RunResult};
use crate::tree::Tree;

const CALLS: &str = "trace=/^(write|writev|fsync|(rename|unlink|symlink|mkdir)(at2?)?|rmdir)$";
pub(crate) const KILLED: i32 = 128 + 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Signal(&'static str),
    NoSpace,
}

#[derive(Clone, Debug)]
pub(crate) enum Point {
    /// Just before a thread makes its nth call of this name on this path.
    Syscall { name: String, path: String, nth: u32, is_on_main_thread: bool },
    /// Just after the nth call has had its effect.
    Systemctl { nth: usize },
}

pub(crate) struct Trace {
    pub(crate) ran: RunResult,
    pub(crate) points: Vec<Point>,
    /// The disk as it was at each reload of systemd.
    pub(crate) trees: Vec<Tree>,
}

fn strace(machine: &Machine, options: &[&str]) -> Vec<String> {
    let output = format!("--output={}", machine.place("/trace").display());
    ["strace", "--quiet=all", &output].iter().chain(options).map(|word| word.to_string()).collect()
}

fn takes_descriptor(name: &str) -> bool {
    name.starts_with("write") || name == "fsync"
}

impl Machine {
    pub(crate) fn trace(&self, arguments: &str) -> Trace {
        let ((tell, calls), root) = (mpsc::channel(), self.root.clone());
        let observer = move |call: &str| tell.send((call == "daemon-reload").then(|| Tree::read(&root))).ok().and(None);
        let wrapper = strace(self, &["--follow-forks", "--seccomp-bpf", "--decode-fds=path", "-e", CALLS]);
        let ran = self.observed_by(Box::new(observer), || self.run_under(&wrapper, arguments));
        let calls: Vec<Option<Tree>> = calls.into_iter().collect();
        let mut points = self.syscalls(&fs::read_to_string(self.place("/trace")).unwrap());
        points.extend((1..=calls.len()).map(|nth| Point::Systemctl { nth }));
        Trace { ran, points, trees: calls.into_iter().flatten().collect() }
    }

    fn syscalls(&self, trace: &str) -> Vec<Point> {
        let (root, mut counts) = (self.root.to_str().unwrap(), BTreeMap::new());
        let main_thread = trace.split(' ').next();
        let point = |line: &str| {
            let (thread, call) = line.split_once(' ')?;
            let (name, rest) = call.trim_start().split_once('(').filter(|(name, _)| !name.starts_with('<'))?;
            // Members of an archive are unpacked under random names, which no later run has.
            let is_lasting = |path: &&str| !path.contains("/scratch/");
            let path = match takes_descriptor(name) {
                true => rest.split(['<', '>']).nth(1)?.strip_prefix(root).filter(is_lasting)?,
                false if name.starts_with("symlink") => rest.split('"').nth(3)?,
                false => rest.split('"').skip(1).step_by(2).find(is_lasting)?,
            };
            let (name, path) = (name.to_owned(), path.to_owned());
            let nth = counts.entry((thread.to_owned(), name.clone(), path.clone())).or_insert(0);
            *nth += 1;
            let is_on_main_thread = Some(thread) == main_thread;
            (!rest.contains(") = -1 ")).then_some(Point::Syscall { name, path, nth: *nth, is_on_main_thread })
        };
        trace.lines().filter_map(point).collect()
    }

    /// Runs nodeup with a fault at a point, and also returns whether the run reached that point.
    pub(crate) fn run_with(&self, fault: Fault, point: &Point, arguments: &str) -> (RunResult, bool) {
        match (point, fault) {
            (Point::Syscall { name, path, nth, is_on_main_thread }, _) => {
                let (effect, mark) = match fault {
                    Fault::Signal(signal) => (format!("signal={signal}:when={nth}"), format!("SIG{signal}")),
                    Fault::NoSpace => (format!("error=ENOSPC:when={nth}+"), "(INJECTED)".into()),
                };
                let path = if takes_descriptor(name) { format!("{}{path}", self.root.display()) } else { path.clone() };
                let (trace, inject) = (format!("--trace={name}"), format!("--inject={name}:{effect}"));
                let mut options = vec![&*trace, &inject, "--trace-path", &path];
                options.extend((!is_on_main_thread).then_some("--follow-forks"));
                let ran = self.run_under(&strace(self, &options), arguments);
                let was_hit = ran.status == KILLED || fs::read_to_string(self.place("/trace")).unwrap().contains(&mark);
                (ran, was_hit)
            }
            (&Point::Systemctl { nth }, Fault::Signal(signal)) => {
                let ((tell, hits), mut calls) = (mpsc::channel(), 1..);
                let observer =
                    move |_: &str| (calls.next() == Some(nth)).then(|| tell.send(()).map_or(signal, |()| signal));
                (self.observed_by(Box::new(observer), || self.run(arguments)), hits.try_recv().is_ok())
            }
            (Point::Systemctl { .. }, Fault::NoSpace) => panic!("{point:?} needs no space"),
        }
    }
}

impl Point {
    pub(crate) fn is(&self, call: &str, part_of_path: &str) -> bool {
        matches!(self, Self::Syscall { name, path, .. } if name.starts_with(call) && path.contains(part_of_path))
    }

    /// Whether this is the call on the file that is staged for a path.
    pub(crate) fn is_staging(&self, call: &str, path: &str) -> bool {
        self.is(call, &nodeup_testbed::sha256(path))
    }

    /// Whether another run may never come to this point. Steps overlap, so the status is not written equally often.
    /// And strace counts the calls of each thread, while a pool shares its work among them differently each time.
    pub(crate) fn depends_on_timing(&self) -> bool {
        self.is("", "/run/nodeup") || matches!(self, Self::Syscall { nth: 2.., is_on_main_thread: false, .. })
    }

    pub(crate) fn applies_to(&self, fault: Fault) -> bool {
        match fault {
            // A signal at a sync leaves the same files as one at the next call.
            Fault::Signal(_) => !self.is("fsync", ""),
            Fault::NoSpace => self.is("", "") && !self.is("unlink", "") && !self.is("rmdir", ""),
        }
    }
}
