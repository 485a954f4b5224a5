use std::time::Duration;

use nodeup_agent::config::{add_machine_facts, ask_cloud, facts};
use nodeup_agent::{Failure, Memory, Status, engine, root};
use nodeup_engine::CACHE_DIRECTORY;
use nodeup_types::NodePath;
use serde_json::json;

use crate::cli::{Facts, Output};

const TIME_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn run(arguments: &Facts, output: Output) -> Result<Status, Failure> {
    if arguments.list {
        let names: Vec<String> = facts::built_in().into_iter().map(|(name, _)| name).collect();
        return output.print(&(names.join("\n") + "\n"), &json!(names)).map(|()| Status::Done);
    }
    let measure = || {
        if arguments.root.is_none() && !cfg!(target_os = "linux") {
            return Err(Failure::Refused(
                "only a Linux machine has a node's facts; run this on a node, or use --facts NAME".into(),
            ));
        }
        let engine = engine(root(arguments.root.as_deref()), &NodePath::fixed(CACHE_DIRECTORY))?;
        let (root, memory) = (engine.root(), Memory::of(&engine)?);
        let mut facts = facts::measure(root, &memory, None)?;
        add_machine_facts(&mut facts, root, &memory);
        Ok(facts)
    };
    let mut facts = facts::stated(arguments.machine.facts.as_deref())?.map_or_else(measure, Ok)?;
    if let Some(cloud) = arguments.cloud {
        facts.instance = nodeup_plan::Instance { gpu: facts.instance.gpu, ..ask_cloud(cloud, TIME_LIMIT).await? };
    }
    let yaml = serde_saphyr::to_string(&facts).map_err(|error| Failure::Failed(error.to_string()))?;
    output.print(&yaml, &json!(facts)).map(|()| Status::Done)
}
