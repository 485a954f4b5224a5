//! `cargo xtask bench --growth`: how much longer a config takes that is ten times the size.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use nodeup_testbed::program::Run;
use serde_json::{Map, Value, json};

use super::fixture::{Fixture, minimal_config};

/// A layer with this many of something.
type Layer = fn(usize) -> Value;

/// What is timed, the smaller size, the command and its input.
const OFFLINE: [(&str, usize, &str, Layer); 4] = [
    ("A dry run of hooks that each require the one before", 400, DRY_RUN, chained_hooks),
    ("A dry run of scripts", 400, DRY_RUN, scripts),
    ("A dry run of files", 1000, DRY_RUN, files),
    ("`validate` of registries, each with a mirror and a login", 700, "validate", registries),
];
const DRY_RUN: &str = "--dry-run --against base.json";
const SCRIPTS_ON_A_NODE: usize = 30;

pub(super) fn run(agent: &Path, runs: u32) -> Result<()> {
    let (fixture, directory) = (Fixture::new()?, tempfile::tempdir()?);
    fs::write(directory.path().join("base.json"), minimal_config(&fixture.cluster)?.to_string())?;
    println!(
        "| Best of {runs} | Size | Time (s) | At ten times the size (s) | Ratio |\n| --- | --- | --- | --- | --- |"
    );
    for (name, size, arguments, layer) in OFFLINE {
        row(name, size, runs, |size| {
            fs::write(directory.path().join("layer.json"), layer(size).to_string())?;
            let (mut command, start) = (Command::new(agent), Instant::now());
            command.current_dir(directory.path()).args(arguments.split(' '));
            command.args(["--conf", "base.json", "--conf", "layer.json"]).text()?;
            Ok(start.elapsed().as_secs_f64())
        })?;
    }
    row("Adding scripts to a real node", SCRIPTS_ON_A_NODE, runs, |size| fixture.change(agent, &scripts(size)))
}

fn row(name: &str, size: usize, runs: u32, time: impl Fn(usize) -> Result<f64>) -> Result<()> {
    let best = |size| (0..runs).try_fold(f64::INFINITY, |best, _| time(size).map(|seconds| best.min(seconds)));
    let (small, large) = (best(size)?, best(10 * size)?);
    println!("| {name} | {size} | {small:.2} | {large:.2} | {:.1} |", large / small);
    Ok(())
}

fn chained_hooks(count: usize) -> Value {
    let hook = |number: usize| {
        let requires = Vec::from_iter(number.checked_sub(1).map(|earlier| format!("h{earlier}.service")));
        json!({"name": format!("h{number}"), "requires": requires, "manifest": "ExecStart=/bin/true"})
    };
    json!({"hooks": Vec::from_iter((0..count).map(hook))})
}

fn scripts(count: usize) -> Value {
    json!({"hooks": Vec::from_iter((0..count).map(|number| json!({"name": format!("h{number}"), "run": "true"})))})
}

fn files(count: usize) -> Value {
    let file = |number| json!({"path": format!("/etc/many/{number}"), "content": "text"});
    json!({"files": Vec::from_iter((0..count).map(file))})
}

fn registries(count: usize) -> Value {
    let mirrors = (0..count).map(|number| (format!("r{number}.test"), json!([format!("m{number}.test")])));
    let logins =
        (0..count).map(|number| (format!("m{number}.test"), json!({"auth": {"username": "u", "password": "p"}})));
    json!({"containerd": {"registryMirrors": Map::from_iter(mirrors), "registries": Map::from_iter(logins)}})
}
