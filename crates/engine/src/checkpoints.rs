//! The kubelet exits if its CPU or memory manager finds a checkpoint of another policy, so that goes first.

use nodeup_plan::Effect;
use nodeup_types::NodePath;
use serde_json::Value;

use crate::Error;
use crate::context::Context;

fn outdated<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a NodePath> {
    let checkpoints = context.plan.checkpoints.iter().filter(|(path, policy)| {
        let saved = context.root.text(path).and_then(|text| serde_json::from_str::<Value>(&text).ok());
        saved.is_some_and(|saved| saved["policyName"].as_str().is_some_and(|name| name != *policy))
    });
    checkpoints.map(|(path, _)| path)
}

pub(crate) fn pending(context: &Context<'_>) -> Vec<Effect> {
    outdated(context).map(|path| Effect::RemoveCheckpoint { path: path.clone() }).collect()
}

pub(crate) fn remove_outdated(context: &Context<'_>) -> Result<(), Error> {
    for path in outdated(context) {
        context.root.remove(path)?;
        context.report.did(Effect::RemoveCheckpoint { path: path.clone() });
    }
    Ok(())
}
