//! Which release of each program a node gets, and keeps.

use flate2::read::GzDecoder;
use nodeup_render::Component;
use nodeup_types::Sha256Digest;
use serde_json::{Value, json};

use crate::releases::archive;
use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace};

const FIRST_DEFAULTS: [&str; 3] = ["/v2.1.9/containerd-", "/v1.3.6/runc.", "/v1.9.1/cni-"];

#[test]
fn a_new_node_gets_the_defaults() {
    let rendered = Workspace::new(MINIMAL).with("", "render").exits(0).hides("crictl");
    for (component, line) in [(Component::Containerd, (2, 3)), (Component::Runc, (1, 5)), (Component::Cni, (1, 10))] {
        let version = component.default_version().unwrap();
        assert_eq!(version.line(), line);
        assert!(rendered.stdout.contains(&format!("{}/releases/download/v{version}/", component.repository())));
    }
    rendered.says(&["version = 4\n", "sandbox = \"registry.k8s.io/pause:3.10.2\""]);
}

#[test]
fn a_node_of_the_first_release_keeps_its_versions_and_its_sandbox_image() {
    let workspace = Workspace::new(MINIMAL);
    let stored = include_bytes!("../../../../testdata/state/7425cb7.tar.gz");
    tar::Archive::new(GzDecoder::new(&stored[..])).unpack(workspace.path("")).unwrap();
    let (config, toml) = ("--conf first.yaml --conf second.yaml", "upgraded/etc/containerd/config.toml");

    // The publishers cannot be reached, so the error shows which release was asked for.
    for facts in ["", "--facts debian-13-amd64"] {
        for (component, address) in ["containerd", "runc", "cni"].into_iter().zip(FIRST_DEFAULTS) {
            workspace.write("one.yaml", format!("{component}: {{download: null}}\nwait: {{timeout: 1ms}}"));
            workspace.run(&format!("--root upgraded {facts} {config} --conf one.yaml")).exits(1).says(&[address]);
        }
    }
    workspace.run(&format!("--root upgraded {config}")).exits(0);
    assert!(workspace.read(toml).contains("version = 3\n") && workspace.read(toml).contains("/pause:3.10.1\""));
}

#[test]
fn a_node_keeps_its_tag_of_the_default_sandbox_image_and_no_other_image() {
    let (_releases, workspace) = set_up();
    let (login, toml) = ("version = 3\\nplugins.a.registry.auths.b.auth = 'c'", "node/etc/containerd/config.toml");
    for (layer, kept) in [
        ("sandboxImage: registry.k8s.io/pause:3.9".to_owned(), "registry.k8s.io/pause:3.9"),
        (format!("sandboxImage: registry.k8s.io/pause:3.8, config: \"{login}\""), "registry.k8s.io/pause:3.8"),
        ("sandboxImage: r.test/pause:1".to_owned(), "registry.k8s.io/pause:3.10.2"),
    ] {
        apply(&workspace, &format!("containerd: {{{layer}}}"));
        apply(&workspace, "");
        assert!(workspace.read(toml).contains(kept), "{layer}");
    }
    workspace.write(toml, workspace.read(toml).replace("pause:3.10.2", "pause:edited"));
    apply(&workspace, "");
    assert!(workspace.read(toml).contains("pause:3.10.2"));
}

#[test]
fn nothing_is_kept_from_a_generation_that_has_not_passed() {
    let toml = "node/etc/containerd/config.toml";
    let earlier = json!({"versions": {"runc": "1.2.6"}, "sandboxImage": "registry.k8s.io/pause:3.9"});
    let default = Component::Runc.default_version().unwrap().to_string();
    for (before, runc, tag) in [(json!({}), default.as_str(), "pause:3.10.2"), (earlier, "1.2.6", "pause:3.9")] {
        let (_releases, workspace) = set_up();
        apply(&workspace, "containerd: {sandboxImage: 'registry.k8s.io/pause:l'}\nrunc: {version: 1.1.1}");
        // A run with `--root` verifies nothing, so the state is edited to be that of a node on which verification
        // failed.
        let path = "node/var/lib/nodeup/state.json";
        let mut state: Value = serde_json::from_str(&workspace.read(path)).unwrap();
        state["history"]["installedBefore"] = before;
        workspace.write(path, state.to_string());

        // The publisher cannot be reached, so the error shows which release was asked for.
        let published = "runc: {version: null, download: null}\nwait: {timeout: 1ms}";
        workspace.with(published, "--root node").exits(1).says(&[&format!("/v{runc}/runc.")]);
        apply(&workspace, "runc: {version: 1.1.1}");
        assert!(workspace.read(toml).contains(tag), "{tag}");
    }
}

