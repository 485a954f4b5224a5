//! The samples, printed as a Markdown table and a timeline for each link.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde_json::Value;

use super::link::Link;
use super::stopwatch::Joined;

const TIMELINE_WIDTH: f64 = 50.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Ours,
    Peer,
    Floor,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Measure {
    Ready { has_kubectl: bool, link: Link },
    Prepared,
    BeyondKubelet,
    Unchanged,
    Processor,
    Memory,
    MemoryTenfold,
    Binary,
    PackedBinary,
}

impl Measure {
    /// Its title, the size of its unit, and how many decimals are shown.
    fn format(self) -> (String, f64, usize) {
        let (title, unit, decimals) = match self {
            Self::Ready { has_kubectl, link } => {
                let config = if has_kubectl { "" } else { ", no kubectl" };
                return (format!("Start to Ready, {}{config} (s)", link.describe()), 1.0, 2);
            }
            Self::Prepared => ("A prepared node, start to Ready (s)", 1.0, 2),
            Self::BeyondKubelet => ("The same, less the kubelet's own time (s)", 1.0, 2),
            Self::Unchanged => ("Nothing changed (ms)", 1e-3, 0),
            Self::Processor => ("Processor time of the first run (s)", 1.0, 2),
            Self::Memory => ("Peak memory (MiB)", 1_048_576.0, 1),
            Self::MemoryTenfold => ("Peak memory, assets ten times the size (MiB)", 1_048_576.0, 1),
            Self::Binary => ("Binary (MB)", 1e6, 1),
            Self::PackedBinary => ("Binary as xz (MB)", 1e6, 1),
        };
        (title.into(), unit, decimals)
    }
}

/// A name, a start and an end.
type Span = (String, f64, f64);

#[derive(Default)]
pub(super) struct Results {
    samples: BTreeMap<Measure, BTreeMap<Subject, Vec<f64>>>,
    /// Each with its time to Ready.
    timelines: BTreeMap<&'static str, Vec<(f64, Vec<Span>)>>,
}

impl Results {
    pub(super) fn add(&mut self, measure: Measure, subject: Subject, sample: f64) {
        let samples = self.samples.entry(measure).or_default().entry(subject).or_default();
        samples.push(sample);
        samples.sort_by(f64::total_cmp);
    }

    pub(super) fn add_timeline(&mut self, title: &'static str, joined: Joined) -> Result<()> {
        let report: Value = serde_json::from_str(&joined.run.printed)?;
        let span = |step: &Value| {
            let start = step["start"].as_f64()?;
            Some((step["name"].as_str()?.to_owned(), start, start + step["seconds"].as_f64()?))
        };
        let spans = report["steps"].as_array().and_then(|steps| steps.iter().map(span).collect());
        let mut spans: Vec<Span> = spans.context("the agent's report has no steps with times")?;
        spans.push(("the kubelet, until Ready".into(), joined.kubelet_start, joined.ready));
        spans.sort_by(|one, other| one.1.total_cmp(&other.1));
        let timelines = self.timelines.entry(title).or_default();
        timelines.push((joined.ready, spans));
        timelines.sort_by(|one, other| one.0.total_cmp(&other.0));
        Ok(())
    }
}

pub(super) fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The median and the range, in this unit.
pub(super) fn summary(sorted: &[f64], unit: f64, decimals: usize) -> String {
    let show = |sample: f64| format!("{:.decimals$}", sample / unit);
    match sorted {
        [least, .., most] => format!("{} ({}–{})", show(median(sorted)), show(*least), show(*most)),
        _ => show(median(sorted)),
    }
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "| Median (range) | nodeup | kOps | kOps ÷ nodeup | Floor |\n| --- | --- | --- | --- | --- |")?;
        for (measure, samples) in &self.samples {
            let (title, unit, decimals) = measure.format();
            let cell = |subject| samples.get(&subject).map(|it| summary(it, unit, decimals)).unwrap_or_default();
            let both = samples.get(&Subject::Peer).zip(samples.get(&Subject::Ours));
            let ratio = both.map(|(peer, ours)| format!("{:.1}", median(peer) / median(ours))).unwrap_or_default();
            let [ours, peer, floor] = [Subject::Ours, Subject::Peer, Subject::Floor].map(cell);
            writeln!(out, "| {title} | {ours} | {peer} | {ratio} | {floor} |")?;
        }
        for (title, runs) in &self.timelines {
            let (_, spans) = &runs[runs.len() / 2];
            let last = spans.iter().map(|span| span.2).fold(0.0, f64::max);
            writeln!(out, "\nThe median run, {title} (s):")?;
            for (name, start, end) in spans {
                let [from, to] = [start, end].map(|time| (time / last * TIMELINE_WIDTH).round() as usize);
                let bar = "█".repeat(to.saturating_sub(from).max(1));
                writeln!(out, "{name:26}{start:5.2} {end:5.2} {:from$}{bar}", "")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_medians_ranges_and_their_ratio() {
        let mut results = Results::default();
        for (ours, peer) in [(0.03, 1.0), (0.01, 3.0), (0.09, 1.2), (0.05, 0.9)] {
            results.add(Measure::Unchanged, Subject::Ours, ours);
            results.add(Measure::Unchanged, Subject::Peer, peer);
        }
        let row = "| Nothing changed (ms) | 40 (10–90) | 1100 (900–3000) | 27.5 |  |\n";
        assert!(results.to_string().ends_with(row), "{results}");
    }
}
