//! `cargo xtask bench`: our agent, kOps' and the bare downloads, in turns, each on a new node.
//!
//! `docs/development/benchmark.md` has the method.

mod assets;
mod fixture;
mod growth;
mod link;
mod power_on;
mod results;
mod stopwatch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;
use nodeup_testbed::host_tools::{self, Tool};

use self::assets::Assets;
use self::fixture::Fixture;
use self::link::Link;
use self::results::{Measure, Results, Subject};
use crate::dist;

#[derive(Args)]
pub(crate) struct Arguments {
    /// A binary of kOps' nodeup, to compare with
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// Our binary [default: the release, which is built first]
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
    /// How often each thing is measured. With an even number, each agent comes first as often
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// A link to measure over; may be repeated
    #[arg(long = "link", default_values = ["unthrottled", "gigabit", "delayed"])]
    links: Vec<Link>,
    /// Measure only how the time grows with the size of a config
    #[arg(long, conflicts_with = "peer")]
    growth: bool,
    /// Measure only the time from power-on to a first pod
    #[arg(long, conflicts_with_all = ["growth", "links"])]
    power_on: bool,
    /// A binary of EKS' nodeadm, to compare that time with
    #[arg(long, value_name = "PATH", requires = "power_on")]
    nodeadm: Option<PathBuf>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let ours = arguments.agent.map_or_else(dist::native_binary, Ok)?;
    if arguments.growth {
        return growth::run(&ours.canonicalize()?, arguments.runs);
    } else if arguments.power_on {
        return power_on::run(&ours, arguments.peer.as_deref(), arguments.nodeadm.as_deref(), arguments.runs);
    }
    let peer = arguments.peer.as_deref().map(|peer| (Subject::Peer, peer));
    let agents: Vec<(Subject, &Path)> = [(Subject::Ours, ours.as_path())].into_iter().chain(peer).collect();
    let mut results = Results::default();
    host_tools::require(&[Tool { file: "xz", package: "xz-utils" }])?;
    for &(subject, binary) in &agents {
        ensure!(binary.is_file(), "{} is not a file; give the path of a binary", binary.display());
        let packed = Command::new("xz").args(["-6", "--threads=1", "--stdout"]).arg(binary).output()?;
        ensure!(packed.status.success(), "xz cannot pack {}", binary.display());
        results.add(Measure::Binary, subject, binary.metadata()?.len() as f64);
        results.add(Measure::PackedBinary, subject, packed.stdout.len() as f64);
    }

    let fixture = Fixture::new()?;
    let (full, lean) = (Assets::full(&fixture.cluster), Assets::lean(&fixture.cluster));
    let tenfold = Assets::tenfold(&fixture.cluster)?;
    for round in 1..=arguments.runs {
        eprintln!("round {round} of {}", arguments.runs);
        for (&link, assets) in arguments.links.iter().flat_map(|link| [(link, &full), (link, &lean)]) {
            let has_kubectl = assets.has_kubectl();
            let is_main = has_kubectl && Some(&link) == arguments.links.first();
            results.add(Measure::Ready { link, has_kubectl }, Subject::Floor, fixture.floor(assets, link)?);
            // The agents take turns at going first, since the first may be slowed by work that is left from before.
            for &(subject, binary) in agents.iter().cycle().skip(round as usize).take(agents.len()) {
                let worker = fixture.worker(subject, binary, assets)?;
                let joined = worker.join(link)?;
                results.add(Measure::Ready { link, has_kubectl }, subject, joined.ready);
                if is_main {
                    results.add(Measure::Memory, subject, joined.run.peak_memory);
                    results.add(Measure::Processor, subject, joined.run.processor_time);
                    results.add(Measure::Unchanged, subject, worker.run_again()?);
                }
                if has_kubectl && subject == Subject::Ours {
                    results.add_timeline(link.describe(), joined)?;
                }
            }
        }
        let joined = fixture.worker(Subject::Ours, &ours, &tenfold)?.join(Link::Unthrottled)?;
        results.add(Measure::MemoryTenfold, Subject::Ours, joined.run.peak_memory);
        let joined = fixture.join_prepared(&ours)?;
        results.add(Measure::Prepared, Subject::Ours, joined.ready);
        results.add(Measure::BeyondKubelet, Subject::Ours, joined.kubelet_start);
        results.add_timeline("a prepared node", joined)?;
    }
    print!("{results}");
    Ok(())
}
