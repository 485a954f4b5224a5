//! Compares nodeup's renders with the cases of EKS' nodeadm. The cases, and their rules, are not in this repository.

mod assertion;
mod difference;
mod meaning;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nodeup_testbed::cargo::workspace;
use serde_json::Value;

use self::assertion::{Render, elements};
use self::difference::Difference;

const INTENDED: &str = "testdata/eks-differences.txt";
const REFUSED: i32 = 2;

/// Fails on a difference that is not listed as intended, and on a listed one that no case has.
pub(crate) fn compare(nodeup: &Path, cases: &Path) -> Result<()> {
    let listed = read(&workspace().join(INTENDED))?;
    let lines = listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let places = lines.map(|line| Ok(line.split_once(' ').with_context(|| format!("{line} has no reason"))?.0));
    let intended: BTreeSet<&str> = places.collect::<Result<_>>()?;
    let mut unmet = intended.clone();

    let entries = fs::read_dir(cases).with_context(|| format!("cannot list {}", cases.display()))?;
    let folders: BTreeSet<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(|it| it.is_dir()).collect();
    let mut failed = 0;
    for folder in &folders {
        let mut problems = Vec::new();
        match differences(nodeup, folder) {
            Ok(found) => {
                for Difference { place, what } in found {
                    unmet.remove(place.as_str());
                    if !intended.contains(place.as_str()) {
                        problems.push(format!("{place}: {what}"));
                    }
                }
            }
            Err(error) => problems.push(format!("{error:#}")),
        }
        if !problems.is_empty() {
            failed += 1;
            eprintln!("FAIL {}\n    {}", folder.display(), problems.join("\n    "));
        }
    }
    eprintln!("{} passed, {failed} failed", folders.len() - failed);
    ensure!(!folders.is_empty(), "{} has no cases", cases.display());
    ensure!(failed == 0, "renders differ from nodeadm's; list in {INTENDED} what is meant to");
    ensure!(unmet.is_empty(), "no case differs at {unmet:?}; remove that from {INTENDED}");
    Ok(())
}

fn differences(nodeup: &Path, folder: &Path) -> Result<Vec<Difference>> {
    let case: Value = serde_json::from_str(&read(&folder.join("case.json"))?)?;
    let file = |name: &Value| name.as_str().map(|name| folder.join(name)).context("case.json names no file");
    let mut command = Command::new(nodeup);
    command.args(["render", "--output", "json", "--conf"]).arg(file(&case["input"])?);
    let output = command.arg("--facts").arg(folder.join("facts.json")).output().context("cannot start nodeup")?;
    match (case["expect"].as_str(), output.status.code()) {
        (Some("refusal"), Some(REFUSED)) => return Ok(Vec::new()),
        (Some("success"), Some(0)) => {}
        _ => bail!("expected a {}, got {}: {}", case["expect"], output.status, String::from_utf8_lossy(&output.stderr)),
    }

    let (render, mut found) = (Render(serde_json::from_slice(&output.stdout)?), Vec::new());
    for (path, expected) in case["files"].as_object().context("case.json has no files")? {
        let (expected, rendered) = (meaning::of_file(path, &read(&file(expected)?)?)?, render.meaning(path)?);
        found.extend(match case.get("migrated") {
            Some(required) => difference::from_migrated(path, &expected, &rendered, required),
            None => difference::between(path, &[], Some(&expected), Some(&rendered)),
        });
    }
    for assertion in elements(&case["asserts"]).chain(elements(&case["added"])) {
        found.extend(render.check(assertion)?);
    }
    Ok(found)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
