//! `nodeup prepare`: everything but joining, for a machine image or a warm pool.

use nodeup_engine::{Engine, Report};
use nodeup_host::Root;
use nodeup_plan::{Facts, Plan};
use nodeup_types::NodePath;

use super::apply::apply_plan;
use super::load::TIME_LIMIT;
use super::preview::{is_node, preview_plan};
use super::usage::check_usage;
use super::{Against, Attempt, Preview};
use crate::config::{Access, Document, Source, facts};
use crate::{Console, Failure, Memory, units};

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

pub struct Prepare<'a> {
    pub source: Source,
    /// What `--facts` names.
    pub facts: Option<&'a str>,
    pub engine: &'a Engine,
    pub console: &'a dyn Console,
}

impl Prepare<'_> {
    pub async fn run(&self) -> Attempt {
        let (engine, console) = (self.engine, self.console);
        // This comes before the status is touched, which is that of the node's last run.
        if let Err(failure) = refuse_node(engine).and_then(|()| check_usage(&self.source, self.facts, engine.root())) {
            return Attempt::not_begun(failure);
        }
        let prepare = async |report: &Report| {
            let time_limit = self.source.timeout.unwrap_or(TIME_LIMIT);
            let plan = self.plan(Access { engine: Some(engine), applies: true, time_limit, report, console }).await?;
            Ok(apply_plan(engine, &plan, false, report).await?)
        };
        Attempt::run(engine.root(), prepare).await
    }

    pub async fn preview(&self, report: &Report) -> Result<Preview, Failure> {
        let (engine, offline) = (self.engine, Access::offline(&self.source, report, self.console));
        if !is_node(engine.root()) {
            return Ok(Preview::of_empty_machine(self.plan(offline).await?));
        }
        refuse_node(engine)?;
        let plan = self.plan(Access { engine: Some(engine), ..offline }).await?;
        let difference = preview_plan(engine, &plan, &engine.load(report)?, false, report).await?;
        Ok(Preview { plan, difference, against: Against::Node })
    }

    async fn plan(&self, access: Access<'_>) -> Result<Plan, Failure> {
        let (source, report) = (&self.source, access.report);
        let Document::Native(config) = report.step("load config", Document::read(source, access)).await? else {
            let message = "`prepare` takes a native config, such as an EKS node's native layer; \
                           a kOps node warms itself when its group has a warm pool";
            return Err(Failure::Refused(message.into()));
        };
        let facts = match (facts::stated(self.facts)?, access.engine) {
            (Some(mut facts), Some(engine)) => {
                facts::add_installed(&mut facts, engine.root(), &Memory::of(engine)?);
                facts
            }
            (Some(facts), None) => facts,
            (None, Some(engine)) => facts::measure(engine.root(), &Memory::of(engine)?, Some(config.settings()))?,
            (None, None) => Facts::default(),
        };
        // What would name this machine is not waited for, and stand-ins do for it.
        let Facts { hostname, interfaces, instance, swap_on, .. } = Facts::default();
        let facts = Facts { measured: false, hostname, interfaces, instance, swap_on, ..facts };
        let config = Document::Native(Box::new(config.without_credentials())).complete(&source.kops, access).await?;
        let mut plan = config.plan_with_bundle(source, &facts, access)?.without_joining();
        plan.origin = source.origin();
        if let Some(engine) = access.engine {
            fit_to_machine(&mut plan, engine.root(), report);
        }
        Ok(plan)
    }
}

fn refuse_node(engine: &Engine) -> Result<(), Failure> {
    if Memory::of(engine)?.has_joined() || engine.root().exists(&NodePath::fixed(KUBECONFIG)) {
        let message =
            "this machine has joined a cluster, and each copy of it would be that node; run `nodeup reset` first";
        return Err(Failure::Refused(message.into()));
    }
    Ok(())
}

fn fit_to_machine(plan: &mut Plan, root: &Root, report: &Report) {
    if units::is_enabled(root) {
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
