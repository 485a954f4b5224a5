//! Times a command in a node, and the node's way to Ready.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use nodeup_testbed::program::stdout_text;
use nodeup_testbed::{Cluster, Node};

const TIMED: &str = r#"start=$EPOCHREALTIME
/usr/bin/time --output /run/used --format '%U %S %M' "$@" >/run/printed
echo "$start $EPOCHREALTIME $(</run/used)""#;
/// Time for the watch to begin, and for earlier work to end.
const SETTLE_TIME: Duration = Duration::from_secs(1);
const LONGEST_WATCH: Duration = Duration::from_secs(90);

/// Times are in seconds.
pub(super) struct Timed {
    start: f64,
    pub(super) wall_time: f64,
    pub(super) processor_time: f64,
    /// In bytes.
    pub(super) peak_memory: f64,
    pub(super) printed: String,
}

/// Times are in seconds since the agent's start.
pub(super) struct Joined {
    pub(super) run: Timed,
    pub(super) kubelet_start: f64,
    pub(super) ready: f64,
}

pub(super) fn time(node: &Node, command: &[&str]) -> Result<Timed> {
    let output = node.exec(&[&["bash", "-ec", TIMED, "timed"], command].concat())?;
    let figures = stdout_text(command.first().unwrap_or(&""), output)?;
    let [start, end, user, system, kibibytes] =
        figures.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?[..]
    else {
        bail!("GNU time printed {figures:?}");
    };
    let (processor_time, peak_memory, printed) = (user + system, kibibytes * 1024.0, node.read("/run/printed")?);
    Ok(Timed { start, wall_time: end - start, processor_time, peak_memory, printed })
}

/// Returns a command's seconds and its output. It does without GNU time, whose own start would distort so short a run.
pub(super) fn time_briefly(node: &Node, command: &[&str]) -> Result<(f64, String)> {
    let script = r#"start=${EPOCHREALTIME/./}; "$@" >/run/printed; echo $((${EPOCHREALTIME/./} - start))"#;
    let output = node.exec(&[&["bash", "-ec", script, "timed"], command].concat())?;
    let microseconds: f64 = stdout_text("the agent", output)?.trim().parse()?;
    Ok((microseconds / 1e6, node.read("/run/printed")?))
}

pub(super) fn time_to_ready(cluster: &Cluster, node: &Node, command: &[&str]) -> Result<Joined> {
    cluster.kubectl(&["delete", "nodes", "--all"])?;
    let watch = Watch::start(cluster, &["nodes"], "Ready")?;
    let run = settle(node).and_then(|()| time(node, command))?;
    let ready = watch.wait().with_context(|| node.diagnostics())?;
    Ok(Joined { kubelet_start: started(node, "kubelet")? - run.start, ready: ready - run.start, run })
}

/// When a unit's process started, in seconds since 1970.
pub(super) fn started(node: &Node, unit: &str) -> Result<f64> {
    timestamp(node, &format!("{unit} --property=ExecMainStartTimestamp"))
}

/// When the node's systemd did.
pub(super) fn booted(node: &Node) -> Result<f64> {
    timestamp(node, "--property=UserspaceTimestamp")
}

fn timestamp(node: &Node, property: &str) -> Result<f64> {
    let shown = format!("systemctl show {property} --timestamp=us+utc --value");
    Ok(node.sh(&format!("date +%s.%N --date \"$({shown})\""))?.trim().parse()?)
}

/// A `kubectl get --watch` that notes when it first prints a word.
pub(super) struct Watch {
    kubectl: Child,
    word: &'static str,
    seen: Receiver<SystemTime>,
}

impl Watch {
    pub(super) fn start(cluster: &Cluster, objects: &[&str], word: &'static str) -> Result<Self> {
        let mut command = cluster.kubectl_command();
        command.args(["get", "--watch", "--no-headers"]).args(objects);
        let mut kubectl = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (output, (note, seen)) = (kubectl.stdout.take().context("kubectl has no output")?, mpsc::channel());
        thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.any(|line| line.split_whitespace().any(|it| it == word)).then(|| note.send(SystemTime::now()))
        });
        Ok(Self { kubectl, word, seen })
    }

    /// In seconds since 1970.
    pub(super) fn wait(&self) -> Result<f64> {
        let seen = self.seen.recv_timeout(LONGEST_WATCH).with_context(|| format!("nothing became {}", self.word))?;
        Ok(seen.duration_since(SystemTime::UNIX_EPOCH)?.as_secs_f64())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.kubectl.kill().and_then(|()| self.kubectl.wait());
    }
}

pub(super) fn settle(node: &Node) -> Result<()> {
    node.sh("sync --file-system /")?;
    thread::sleep(SETTLE_TIME);
    Ok(())
}
