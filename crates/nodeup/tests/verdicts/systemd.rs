//! Checks units and their order at boot against `systemd-analyze verify`.

use std::fs;
use std::path::Path;

use nodeup_plan::Entry;
use nodeup_render::quote::shell_word;
use nodeup_testbed::Node;
use nodeup_types::{UNIT_DIRECTORY, UnitName};
use serde_json::json;

use crate::case::{self, Case, Verdict};
use crate::comparison::{Comparison, validate};
use crate::{attempt, boot, text_of};

const REFUSALS: [&str; 5] = ["bad unit file setting", "failed to load", "ordering cycle", "is masked", "not found"];

/// The link to cloud-init is the one that its generator makes when there is user data.
const PREPARE: &str = "cd /etc/systemd/system
for program in containerd ctr kubelet nodeup; do ln -s /bin/true /usr/local/bin/$program; done
ln -s /bin/true /usr/bin/nodeup
ln -sf /usr/lib/systemd/system/cloud-init.target multi-user.target.wants/
cp -a . /tmp/clean";

/// What systemd says of the case's units and of a boot with them. The running systemd is never told of them.
fn verify(node: &Node, case: &Case) -> String {
    let (plan, _) = case::render(&case.settings());
    let mut script = format!("rm -r {UNIT_DIRECTORY}; cp -a /tmp/clean {UNIT_DIRECTORY}\n");
    let mut units = String::from("multi-user.target");
    for (path, entry) in plan.layout() {
        let Some(relative) = path.beneath(UNIT_DIRECTORY) else { continue };
        let (directory, file) = (shell_word(path.parent().unwrap().as_str()), shell_word(path.as_str()));
        script += &format!("mkdir -p {directory}\n");
        if let Entry::Link(target) = entry {
            script += &format!("ln -s {} {file}\n", shell_word(target.as_str()));
            continue;
        }
        script += &format!("printf %s {} >{file}\n", shell_word(&text_of(&plan, path.as_str())));
        if relative.parse::<UnitName>().is_ok() {
            units += &format!(" {}", shell_word(relative));
        }
    }
    attempt(node, &format!("{script}systemd-analyze verify --man=no {units}")).1
}

/// A distribution's units use far more of the syntax than a table of cases can.
fn accepts_the_units_of_the_os(rootfs: &Path) {
    let units = fs::read_dir(rootfs.join("usr/lib/systemd/system")).unwrap().map(Result::unwrap);
    let files = units.filter(|unit| unit.file_type().unwrap().is_file()).map(|unit| {
        let path = format!("{UNIT_DIRECTORY}/{}", unit.file_name().display());
        json!({"path": path, "content": fs::read_to_string(unit.path()).unwrap()})
    });
    let case = Case { files: files.collect(), ..Case::default() };
    assert!(case.files.len() > 100);
    assert_eq!(validate(&case), (Verdict::Ok, String::new()));
}

#[test]
#[ignore = "needs root on Linux"]
fn systemd_agrees() {
    let (cluster, node) = boot();
    node.write("/etc/systemd/system/nodeup.service", include_str!("../../../../systemd/nodeup.service"), 0o644)
        .unwrap();
    node.sh(PREPARE).unwrap();
    let mut comparison = Comparison::default();
    for case in case::read(case::SYSTEMD) {
        let log = verify(&node, &case);
        let complaint = if log.is_empty() { Verdict::Ok } else { Verdict::Warning };
        let is_refused = REFUSALS.iter().any(|words| log.contains(words));
        comparison.add(&case, if is_refused { Verdict::Error } else { complaint }, &log);
    }
    comparison.finish();
    accepts_the_units_of_the_os(&cluster.prerequisites().rootfs);
    crate::quoting::arrives_byte_for_byte(&node);
}
