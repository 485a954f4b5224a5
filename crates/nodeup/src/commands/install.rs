//! `nodeup install`, and kOps' `--install-systemd-unit`.

use nodeup_agent::config::{Access, Source};
use nodeup_agent::install::{install, install_as_nodeadm, install_kops_unit};
use nodeup_agent::{Console, Failure, Status, root};
use nodeup_engine::{Outcome, Report};
use nodeup_render::AGENT_UNIT;

use crate::cli::{Apply, Install, Invocation};
use crate::show::{self};

/// These are about the installation itself, and do not go into the unit.
const OWN_FLAGS: [&str; 7] = ["install-systemd-unit", "root", "dry-run", "dryrun", "target", "output", "o"];

pub(super) async fn run(invocation: &Invocation, arguments: &Install) -> Result<Status, Failure> {
    let (report, output, mut done) = (Report::default(), invocation.output, Outcome::default());
    let (directory, access) = (arguments.root.as_deref(), Access::offline(&Source::default(), &report, &output));
    if arguments.nodeadm {
        let result = install_as_nodeadm(directory, invocation.is_dry_run(), &mut done).await;
        return finish(invocation, done, result, "Installed as nodeadm. Its two units run at the next boot.\n");
    }
    let (keys, bundle) = (arguments.signed.keys.clone(), arguments.bundled.bundle.clone());
    let overrides = arguments.set.overrides();
    let source = Source { locations: arguments.locations.clone(), overrides, keys, bundle, ..Source::default() };
    let result = install(&source, directory, invocation.is_dry_run(), access, &mut done).await;
    let success = match directory {
        Some(_) => format!("Installed {AGENT_UNIT}.\n"),
        None => format!("Installed and queued {AGENT_UNIT}. Follow it with `journalctl -fu nodeup`.\n"),
    };
    finish(invocation, Outcome { warnings: report.into_outcome().warnings, ..done }, result, &success)
}

pub(super) async fn run_for_kops(invocation: &Invocation, arguments: &Apply) -> Result<Status, Failure> {
    invocation.output.kops_config()?;
    let (root, flags, mut done) =
        (root(arguments.root.as_deref()), invocation.words_without(&OWN_FLAGS), Outcome::default());
    let (facts, location) = (arguments.machine.facts.as_deref(), arguments.conf.locations.last());
    let result = install_kops_unit(root, facts, flags, location, invocation.is_dry_run(), &mut done).await;
    finish(invocation, done, result, "service installed")
}

fn finish(
    invocation: &Invocation,
    done: Outcome,
    result: Result<(), Failure>,
    success: &str,
) -> Result<Status, Failure> {
    let preview = invocation.is_dry_run().then(|| show::diffs(&done.changes) + &show::summary_of_plan(&done));
    invocation.output.report(preview.as_deref().unwrap_or(success), &done, result.as_ref().err())?;
    result.map(|()| Status::Done)
}
