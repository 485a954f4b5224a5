//! `nodeup install --nodeadm`: takes nodeadm's place on a machine image. It starts nothing.

use std::path::Path;

use nodeup_engine::Outcome;
use nodeup_host::{Found, Root, facts};
use nodeup_render::quote::exec_argument;
use nodeup_types::{Mode, NodePath, UNIT_DIRECTORY};

use super::native::agent;
use super::place::{Item, place};
use crate::Failure;
use crate::units::{NODEADM_DROP_INS, NODEADM_UNITS};

const UNITS: [&str; 2] = [
    include_str!("../../../../systemd/nodeadm-config.service"),
    include_str!("../../../../systemd/nodeadm-run.service"),
];
/// Where the EKS image has it, and so where scripts call it.
const USUAL_PATH: &str = "/usr/bin/nodeadm";

/// What it did, or would do, is in `done` even if it fails. `directory` is what `--root` names.
pub async fn install_as_nodeadm(directory: Option<&Path>, is_dry_run: bool, done: &mut Outcome) -> Result<(), Failure> {
    let root = crate::root(directory);
    let (facts, mut items) = (facts::gather(&root, &|_| false)?, Vec::new());
    let agent = agent(&root, &facts, &mut items)?;
    let usual = NodePath::fixed(USUAL_PATH);
    let bin = nodeup_render::bin_directory(&facts);
    let link = if bin.beneath("/usr").is_some() { usual } else { bin.join("nodeadm") };
    if link != agent {
        keep_original(&root, &link, &mut items)?;
        items.push((link.clone(), Item::Link(agent)));
    }
    let note =
        b"nodeadm merges the *.yaml, *.yml and *.json files here over the user data, in the order of their names.\n";
    items.push((
        NodePath::fixed(NODEADM_DROP_INS).join("README"),
        Item::File { bytes: note.into(), mode: Mode::PUBLIC },
    ));

    let (directory, program) = (NodePath::fixed(UNIT_DIRECTORY), exec_argument(link.as_str()));
    for (name, text) in NODEADM_UNITS.into_iter().zip(UNITS) {
        let path = directory.join(name);
        // Only nodeup's own units read this file.
        if root.text(&path).is_some_and(|text| !text.contains("/etc/nodeup/env")) {
            keep_original(&root, &path, &mut items)?;
        }
        items.push((path.clone(), Item::File { bytes: text.replace(USUAL_PATH, &program).into(), mode: Mode::PUBLIC }));
        items.push((directory.join("multi-user.target.wants").join(name), Item::Link(path)));
    }
    place(&root, &items, None, is_dry_run, done).await
}

/// The copy is the way back to nodeadm.
fn keep_original(root: &Root, path: &NodePath, items: &mut Vec<(NodePath, Item)>) -> Result<(), Failure> {
    if let Some(Found::File { mode, .. }) = root.inspect(path)? {
        let bytes = root.read(path)?.unwrap_or_default();
        items.push((format!("{path}.orig").parse()?, Item::File { bytes, mode }));
    }
    Ok(())
}
