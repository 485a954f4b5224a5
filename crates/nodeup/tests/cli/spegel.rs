//! `certs.d` on a node that also runs Spegel, whose steps are imitated here.

use std::fs;

use crate::root::{apply, set_up};

const HOSTS: &str = "node/etc/containerd/certs.d";
const SPEGELS: &str = "[host.'http://10.0.0.1:30020']\ncapabilities = ['pull', 'resolve']\n";

#[test]
fn spegels_files_stay_and_ours_are_kept_where_spegel_reads_them() {
    let (_releases, workspace) = set_up();
    let at = |name: &str| format!("{HOSTS}/{name}");
    let rename = |from: &str, to: &str| fs::rename(workspace.path(from), workspace.path(to)).unwrap();
    let mirrors =
        |all: &str| format!("containerd: {{registryMirrors: {{'*': ['https://{all}'], own.test: [m.test]}}}}");
    let (live, saved) = (at("_default/hosts.toml"), at("_backup/_default/hosts.toml"));
    apply(&workspace, &mirrors("first.test"));

    rename(HOSTS, "aside");
    workspace.write(&live, SPEGELS);
    rename("aside", &at("_backup"));
    let ran = apply(&workspace, &mirrors("first.test")).says(&["is Spegel's and stays", "prependExisting"]);
    assert_eq!(ran.changes(), ["create /etc/containerd/certs.d/own.test/hosts.toml"]);

    let prepended = format!("{SPEGELS}\n[host.'https://first.test']\n");
    workspace.write(&live, &prepended);
    apply(&workspace, &mirrors("first.test")).hides("Spegel");
    apply(&workspace, &mirrors("second.test")).says(&["restart its pod"]);
    assert!(workspace.read(&saved).contains("second.test"));

    apply(&workspace, "");
    for gone in [&saved, &at("own.test/hosts.toml"), &at("_backup/own.test/hosts.toml")] {
        assert!(!workspace.has(gone), "{gone}");
    }
    // A mirror that was added after Spegel started is removed again too, although nodeup never wrote the file that
    // containerd reads.
    apply(&workspace, &mirrors("third.test"));
    apply(&workspace, "");
    assert!(!workspace.has(&saved));
    apply(&workspace, &mirrors("third.test"));
    assert_eq!(workspace.read(&live), prepended);

    rename(&at("_backup"), "aside");
    fs::remove_dir_all(workspace.path(HOSTS)).unwrap();
    rename("aside", HOSTS);
    assert_eq!(apply(&workspace, &mirrors("third.test")).changes(), [""; 0]);
    assert!(!workspace.has(&at("_backup")));
}
