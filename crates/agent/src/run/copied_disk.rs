//! An EKS node has no credential on its disk, so people make images of running ones. A copy is another node.

use std::time::Duration;

use nodeup_cloud::Provider;
use nodeup_engine::{Engine, Report, State};
use nodeup_plan::{Bootstrap, Cloud, InstanceNeeds};

use crate::config::facts;
use crate::{Failure, Memory};

/// Without an answer the kubelet gets no token either, and the next run asks again.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Drops the generations that the state has of another instance. `stated` is what `--facts` names.
pub(super) async fn forget_other_instance(
    engine: &Engine,
    stated: Option<&str>,
    report: &Report,
) -> Result<(), Failure> {
    let (root, memory) = (engine.root(), Memory::of(engine)?);
    let bootstrap = memory.state.plan.as_ref().and_then(|plan| Some(&plan.join.as_ref()?.bootstrap));
    let Some(Bootstrap::Iam { instance: known, .. }) = bootstrap else { return Ok(()) };
    let instance = match facts::stated(stated)? {
        None if memory.has_rebooted && root.is_machine() => {
            Provider::new(Cloud::Aws, TIME_LIMIT).instance(InstanceNeeds::default()).await.ok()
        }
        facts => facts.map(|facts| facts.instance),
    };
    if instance.is_some_and(|it| !it.instance_id.is_empty() && it.instance_id != *known) {
        tracing::info!("this disk comes from the instance {known}, whose generations are dropped");
        engine.lock().await?;
        let mut state = State::load(root, report)?;
        state.forget_other_machine();
        state.save(root)?;
    }
    Ok(())
}