#[test]
fn a_preparation_keeps_what_is_installed_even_with_stated_facts() {
    let (_releases, workspace) = set_up();
    let prepare = "prepare --root node --facts debian-13";
    workspace.with("containerd: {sandboxImage: 'registry.k8s.io/pause:3.9'}\nrunc: {version: 1.2.6}", prepare).exits(0);
    let published = "runc: {version: null, download: null}\nwait: {timeout: 1ms}";
    workspace.with(published, prepare).exits(1).says(&["/v1.2.6/runc."]);
    workspace.with("", prepare).exits(0);
    assert!(workspace.read("node/etc/containerd/config.toml").contains("pause:3.9"));
}

#[test]
fn a_hash_without_a_version_is_for_the_first_releases_default() {
    let hash = Sha256Digest::of("a release");
    let layer = ["containerd", "runc", "cni"].map(|name| format!("{name}: {{download: {{sha256: '{hash}'}}}}\n"));
    let workspace = Workspace::new(&format!("{MINIMAL}{}", layer.concat()));
    workspace.with("", "render").exits(0).says(&FIRST_DEFAULTS).says(&["version = 3\n"]);
    workspace.run("pin --check --conf base.yaml").exits(3).says(&["containerd 2.1.9: the version is left to"]);

    workspace.write("base.yaml", format!("{MINIMAL}runc: {{download: {{urls: ['https://m.test/%v']}}}}"));
    let newest = format!("runc {}: ", Component::Runc.default_version().unwrap());
    workspace.run("pin --check --conf base.yaml").exits(3).says(&[&newest]);
}

#[test]
fn an_os_containerd_of_unknown_version_gets_a_config_that_every_2_x_reads() {
    Workspace::new(MINIMAL).with("", "render --facts flatcar").exits(0).says(&["version = 3\n"]);
}

#[test]
fn pin_warns_of_a_version_past_its_end_of_life_and_still_passes() {
    let check = |version: &str| {
        let pinned = format!("{{sha256: {{amd64: '{}'}}, pinnedFor: {version}}}", Sha256Digest::of("runc"));
        let others = "containerd: {install: false}\ncni: {install: false}\nkubelet: {install: false}";
        let config = format!("{MINIMAL}---\n{others}\nrunc: {{version: {version}, download: {pinned}}}");
        Workspace::new(&config).run("pin --check --arch amd64 --conf base.yaml").exits(0)
    };
    check("1.2.6").says(&["runc 1.2.6 is past its end of life", "2026-06-19", "`runc.version`", "is pinned"]);
    check("1.999.0").hides("end of life");
}

#[test]
fn pin_asks_for_the_static_containerd_where_a_node_would() {
    let others = "runc: {install: false}\ncni: {install: false}\nkubelet: {install: false}";
    let workspace = Workspace::new(&format!("{MINIMAL}---\n{others}"));
    workspace.write("facts.yaml", "{osId: rocky, osVersionId: '8.10'}");
    workspace.run("pin --conf base.yaml --facts facts.yaml --timeout 1ms").exits(1).says(&["/containerd-static-"]);
}

#[test]
fn crictl_follows_the_kubelets_minor_version_unless_it_is_given_one() {
    let workspace = Workspace::new(MINIMAL);
    let newest = Component::Crictl.default_version().unwrap().to_string();
    for (layer, version) in [
        ("crictl: {}", "1.34.0"),
        ("crictl: {version: 1.31.1}", "1.31.1"),
        ("crictl: {}\nkubelet: {version: 1.99.0}", &newest),
    ] {
        let address = format!("/cri-tools/releases/download/v{version}/crictl-v{version}-linux-arm64.tar.gz");
        workspace.with(layer, "render --facts debian-13-arm64").exits(0).says(&[&address]);
    }
    workspace.with("crictl: {install: false}", "render").exits(0).says(&["/etc/crictl.yaml"]).hides("cri-tools");
    let own = "crictl: {}\nfiles: [{path: /etc/crictl.yaml, content: 'timeout: 9'}]";
    workspace.with(own, "render").exits(0).says(&["timeout: 9"]).hides("image-endpoint");
}

#[test]
fn crictl_is_pinned_installed_pointed_at_the_socket_and_removed() {
    let (releases, workspace) = set_up();
    let (url, hash) = releases.publish("crictl-1.34.0.tgz", archive(&[("crictl", "the tool")]));
    let address = url.replace("1.34.0", "%v");
    workspace
        .write("base.yaml", workspace.read("base.yaml") + &format!("crictl: {{download: {{urls: ['{address}']}}}}"));
    workspace.run("pin --conf base.yaml").exits(0).says(&["crictl 1.34.0"]);
    assert!(workspace.read("base.yaml").contains(&hash.to_string()));

    apply(&workspace, "containerd: {config: \"grpc.address = '/run/other.sock'\"}");
    assert_eq!(workspace.read("node/usr/local/bin/crictl"), "the tool");
    assert_eq!(workspace.mode("node/usr/local/bin/crictl"), 0o755);
    assert!(workspace.read("node/etc/crictl.yaml").contains("runtime-endpoint: \"unix:///run/other.sock\"\n"));
    apply(&workspace, "crictl: null");
    assert!(!workspace.has("node/usr/local/bin/crictl") && !workspace.has("node/etc/crictl.yaml"));
}
