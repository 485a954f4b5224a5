//! Times a command in a node, and the node's way to Ready.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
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
    let mut watch = cluster.kubectl_command();
    watch.args(["get", "nodes", "--watch", "--no-headers", "--request-timeout=5m"]);
    let mut watch = watch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("kubectl has no output")?).lines().map_while(Result::ok);
    let ready = thread::spawn(move || {
        lines.any(|line| line.split_whitespace().nth(1) == Some("Ready")).then(|| SystemTime::UNIX_EPOCH.elapsed())
    });
    let run = settle(node).and_then(|()| time(node, command));
    if run.is_err() {
        watch.kill()?;
    }
    let ready = ready.join().ok().flatten();
    watch.kill().and_then(|()| watch.wait())?;

    let (run, ready) = (run?, ready.with_context(|| format!("no Ready node\n{}", node.diagnostics()))??);
    let started = "systemctl show kubelet --timestamp=us+utc --value --property=ExecMainStartTimestamp";
    let kubelet_start: f64 = node.sh(&format!("date +%s.%N --date \"$({started})\""))?.trim().parse()?;
    Ok(Joined { kubelet_start: kubelet_start - run.start, ready: ready.as_secs_f64() - run.start, run })
}

pub(super) fn settle(node: &Node) -> Result<()> {
    node.sh("sync --file-system /")?;
    thread::sleep(SETTLE_TIME);
    Ok(())
}
