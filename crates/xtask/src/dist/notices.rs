//! The licence texts that have to go with a static binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::program::Run;
use serde_json::Value;

use super::{Architecture, toolchain};

/// Our licence, and then each distinct licence text once, with the packages that it covers.
pub(super) fn gather(architecture: Architecture) -> Result<String> {
    let target = toolchain::target(architecture);
    let mut tree = cargo();
    tree.args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--target", &target]);
    let tree = tree.text()?;
    let linked: BTreeSet<&str> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = cargo().args(["metadata", "--locked", "--format-version=1", "--filter-platform", &target]).text()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let musl = fs::read_to_string(toolchain::musl(architecture).join("usr/share/doc/musl-dev/copyright"))?;
    let mut covered = BTreeMap::from([(musl, vec!["musl".to_owned()])]);
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let [name, version, licence, manifest] =
            ["name", "version", "license", "manifest_path"].map(|key| package[key].as_str().unwrap_or_default());
        let name = format!("{name} v{version}");
        if linked.contains(name.as_str()) {
            let texts = licence_files(&Path::new(manifest).with_file_name(""))?;
            for text in if texts.is_empty() { vec![format!("Licensed as {licence}.\n")] } else { texts } {
                covered.entry(text).or_default().push(name.clone());
            }
        }
    }
    let ours = fs::read_to_string(workspace().join("LICENSE"))?;
    let section = |(text, names): (String, Vec<String>)| format!("\n==== {} ====\n\n{text}", names.join(", "));
    let others: String = covered.into_iter().map(section).collect();
    Ok(format!("==== nodeup, and Rust's standard library ====\n{ours}{others}"))
}

fn licence_files(directory: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).into_owned());
        }
    }
    Ok(texts)
}
