use nodeup_plan::{Content, File};
use nodeup_types::redact_url;
use proptest::prelude::*;

use super::mutations::{check, mutate, typos};
use super::*;

/// Every secret in it is `zq7`, repeated.
const SECRETS: &str = include_str!("secrets.yaml");

const KUBECONFIG: &str = "\
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  kubeconfig: |
    kind: Config
    clusters: []
    users:
    - name: joiner
      user:
        token: zq7zq7zq7zq7
        client-key-data: zq7zq7zq7zq7
kubelet: {version: 1.34.3}
";

fn leaks(text: &str) -> bool {
    text.contains("zq7zq7")
}

#[test]
fn no_typo_brings_a_secret_into_a_message() {
    let json: serde_json::Value = serde_saphyr::from_str(SECRETS).unwrap();
    let configs = [SECRETS.to_owned(), SECRETS.to_owned(), KUBECONFIG.into(), json.to_string(), format!("{json:#}")];
    check(2000, (0..configs.len(), typos(1)), |(index, typos)| {
        let text = mutate(&configs[index], &typos);
        let config = read(&[&text]);
        let (plan, found) = config.render(&Facts::default());
        for diagnostic in &found.shown {
            prop_assert!(!leaks(&format!("{diagnostic:?}")), "{diagnostic:?}\n{text}");
        }
        // Only a valid config is printed, and one that has lost a `secret: true` or a `?` no longer marks its secret.
        let is_public = |file: &File| match &file.content {
            Content::Text(text) => leaks(text),
            content => matches!(content, Content::Binary(_)),
        };
        let has_public_url = |plan: &Plan| plan.downloads["runc"].urls.iter().any(|url| leaks(&redact_url(url)));
        if plan.is_some_and(|plan| !plan.files.values().any(is_public) && !has_public_url(&plan)) {
            prop_assert!(!leaks(&config.merged()), "{text}");
        }
        Ok(())
    });
}

#[test]
fn the_merged_config_has_placeholders_that_cannot_be_applied_by_mistake() {
    let config = read(&[SECRETS]);
    assert!(!leaks(&config.merged()) && !leaks(&config.masked_text(0)), "{}{}", config.merged(), config.masked_text(0));
    let refused = messages(&[config.merged()]).into_iter().filter(|message| message.contains("in place of a secret"));
    assert_eq!(refused.count(), 5);
    assert!(config.secret_keys().is_superset(&["cluster.bootstrapToken".into(), "files[2].content".into()].into()));
}

#[test]
fn content_is_secret_if_any_layer_says_so() {
    let layers = [SECRETS, "files: [{path: /etc/plain, content: zq7zq7zq7zq7, mode: 0644}]"];
    let found = diagnostics(&layers).pop().unwrap();
    assert_eq!(found.place.unwrap().source.unwrap(), "files: [{path: /etc/plain, content: ***, mode: 0644}]");
}

#[test]
fn harmless_lines_are_shown_whole() {
    for layer in [
        "files: [{path: /a, content: hello, mode: 644}]",
        "files:\n  - path: /a\n    content: |\n      zq7\n    secret: true\n    mode: 644",
        "files:\n  - path: /a\n    content: |\n      zq7\n    onwer: root",
        "files: [{path: /a, secret: maybe}]",
        "cluster:\n  bootstrapToken: {file: relative/path}",
        "cluster:\n  bootstrapToken:\n    file: relative/path",
        "cluster:\n  bootstrapToken: k3x9qa.w7m2zp5vj8r4tn6c\n  colour: blue",
        "kubelet:\n  environment: {GOMAXPROCS: [4]}",
        "kubelet:\n  config:\n    authorization: {mode: webhook}",
        r#"{"kind": "NodeConfig", "hooks": [{"execContainer": {"image": "r.test:5000/a@sha256:1"}}]}"#,
    ] {
        let place = diagnostics(&[MINIMAL, layer]).pop().unwrap().place.unwrap();
        assert_eq!(place.source.unwrap(), layer.lines().last().unwrap());
    }
}

#[test]
fn a_file_that_is_not_yaml_gets_a_place_and_no_excerpt() {
    for (layer, line) in [
        ("cluster:\n  bootstrapToken: k3x9qa.w7m2zp5vj8r4tn6c\n  dns: [10.0.0.1", 3),
        ("kubelet:\n  config:\n    tlsPrivateKeyFile: a: b", 3),
        ("node:\n\trole: web", 2),
        ("a: {zq7zq7: 1, zq7zq7: 2}\nb: *zq7zq7", 2),
    ] {
        let found = diagnostics(&[MINIMAL, layer]);
        assert!(!leaks(&format!("{found:?}")), "{found:?}");
        let place = found[0].place.clone().unwrap();
        assert_eq!((place.line, place.source), (line, None));
    }
}

#[test]
fn a_secret_outside_its_key_is_masked() {
    for layer in [
        "files: [{path: /a, content: a, content: zq7zq7}]",
        "files: [{path: /a, secret: true, content: ab,zq7zq7}]",
        "files: [{path: /a, con,tent: zq7zq7}]",
        "files: [{path: /a 'zq7zq7', secret: true}]",
        "files:\n  - path: /a\n    content: |\n      a\n    login: zq7zq7",
        "files:\n  - path: /a\n    content: a\n    owner: root\n      zq7zq7",
        "cluster:\n  bootstrapToken: a #zq7zq7",
        "cluster: {apiServer: 'h.test:1?zq7zq7'}",
        "containerd:\n  config: |\n    [plugins.a.auth ]\n    identity = zq7zq7",
        "containerd:\n  config: |\n    password = 'a\n    zq7zq7",
        "containerd:\n  config: |\n    \"password\" \"zq7zq7\"",
        "containerd:\n  config: |\n    pass word = 'zq7zq7'",
        "colour: blue\n# content: |\n#   zq7zq7",
        "colour: [é, &a zq7zq7, {password: *a}]",
    ] {
        let printed = format!("{:?}{}", diagnostics(&[MINIMAL, layer]), read(&[MINIMAL, layer]).masked_text(1));
        assert!(!leaks(&printed) && printed.contains("***"), "{printed}");
    }
}

#[test]
fn an_authorization_header_is_masked_in_any_case() {
    for name in ["Authorization", "authorization"] {
        let layer = format!("containerd:\n  config: |\n    {name} = [\"Basic zq7\"] stray");
        let place = diagnostics(&[MINIMAL, &layer]).pop().unwrap().place.unwrap();
        assert!(!place.source.unwrap().contains("zq7"));
    }
}

#[test]
fn on_one_line_only_the_secret_is_masked() {
    let layer = r#"{"cluster": {"bootstrapToken": "k3x9qa.w7m2zp5vj8r4tn6c", "dns": ["x"]}}"#;
    let place = diagnostics(&[MINIMAL, layer]).remove(0).place.unwrap();
    assert_eq!(place.source.unwrap(), r#"{"cluster": {"bootstrapToken": ***, "dns": ["x"]}}"#);
    assert_eq!(place.caret, 44);
}
