use nodeup_agent::bundle::Request;
use nodeup_agent::config::Access;
use nodeup_agent::{Failure, Status};
use nodeup_engine::Report;
use serde_json::json;

use crate::cli::{Bundle, Output};
use crate::show::{self, count};

pub(super) async fn run(arguments: &Bundle, output: Output, is_dry_run: bool) -> Result<Status, Failure> {
    let request = Request {
        source: arguments.conf.source(),
        facts: arguments.machine.facts.as_deref(),
        architecture: arguments.architecture,
        images: &arguments.images,
        left_out: &arguments.left_out,
        agent: arguments.agent.as_deref(),
        out: (!is_dry_run).then_some(&arguments.out),
    };
    let report = Report::default();
    let (made, outcome) =
        (request.run(Access::offline(&request.source, &report, &output)).await, report.into_outcome());
    let contents = match made {
        Ok(contents) => contents,
        Err(failure) => return output.report("", &outcome, Some(&failure)).and(Err(failure)),
    };
    let mut text: String = contents.downloads.iter().chain(&contents.images).map(|name| format!("{name}\n")).collect();
    text += &format!(
        "{} {}, for {}: nodeup, {} and {}.\n",
        if is_dry_run { "Would write" } else { "Wrote" },
        arguments.out.display(),
        contents.architecture,
        count(contents.downloads.len(), "download"),
        count(contents.images.len(), "image")
    );
    let mut json = show::report(&outcome, None);
    (json["result"], json["bundle"]) = ("changed".into(), json!(contents));
    output.print(&text, &json).map(|()| Status::Done)
}
