//! Whole runs beneath a directory.

use std::path::Path;

use nodeup_engine::{CACHE_DIRECTORY, Engine, Error, Intent, Outcome, Purpose, Report, Run};
use nodeup_host::Root;
use nodeup_plan::{Difference, Plan};
use nodeup_types::NodePath;

fn engine(directory: &Path) -> Engine {
    Engine::new(Root::beneath(directory), &NodePath::fixed(CACHE_DIRECTORY)).unwrap()
}

pub(crate) async fn preview(directory: &Path, plan: &Plan) -> Difference {
    let (engine, report) = (engine(directory), Report::default());
    let run = Run::new(&engine, plan, engine.state().unwrap(), Intent::to(Purpose::Apply), &report).await.unwrap();
    run.preview().await.unwrap().difference()
}

pub(crate) async fn apply(directory: &Path, plan: &Plan) -> Result<Outcome, Error> {
    let (engine, report) = (engine(directory), Report::default());
    engine.lock().await?;
    Run::new(&engine, plan, engine.state()?, Intent::to(Purpose::Apply), &report).await?.complete().await?;
    Ok(report.into_outcome())
}
