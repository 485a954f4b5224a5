use std::fmt::Write;

use nodeup_agent::{Failure, Status, engine};
use nodeup_doctor::{Check, Verdict, examine, write_archive};
use nodeup_host::Root;
use serde_json::{Value, json};

use crate::cli::{Doctor, Invocation};
use crate::show::{self, Paint, paint};

pub(super) async fn run(invocation: &Invocation, arguments: &Doctor) -> Result<Status, Failure> {
    if !nodeup_host::Accounts::can_set_owners() {
        return Err(Failure::Refused("doctor reads what only root may; run it with sudo, on the node".into()));
    }
    let engine = engine(Root::machine().ignoring_cached_hashes(true), &invocation.cache)?;
    let archive = if invocation.is_dry_run() { None } else { arguments.bundle.as_deref() };
    let source = arguments.kops.source(&arguments.locations);
    let diagnosis = examine(&engine, source, &arguments.images, archive.is_some(), &invocation.output).await?;
    let (checks, mut files) = (diagnosis.checks, diagnosis.bundle);
    let has_failed = checks.iter().any(|check| check.verdict == Verdict::Failed);
    let mut report = json!({"result": if has_failed { "failed" } else { "ok" }, "checks": checks});
    files.push(("checks.txt".into(), format!("{}{}", show::KOPS_GREETING, text(&checks, Paint::PLAIN))));
    files.push(("checks.json".into(), format!("{report:#}\n")));
    let written = archive.map(|path| write_archive(path, &files).map(|()| path.display().to_string())).transpose();
    if let Ok(Some(path)) = &written {
        report["bundle"] = Value::from(path.as_str());
        tracing::info!("wrote {path}; it holds host names, addresses and logs, so read it before you share it");
    }
    invocation.output.print(&text(&checks, Paint::stdout()), &report)?;
    written.map(|_| if has_failed { Status::Failed } else { Status::Done })
}

fn text(checks: &[Check], paint: Paint) -> String {
    let mut text = String::new();
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
    let indent = format!("\n{:1$}", "", width + 8);
    for Check { name, verdict, message, remedy } in checks {
        let label = match verdict {
            Verdict::Ok => paint.apply(paint::GREEN, "ok  "),
            Verdict::Skipped => "skip".into(),
            Verdict::Warning => paint.apply(paint::YELLOW, "warn"),
            Verdict::Failed => paint.apply(paint::RED, "FAIL"),
        };
        let lines = remedy.iter().fold(message.clone(), |lines, remedy| format!("{lines}\nremedy: {remedy}"));
        _ = writeln!(text, "{label}  {name:width$}  {}", show::printable(&lines).replace('\n', &indent));
    }
    let number = |verdict| checks.iter().filter(|check| check.verdict == verdict).count();
    let (failures, warnings) = (number(Verdict::Failed), number(Verdict::Warning));
    text + &format!("\n{}, {}.\n", show::count(failures, "failure"), show::count(warnings, "warning"))
}
