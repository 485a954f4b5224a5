//! Finds the plan to examine a node for, and prints what the engine finds.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use nodeup_engine::{Check, Engine, Patient, Report, Verdict};
use nodeup_host::Root;
use nodeup_plan::Facts;
use nodeup_render::parts::full_image_name;
use serde_json::{Value, json};

use crate::agent_units;
use crate::cli::{Doctor, Invocation, Machine, Output};
use crate::dialect::{Document, Reach};
use crate::failure::{Failure, Status};
use crate::load::{Location, Place};
use crate::show::{self, Colour, Paint};

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn run(invocation: &Invocation, arguments: &Doctor) -> Result<Status, Failure> {
    if !nodeup_host::Accounts::can_set_owners() {
        return Err(Failure::Refused("doctor reads what only root may; run it with sudo, on the node".into()));
    }
    let engine = Engine::new(Root::machine().hashing_anew(true), &invocation.cache)?;
    let images = arguments.images.iter().map(|image| full_image_name(image)).collect::<Result<_, _>>()?;
    let mut patient = Patient { images, ..Patient::default() };
    let check = find_plan(&engine, arguments, &mut patient).await;
    patient.checks.push(check);

    let archive = arguments.bundle.as_deref().filter(|_| !invocation.is_dry_run());
    let diagnosis = engine.examine(patient, archive.is_some()).await;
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
    match invocation.output {
        Output::Json => show::json(&report)?,
        Output::Text => show::text(&text(&checks, Paint::stdout()))?,
    }
    written.map(|_| if has_failed { Status::Failed } else { Status::Done })
}

/// A config that is of no use is one failed check, and the machine is still looked at.
async fn find_plan(engine: &Engine, arguments: &Doctor, patient: &mut Patient) -> Check {
    let stored = engine.stored_generation().filter(|_| arguments.locations.is_empty());
    if stored.is_some() {
        patient.plan = stored;
        return Check::ok("config", "the generation that was last applied");
    }
    let locations =
        if arguments.locations.is_empty() { agent_units::configs(engine.root()) } else { arguments.locations.clone() };
    if locations.is_empty() {
        return Check::failed("config", "nodeup has applied no config here, and has no unit", "name one with --conf");
    }
    let names: Vec<String> = locations.iter().map(|location| nodeup_types::redact_url(location)).collect();
    match load(engine, arguments, &locations, patient).await {
        Ok(()) => Check::ok("config", names.join(" + ")),
        Err(failure) => {
            Check::failed("config", failure.message(), "mend that first; the checks that need it are skipped")
        }
    }
}

async fn load(engine: &Engine, arguments: &Doctor, locations: &[String], patient: &mut Patient) -> Result<(), Failure> {
    let report = Report::default();
    let reach = Reach { engine: Some(engine), applies: false, patience: PATIENCE, report: &report };
    // A pipe can be read only once.
    let is_on_disk = |it: &Location| matches!(&it.place, Place::Path(path) if path.is_file() || path.is_dir());
    let files = Location::parse_all(locations)?.into_iter().filter(is_on_disk);
    let inputs = files.flat_map(|location| location.read_local()).flatten();
    patient.config_texts.extend(inputs.map(|input| String::from_utf8_lossy(&input.bytes).into_owned()));

    let document = Document::read(locations, reach).await?;
    if let Document::Kops(boot) = &document {
        patient.controllers = boot.server().map(|server| server.urls.to_vec()).unwrap_or_default();
        patient.hosts = boot.controller_hosts();
    }
    let config = document.complete(&arguments.kops, reach).await?;
    let facts = config.facts(&Machine { facts: None }, engine, &engine.memory()?, reach).await?;
    // Swap has a check of its own, and must not hide the others.
    patient.plan = Some(config.plan(&Facts { swap_on: false, ..facts }, &report)?);
    Ok(())
}

fn text(checks: &[Check], paint: Paint) -> String {
    let mut text = String::new();
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
    let indent = format!("\n{:1$}", "", width + 8);
    for Check { name, verdict, message, remedy } in checks {
        let label = match verdict {
            Verdict::Ok => paint.apply(Colour::Green, "ok  "),
            Verdict::Skipped => "skip".into(),
            Verdict::Warning => paint.apply(Colour::Yellow, "warn"),
            Verdict::Failed => paint.apply(Colour::Red, "FAIL"),
        };
        let lines = remedy.iter().fold(message.clone(), |lines, remedy| format!("{lines}\nremedy: {remedy}"));
        _ = writeln!(text, "{label}  {name:width$}  {}", show::printable(&lines).replace('\n', &indent));
    }
    let number = |verdict| checks.iter().filter(|check| check.verdict == verdict).count();
    let (failures, warnings) = (number(Verdict::Failed), number(Verdict::Warning));
    text + &format!("\n{}, {}.\n", show::count(failures, "failure"), show::count(warnings, "warning"))
}

/// Only its owner can read it, and it appears whole or not at all.
fn write_archive(path: &Path, files: &[(String, String)]) -> Result<(), Failure> {
    let write = || -> std::io::Result<()> {
        // A rename would replace a device, such as /dev/stdout.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file = tempfile::NamedTempFile::new_in(directory)?;
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        for (name, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
            archive.append_data(&mut header, format!("nodeup-support/{name}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| Failure::Failed(format!("cannot write {}: {error}; name another file", path.display())))
}
