use nodeup_agent::{Failure, Status, engine, root};
use nodeup_import::Imported;
use serde_json::json;

use crate::cli::{Import, Invocation};
use crate::show;

pub(super) async fn run(invocation: &Invocation, arguments: &Import) -> Result<Status, Failure> {
    let engine = engine(root(arguments.root.as_deref()), &invocation.cache)?;
    let Imported { config, notes, lost } = nodeup_import::import(&engine).await?;
    invocation.output.print(&config, &json!({"config": config, "warnings": notes, "lost": lost}))?;
    notes.iter().for_each(|note| tracing::warn!("{}", show::printable(note)));
    Ok(Status::Done)
}
