use super::*;

const HASH: &str = "ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100";

/// Two layers, and the one that means the same.
const RULES: [[&str; 3]; 20] = [
    ["node: {labels: {a: x, b: x}}", "node: {labels: {b: z, c: z}}", "node: {labels: {a: x, b: z, c: z}}"],
    ["node: {labels: {a: x, b: x}}", "node: {labels: {a: null}}", "node: {labels: {b: x}}"],
    ["node: {labels: {a: x}}", "node:", "node: {labels: {a: x}}"],
    ["node: {labels: {a: x}}", "node: {labels: {}}", "node: {labels: {a: x}}"],
    ["node: {labels: {a: x}}", "node: null\n---\nnode: {labels: {b: x}}", "node: {labels: {b: x}}"],
    ["kernelModules: [a, b]", "kernelModules: [c]", "kernelModules: [c]"],
    ["kernelModules: [a]", "kernelModules: []", "{}"],
    [
        "kubelet: {config: {evictionHard: {memory.available: 1Gi}}}",
        "kubelet: {config: {evictionHard: {nodefs.available: 5%}}}",
        "kubelet: {config: {evictionHard: {memory.available: 1Gi, nodefs.available: 5%}}}",
    ],
    [
        "containerd: {config: \"[debug]\\nlevel = 'info'\\nformat = 'json'\"}",
        "containerd: {config: \"debug.level = 'warn'\"}",
        "containerd: {config: \"[debug]\\nlevel = 'warn'\\nformat = 'json'\"}",
    ],
    ["containerd: {config: \"debug.level = 'warn'\"}", "containerd: {config: null}", "{}"],
    [
        "containerd: {registryMirrors: {a.test: [one.test], b.test: [one.test]}}",
        "containerd: {registryMirrors: {b.test: [two.test]}}",
        "containerd: {registryMirrors: {a.test: [one.test], b.test: [two.test]}}",
    ],
    [
        "hooks: [{name: a, manifest: ExecStart=/bin/a}, {name: b, masked: true}]",
        "hooks: [{name: a.service, before: [kubelet]}, {name: c, masked: true}]",
        "hooks: [{name: a, manifest: ExecStart=/bin/a, before: [kubelet]}, {name: b, masked: true}, \
         {name: c, masked: true}]",
    ],
    ["hooks: [{name: a, masked: true}]", "hooks: [{name: a, remove: true}]", "{}"],
    [
        "hooks: [{name: a, masked: true}]",
        "hooks: [{name: a, remove: true}, {name: a, enabled: false}]",
        "hooks: [{name: a, enabled: false}]",
    ],
    [
        "files: [{path: /a, content: x}]",
        "files: [{path: /a, mode: 0604}]",
        "files: [{path: /a, content: x, mode: 0604}]",
    ],
    ["files: [{path: /a, content: x}]", "files: [{path: /a, remove: true}]", "{}"],
    [
        "files: [{path: /a, content: x, roles: [gpu]}, {path: /a, content: z, roles: [worker]}]",
        "files: [{path: /a, mode: 0604}]",
        "files: [{path: /a, content: z, mode: 0604}]",
    ],
    [
        "files: [{path: /a, content: x, mode: 0604}]",
        "files: [{path: /a, content: w, roles: [gpu]}, {path: /a, content: z, roles: [worker]}]",
        "files: [{path: /a, content: z}]",
    ],
    [
        "cluster: {bootstrapToken: {env: T}}",
        "cluster: {bootstrapToken: {file: /t}}",
        "cluster: {bootstrapToken: {file: /t}}",
    ],
    [
        "runc: {download: {urls: ['https://a.test/r'], sha256: HASH}}",
        "runc: {download: {sha256: HASH}}",
        "runc: {download: {sha256: HASH}}",
    ],
];

#[test]
fn each_merge_rule_holds_for_files_and_for_documents() {
    for [earlier, later, both] in RULES.map(|rule| rule.map(|layer| layer.replace("HASH", HASH))) {
        let expected = plan(&[MINIMAL, &both]);
        assert_eq!(plan(&[MINIMAL, &earlier, &later]), expected, "{earlier} + {later}");
        assert_eq!(plan(&[format!("{MINIMAL}---\n{earlier}\n---\n{later}")]), expected, "{earlier} --- {later}");
    }
}

#[test]
fn the_merged_config_reads_back_as_the_layers_did() {
    let odd = "files:\n- {path: /odd, content: \" a\\tb\\r\\n\\u0085\\n\\n\"}\n- {path: /null, content: 'null'}\n\
               - path: /plain\n  content: a\n    b\n\n    c\n- {path: /dash, content: -x}\n\
               kubelet: {config: {cgroupRoot: null}}";
    for [earlier, later, _] in RULES.into_iter().chain([[odd, "{}", ""]]) {
        let by_reference = "cluster: {bootstrapToken: {file: /token}}";
        let layers = [FULL, by_reference, earlier, later].map(|layer| layer.replace("HASH", HASH));
        let merged = read(&layers).merged();
        assert_eq!(plan(&[&merged]), plan(&layers), "{merged}");
        assert_eq!(read(&[&merged]).merged(), merged);
    }
}

#[test]
fn an_error_names_its_layer() {
    assert_messages(
        &[
            MINIMAL,
            "files:\n- {path: /a, content: x, mode: rw}\ncontainerd:\n  config: |\n    [debug]\n    level = \n",
            "files: [{path: /a, owner: 'a b'}]\ncontainerd: {config: \"debug.level = 'warn'\"}\n\
             ---\nwait: {ready: soon}",
        ],
        &[
            "1.yaml:2:32: files[0].mode",
            "1.yaml:6:5: containerd.config",
            "2.yaml:1:27: files[0].owner",
            "2.yaml:4:15: wait.ready",
        ],
    );
    assert_messages(&["a: [", MINIMAL, "b: 'c"], &["0.yaml:1:", "2.yaml:1:"]);
}

#[test]
fn removing_what_is_not_there_is_a_warning() {
    let layers = [MINIMAL, "hooks: [{name: typo, remove: true}]"];
    assert_messages(&layers, &["1.yaml:1:9: hooks: no earlier layer has the entry to remove"]);
    assert_eq!(plan(&layers), plan(&[MINIMAL]));
}

#[test]
fn entries_that_a_layer_drops_are_noted() {
    let notes = |layer: &str| read(&[FULL, layer]).notes().shown.iter().map(ToString::to_string).collect::<Vec<_>>();
    let note = |place: &str, dropped: &str| {
        format!(
            "1.yaml:{place}: this list replaces an earlier layer's, and drops {dropped}; \
             to add to it, end this key with `+`"
        )
    };
    assert_eq!(notes("kernelModules: [nbd]"), [note("1:16: kernelModules", "ip_vs")]);
    assert_eq!(notes("hooks: [{name: warm-up, before: []}]"), [note("1:33: hooks.before", "kubelet.service")]);
    assert_eq!(
        notes("containerd: {registryMirrors: {docker.io: [{endpoint: 'https://one.test'}]}}"),
        [note("1:43: containerd.registryMirrors.docker.io", "https://two.test/hub")]
    );
    assert!(notes("kernelModules: [nbd, ip_vs]\nnode: {taints: null}\nfiles: []").is_empty());
}
