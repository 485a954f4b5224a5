//! `cargo xtask bench --power-on`: from a machine's power-on, through cloud-init and a network add-on, to a first pod.

mod eks;
mod machine;
mod setups;
mod workloads;

use std::path::Path;

use anyhow::{Context, Result};

use self::machine::Machine;
use self::setups::Setup;
use self::workloads::Workloads;
use super::fixture::Fixture;
use super::link::Link;
use super::results::{median, summary};
use super::stopwatch::{Watch, booted, settle, started};

const MOMENTS: [&str; 3] = ["The kubelet starts", "The Node is Ready", "A first pod runs"];

pub(super) fn run(ours: &Path, kops: Option<&Path>, nodeadm: Option<&Path>, runs: u32) -> Result<()> {
    let mut setups = vec![Setup::Nodeup { is_tuned: false }, Setup::Nodeup { is_tuned: true }, Setup::Kubeadm];
    setups.extend(kops.map(Setup::Kops));
    setups.extend([Setup::EksImage(None)].into_iter().chain(nodeadm.map(|it| Setup::EksImage(Some(it)))));
    let fixture = Fixture::new()?;
    let (workloads, aws) = (Workloads::new(&fixture.cluster)?, eks::Aws::start(&fixture.cluster)?);
    let mut samples = vec![MOMENTS.map(|_| Vec::new()); setups.len()];
    for round in 1..=runs {
        eprintln!("round {round} of {runs}");
        for (index, setup) in setups.iter().enumerate().cycle().skip(round as usize).take(setups.len()) {
            let machine = setup.build(&fixture, &aws, ours)?;
            workloads.begin(&machine.node_name, setup.may_prepull())?;
            let times = Link::Delayed.run_with(&fixture.cluster, || power_on(&machine, &workloads));
            let times = times.with_context(|| format!("{}\n{}", setup.title(), machine.node.diagnostics()))?;
            samples[index].iter_mut().zip(times).for_each(|(samples, time)| samples.push(time));
        }
    }
    samples.iter_mut().flatten().for_each(|samples| samples.sort_by(f64::total_cmp));
    println!("| Seconds since power-on, median (range) | {} | ÷ nodeup |", MOMENTS.join(" | "));
    println!("| --- | --- | --- | --- | --- |");
    for (setup, row) in setups.iter().zip(&samples) {
        let (cells, ratio) = (row.each_ref().map(|it| summary(it, 1.0, 2)), median(&row[2]) / median(&samples[0][2]));
        println!("| {} | {} | {ratio:.2} |", setup.title(), cells.join(" | "));
    }
    Ok(())
}

/// Gives the seconds until each of the [`MOMENTS`].
fn power_on(machine @ Machine { node, node_name, .. }: &Machine, workloads: &Workloads<'_>) -> Result<[f64; 3]> {
    machine.make_new()?;
    let is_ready = Watch::start(workloads.cluster, &["nodes"], "Ready")?;
    let is_running = workloads.watch_first_pod()?;
    settle(node)?;
    node.power_cut_without_waiting()?;
    let ready = is_ready.wait()?;
    workloads.schedule_first_pod(node_name)?;
    let (running, start) = (is_running.wait()?, booted(node)?);
    Ok([started(node, "kubelet")?, ready, running].map(|time| time - start))
}
