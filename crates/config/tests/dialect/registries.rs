use nodeup_plan::{Body, Difference};
use nodeup_types::Mode;

use super::*;

const HASH: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

fn shown(plan: &Plan, path: &str) -> (String, Mode) {
    let file = &plan.files[path];
    let Body::Text(text) = plan.body(&file.content) else { panic!("{file:?}") };
    (text, file.mode)
}

fn hosts(plan: &Plan, registry: &str) -> String {
    shown(plan, &format!("/etc/containerd/certs.d/{registry}/hosts.toml")).0
}

fn provider(more: &str) -> String {
    format!(
        "kubelet: {{credentialProviders: [{{name: p, \
         download: {{urls: ['https://f.test/p'], sha256: '{HASH}'}}, {more}}}]}}"
    )
}

#[test]
fn a_registry_with_settings_keeps_the_mirrors_and_the_fallback_of_every_other() {
    let layer = "containerd:\n  registryMirrors: {'*': [m.test], alone.test: []}\n  registries:\n    \
        '*': {fallback: false}\n    a.test: {headers: {X-A: a}}\n    b.test: {fallback: true, headers: {X-B: b}}";
    let plan = plan(&[MINIMAL, layer]);
    assert_eq!(hosts(&plan, "a.test"), hosts(&plan, "_default"));
    assert!(hosts(&plan, "a.test").contains("server = \"m.test\""));
    let own = hosts(&plan, "b.test");
    assert!(own.contains("[header]\n\"X-B\" = \"b\"\n\n[host.\"m.test\"]") && !own.contains("server"), "{own}");
    assert!(!hosts(&plan, "alone.test").contains("m.test"));
}

#[test]
fn a_login_is_never_shown_and_restarts_only_containerd() {
    let layer = |password: &str| {
        format!(
            "containerd: {{registries: {{docker.io: {{auth: {{username: me, password: {password}}}, \
             headers: {{X-Api-Key: zq7zq7}}}}}}}}"
        )
    };
    let (old, new) = (plan(&[MINIMAL, &layer("zq7zq7")]), plan(&[MINIMAL, &layer("zq7zq7zq7")]));
    let (config, mode) = shown(&new, "/etc/containerd/config.toml");
    assert!(config.contains("configs.\"registry-1.docker.io\".auth]\nusername = \"me\"") && mode.is_private());
    let difference = Difference::between(Some(&old), &new);
    assert_eq!(difference.units.iter().map(|unit| unit.name.as_str()).collect::<Vec<_>>(), ["containerd.service"]);
    let variable =
        provider("matchImages: [a.test], env: [{name: API_TOKEN, value: zq7zq7}, {name: REGION, value: west}]");
    let config = read(&[MINIMAL, &layer("zq7zq7"), &variable]);
    let printed = format!(
        "{difference:?}{}{}{}{}",
        hosts(&new, "docker.io"),
        config.merged(),
        config.masked_text(1),
        config.masked_text(2)
    );
    assert!(!printed.contains("zq7") && config.merged().contains("west"), "{printed}");
    assert_eq!(config.secret_keys().len(), 4);

    // A source replaces an earlier one whole.
    let replaced = plan(&[MINIMAL, &layer("{env: A}"), &layer("{file: /a}")]);
    assert!(shown(&replaced, "/etc/containerd/config.toml").0.contains("<secret, from the file /a>"));
}

#[test]
fn providers_merge_by_name_and_have_the_sandbox_image_pulled() {
    let first = provider("matchImages: [registry.k8s.io]");
    let merged = plan(&[MINIMAL, &first, "kubelet: {credentialProviders: [{name: p, args: [get]}]}"]);
    assert!(shown(&merged, "/etc/kubernetes/credential-providers.yaml").0.contains("args: [\"get\"]"));
    assert_eq!(merged.images.keys().collect::<Vec<_>>(), ["registry.k8s.io/pause:3.10.2"]);
    assert_eq!(plan(&[MINIMAL, &first, "kubelet: {credentialProviders: [{name: p, remove: true}]}"]), plan(&[MINIMAL]));
}

#[test]
fn an_ecr_mirror_needs_a_provider_that_matches_the_registry() {
    let mirror = "containerd: {registryMirrors: {docker.io: ['1.dkr.ecr.eu-west-1.amazonaws.com/v2/hub']}}";
    let (ecr, both) = (provider("matchImages: ['*.dkr.ecr.*.amazonaws.com']"), provider("matchImages: [docker.io]"));
    for (layer, words) in [("", "add docker.io to `matchImages`"), (&ecr, "add docker.io"), (&both, "fallback: false")]
    {
        let found = messages(&[MINIMAL, mirror, layer]);
        assert!(found.len() == 1 && found[0].contains(words), "{found:?}");
    }
    assert_messages(&[MINIMAL, mirror, &both, "containerd: {registries: {docker.io: {fallback: false}}}"], &[]);
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let registry = |entry: &str| {
        format!(
            "containerd: {{registryMirrors: {{r.test: ['http://plain.test', 'm.test:5000']}}, registries: {{{entry}}}}}"
        )
    };
    let login = "auth: {username: a, password: b}";
    for (layer, words) in [
        (registry("a.test: {fallback: false}"), "nowhere to pull from"),
        (registry(&format!("'*': {{{login}}}")), "takes only `fallback`"),
        (registry("'https://a.test': {insecure: true}"), "not the host of a registry"),
        (registry("m.test: {insecure: true}"), "write m.test:5000"),
        (registry(&format!("plain.test: {{{login}}}")), "in the clear"),
        (registry("a.test: {ca: /etc/ca.pem}"), "not a certificate"),
        (registry("a.test: {client: {cert: {file: /a}}}"), "`key`"),
        (registry("a.test: {auth: {username: a}}"), "`password`"),
        (registry("a.test: {headers: {X-A: \"a\\nb\"}}"), "one line"),
        (registry("a.test: {headers: {'X \"A': b}}"), "name of a header"),
        (registry(&format!("a.test: {{{login}, headers: {{authorization: b}}}}")), "sets this header too"),
        (provider("args: []"), "`matchImages`"),
        (provider("matchImages: ['https://a.test']"), "no scheme"),
        (provider("matchImages: [a.test], apiVersion: v1"), "does not speak"),
        (provider("matchImages: [a.test]").replace("name: p", "name: kubelet"), "another program"),
        ("kubelet: {credentialProviders: [{name: p, matchImages: [a.test]}]}".into(), "nothing installs"),
    ] {
        let found = messages(&[MINIMAL, &layer]);
        assert!(found.len() == 1 && found[0].contains(words), "{layer}: {found:?}");
    }
}
