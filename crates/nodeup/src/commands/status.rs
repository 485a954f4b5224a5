use nodeup_agent::status::{read, wait};
use nodeup_agent::{Failure, Status, engine, root};
use nodeup_host::Root;
use nodeup_types::{Mode, NodePath};

use crate::cli::{self, Invocation, Output};
use crate::show;

pub(super) async fn run(invocation: &Invocation, arguments: &cli::Status) -> Result<Status, Failure> {
    let root = root(arguments.root.as_deref());
    let has_timed_out = arguments.wait && !wait(&root, arguments.timeout.map(|timeout| timeout.0)).await?;
    let status = read(&engine(root, &invocation.cache)?).await?;
    match (&arguments.textfile, invocation.output) {
        (Some(_), _) if invocation.is_dry_run() => show::text(&show::status::metrics(&status))?,
        (Some(file), _) => {
            let path = std::path::absolute(file).unwrap_or(file.clone()).to_string_lossy().parse::<NodePath>()?;
            Root::machine().write(&path, show::status::metrics(&status).as_bytes(), Mode::PUBLIC)?;
            return Ok(Status::Done);
        }
        (None, Output::Text | Output::Markdown) => show::text(&show::status::text(&status))?,
        (None, Output::Json) => show::json(&status)?,
        (None, Output::Prometheus) => show::text(&show::status::metrics(&status))?,
    }
    Ok(if status["state"] == "failed" || has_timed_out { Status::Failed } else { Status::Done })
}
