//! `cargo xtask demo`: the product from user data to a pod, a change of its config, and a bad one that is taken back.

use std::env;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nodeup_testbed::cargo;
use nodeup_testbed::host_tools::is_root;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, ClusterOptions, Node, NodeOptions, TIMEOUT_SCALE, sha256_file, wait_for};

const CONFIG: &str = "/etc/nodeup/config.yaml";
const UNITS: [&str; 2] = ["containerd.service", "kubelet.service"];

#[derive(Args)]
pub(crate) struct Arguments {
    /// Leave the cluster up to explore, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Use this nodeup rather than build one
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

pub(crate) fn run(Arguments { keep, agent }: Arguments) -> Result<()> {
    let agent = match agent {
        Some(agent) => agent,
        None => {
            heading("Build nodeup");
            cargo::build("nodeup")?
        }
    };
    if !is_root() {
        println!("The testbed needs root, so the rest runs under sudo.");
        let mut sudo = Command::new("sudo");
        sudo.arg(format!("--preserve-env=NODEUP_TESTBED_DIR,NODEUP_DEBIAN_MIRROR,{TIMEOUT_SCALE}"))
            .arg(env::current_exe()?);
        sudo.args(["demo", "--agent"]).arg(agent).args(keep.then_some("--keep"));
        return Err(sudo.exec()).context("cannot run sudo; run the demo as root");
    }

    heading("Start a cluster in namespaces, with no route out (the first time, this fetches about 1 GB)");
    let cluster = Cluster::start(ClusterOptions::default())?;
    let config = config(&cluster)?;
    heading("The node's config");
    print!("{config}");
    let node = join(&cluster, &agent, &config)?;
    run_pod(&cluster, &node)?;
    change(&cluster, &node, &config)?;
    bad_change(&cluster, &node)?;
    if keep {
        heading(&format!("Explore: in the node, edit {CONFIG} and run `nodeup --conf {CONFIG}`"));
        cluster.keep()?;
    }
    Ok(())
}

fn heading(text: &str) {
    println!("\n==> {text}");
}

fn config(cluster: &Cluster) -> Result<String> {
    Ok(format!(
        "\
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: {}
  caHash: {}
  bootstrapToken: {}
kubelet:
  version: {}
  config:
    maxPods: 110
containerd:
  registryMirrors:
    images.example.com: [{}/v2/mirror/images]
wait: {{ready: true}}
",
        cluster.api_server(),
        cluster.ca_hash(),
        cluster.create_token()?,
        cluster.prerequisites().kubelet.version,
        cluster.registry_url(),
    ))
}

fn join(cluster: &Cluster, agent: &Path, config: &str) -> Result<Node> {
    heading("nodeup userdata --format cloud-init, then boot a bare machine with it");
    let mut generate = Command::new(agent);
    generate.args(["userdata", "--conf", "-", "--format", "cloud-init"]);
    generate.args(["--agent-url", &cluster.publish("nodeup", agent), "--agent-sha256", &sha256_file(agent)?]);
    let user_data = Some(generate.feed(config.as_bytes())?);

    let started = Instant::now();
    let node = cluster.boot(NodeOptions { user_data, ..NodeOptions::default() })?;
    let installed = node.sh("systemctl is-enabled nodeup");
    installed.with_context(|| format!("the user data did not install nodeup\n{}", node.diagnostics()))?;
    follow_agent(&node)?;
    cluster.wait_ready(&node)?;
    heading(&format!("Ready, {:.0} s after power-on", started.elapsed().as_secs_f64()));
    print!("{}", cluster.kubectl(&["get", "nodes"])?);
    Ok(node)
}

/// Prints the agent's log as it comes, up to its last line.
fn follow_agent(node: &Node) -> Result<()> {
    let mut journal = node.command("journalctl");
    journal.args(["--follow", "--lines=all", "--output=cat", "--identifier=nodeup"]);
    let mut journal = journal.stdout(Stdio::piped()).spawn()?;
    let lines = BufReader::new(journal.stdout.take().context("journalctl has no output")?).lines();
    let mut shown = lines.map_while(Result::ok).inspect(|line| println!("{line}"));
    let last = shown.find(|line| line.starts_with("Done:") || line.starts_with("error:"));
    journal.kill()?;
    journal.wait()?;
    ensure!(last.is_some_and(|line| line.starts_with("Done:")), "nodeup failed\n{}", node.diagnostics());
    Ok(())
}

fn run_pod(cluster: &Cluster, node: &Node) -> Result<()> {
    heading("Run images.example.com/busybox, which only the mirror has");
    cluster.run_pod(node, "demo", "images.example.com/busybox:1")?;
    print!("{}", cluster.kubectl(&["get", "pods"])?);
    let log = cluster.registry_log()?;
    let request = log
        .iter()
        .find(|line| line.contains("/busybox/manifests/1?ns=images.example.com"))
        .and_then(|line| line.split('"').nth(1));
    println!("The registry saw: {}", request.context("the registry saw no pull")?);
    Ok(())
}

fn change(cluster: &Cluster, node: &Node, config: &str) -> Result<()> {
    let invocations = || UNITS.iter().map(|unit| node.invocation_id(unit)).collect::<Result<Vec<_>>>();
    let before = invocations()?;
    node.write(CONFIG, config.replace("maxPods: 110", "maxPods: 200"), 0o600)?;
    for (title, flags) in [
        ("Raise maxPods, and preview it: nodeup --dry-run", &["--dry-run"][..]),
        ("Apply it: nodeup", &[]),
        ("Run it again: nodeup", &[]),
    ] {
        heading(title);
        node.command("nodeup").args(["--conf", CONFIG]).args(flags).show()?;
    }

    heading("What systemd and the cluster say");
    for ((unit, before), after) in UNITS.iter().zip(before).zip(invocations()?) {
        println!("{unit}: {}", if before == after { "the same invocation" } else { "a new invocation" });
    }
    wait_for("the Node to show its new capacity", std::time::Duration::from_secs(60), || {
        let pods = cluster.kubectl(&["get", "node", node.name(), "-o", "jsonpath={.status.capacity.pods}"])?;
        ensure!(pods == "200", "it has room for {pods} pods");
        println!("{}: room for {pods} pods", node.name());
        Ok(())
    })?;
    print!("{}", cluster.kubectl(&["get", "pods"])?);
    Ok(())
}

fn bad_change(cluster: &Cluster, node: &Node) -> Result<()> {
    heading("Mistype the sandbox image as pause:l, and apply that: nodeup");
    let good = node.read(CONFIG)?;
    node.write(
        CONFIG,
        good.replace("containerd:\n", "containerd:\n  sandboxImage: images.example.com/pause:l\n"),
        0o600,
    )?;
    let status = node.command("nodeup").args(["--conf", CONFIG]).status()?;
    ensure!(status.code() == Some(1), "nodeup ended with {status}, and should have failed");

    heading("The node is back on its last good config: the old pod lives on, and a new one starts");
    cluster.run_pod(node, "after", "images.example.com/busybox:1")?;
    print!("{}", cluster.kubectl(&["get", "pods"])?);
    node.write(CONFIG, good, 0o600)
}
