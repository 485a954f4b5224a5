//! Looks for what stops a node from joining. It changes nothing, takes no lock, and tries each thing once.

mod bundle;
mod cluster;
mod machine;
mod mirrors;

use std::time::Duration;

use nodeup_plan::Plan;
use nodeup_types::GoDuration;
use serde::Serialize;

use crate::contents;
use crate::context::Context;
use crate::membership::Reach;
use crate::planned::Files;
use crate::scrub::Scrubber;
use crate::state::State;
use crate::{Engine, Report};

/// For one lookup, request or command.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// An earlier failure, or the lack of a config, leaves it open.
    Skipped,
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(rename = "result")]
    pub verdict: Verdict,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Check {
    pub fn ok(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Ok, message: message.into(), remedy: None }
    }

    pub fn failed(name: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Failed, message: message.into(), remedy: Some(remedy.into()) }
    }

    fn warning(name: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Warning, ..Self::failed(name, message, remedy) }
    }

    fn skipped(name: &'static str, message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Skipped, ..Self::ok(name, message) }
    }

    /// For an error that ends in its remedy, after a semicolon.
    fn from_error(name: &'static str, error: &dyn std::error::Error, otherwise: &str) -> Self {
        let text = error.to_string();
        let (message, remedy) = text.rsplit_once("; ").unwrap_or((&text, otherwise));
        Self::failed(name, message, remedy)
    }
}

/// What to look at.
#[derive(Default)]
pub struct Patient {
    /// None if there is no config, or it is of no use.
    pub plan: Option<Plan>,
    /// Images to ask their mirrors for, by their full names.
    pub images: Vec<String>,
    /// The URLs of kops-controller that the user data has, and the names among them that are not looked up.
    pub controllers: Vec<String>,
    pub hosts: nodeup_cluster::Hosts,
    /// What the caller has found already.
    pub checks: Vec<Check>,
    /// Configs as they were written, in which to look for secrets.
    pub config_texts: Vec<String>,
}

pub struct Diagnosis {
    pub checks: Vec<Check>,
    /// The files of the support archive, by name.
    pub bundle: Vec<(String, String)>,
}

impl Engine {
    /// The plan that was last applied, or was being.
    pub fn stored_generation(&self) -> Option<Plan> {
        State::load(&self.root, &Report::quiet()).ok()?.generation
    }

    pub async fn examine(&self, patient: Patient, with_bundle: bool) -> Diagnosis {
        let (report, timeout) = (Report::quiet(), GoDuration(PATIENCE));
        let state = State::load(&self.root, &report).unwrap_or_default();
        let plan = Plan { timeout, ..patient.plan.clone().unwrap_or(Plan::new(timeout)) };
        let mut context = Context::new(self, &plan, &report);

        let mut checks = patient.checks.clone();
        if let Err(error) = contents::gather(&mut context, &state, Reach::Everything).await {
            checks.push(Check::from_error("sources", &error, "mend that source"));
        }
        let files = Files { context: &context, state: &state };
        let (of_cluster, of_mirrors) =
            tokio::join!(cluster::check(files, &patient), mirrors::check(files, &patient.images));
        checks.extend(of_cluster);
        checks.extend(machine::check(files).await);
        checks.extend(of_mirrors);

        let scrubber = Scrubber::new(files, &patient.config_texts);
        for check in &mut checks {
            check.message = scrubber.hide_known(&check.message);
        }
        let bundle = if with_bundle { bundle::gather(files).await } else { Vec::new() };
        Diagnosis { checks, bundle: bundle.into_iter().map(|(name, text)| (name, scrubber.scrub(&text))).collect() }
    }
}
