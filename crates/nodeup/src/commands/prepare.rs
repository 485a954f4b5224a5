//! Everything but joining.

use nodeup_engine::{Engine, Report};
use nodeup_host::{Root, facts};
use nodeup_plan::{Difference, Facts, Plan};
use nodeup_types::{NodePath, redact_url};

use super::apply::PATIENCE;
use super::attempt::{Attempt, check_usage};
use super::dry_run;
use crate::cli::{Invocation, Prepare};
use crate::dialect::{Config, Document, Reach};
use crate::failure::{Failure, Status};
use crate::{agent_units, machine, show};

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

pub(super) async fn run(invocation: &Invocation, arguments: &Prepare) -> Result<Status, Failure> {
    let root = machine::root(arguments.root.as_deref());
    let engine = Engine::new(root, &invocation.cache)?.watched_by(show::progress::watcher());
    if invocation.is_dry_run() {
        let report = Report::default();
        let compared = compare(&engine, arguments, &report).await;
        return dry_run::show(invocation, compared, report).map(|_| Status::Done);
    }
    // Before the status is touched, which is that of the node's last run.
    refuse_node(&engine)?;
    if let Err(failure) = check_usage(&arguments.conf, &arguments.machine, engine.root()) {
        return Attempt::not_begun(failure).finish(invocation.output);
    }
    let prepare = async |report: &Report| {
        let patience = arguments.conf.timeout.map_or(PATIENCE, |timeout| timeout.0);
        let plan = plan(arguments, Reach { engine: Some(&engine), applies: true, patience, report }).await?;
        Ok(engine.apply(&plan, report).await?)
    };
    Attempt::run(engine.root(), prepare).await.finish(invocation.output)
}

async fn compare(engine: &Engine, arguments: &Prepare, report: &Report) -> Result<dry_run::Comparison, Failure> {
    let (root, offline) = (engine.root(), Reach::offline(&arguments.conf, report));
    if root.is_machine() && !Engine::manages(root) && !facts::is_running(root, "kubelet.service") {
        let plan = plan(arguments, offline).await?;
        let difference = Difference::between(None, &plan);
        return Ok((plan, difference, "an empty machine".into()));
    }
    refuse_node(engine)?;
    let plan = plan(arguments, Reach { engine: Some(engine), ..offline }).await?;
    let difference = engine.preview(&plan, report).await?;
    Ok((plan, difference, dry_run::baseline(arguments.root.as_deref())))
}

fn refuse_node(engine: &Engine) -> Result<(), Failure> {
    if engine.memory()?.is_member() || engine.root().exists(&NodePath::fixed(KUBECONFIG)) {
        let message =
            "this machine has joined a cluster, and each copy of it would be that node; run `nodeup reset` first";
        return Err(Failure::Refused(message.into()));
    }
    Ok(())
}

async fn plan(arguments: &Prepare, reach: Reach<'_>) -> Result<Plan, Failure> {
    let (conf, report) = (&arguments.conf, reach.report);
    let Document::Native(config) = report.step("load config", Document::read(&conf.locations, reach)).await? else {
        let message = "`prepare` takes a native config; a kOps node warms itself when its group has a warm pool";
        return Err(Failure::Refused(message.into()));
    };
    let facts = match (arguments.machine.stated()?, reach.engine) {
        (Some(mut facts), Some(engine)) => {
            machine::add_installed(&mut facts, engine.root(), &engine.memory()?);
            facts
        }
        (Some(facts), None) => facts,
        (None, Some(engine)) => machine::measure(engine.root(), &engine.memory()?, Some(config.settings()))?,
        (None, None) => Facts::default(),
    };
    // What would name this machine is not waited for, and stand-ins do for it.
    let Facts { hostname, interfaces, instance, swap_on, .. } = Facts::default();
    let facts = Facts { measured: false, hostname, interfaces, instance, swap_on, ..facts };
    let config: Config = Document::Native(Box::new(config.without_credentials())).complete(&conf.kops, reach).await?;
    let mut plan = config.plan(&facts, report)?.without_joining();
    plan.origin = conf.locations.iter().map(|location| redact_url(location)).collect();
    if let Some(engine) = reach.engine {
        fit_to_machine(&mut plan, engine.root(), report);
    }
    Ok(plan)
}

fn fit_to_machine(plan: &mut Plan, root: &Root, report: &Report) {
    if agent_units::is_enabled(root) {
        report.warn("nodeup's unit is enabled, so the next boot joins the cluster");
    }
    if !root.is_machine() {
        return report.warn("--root runs nothing, so packages, hooks and the pulling of images are left to the join");
    }
    // The machine that builds an image need not have the disks of those that run it.
    for mount in plan.mounts.extract_if(.., |mount| !root.exists(mount.what())) {
        let (device, path) = (mount.what(), &mount.path);
        report.warn(format!("there is no {device}, so it is mounted at the join, and then covers what is in {path}"));
    }
}
