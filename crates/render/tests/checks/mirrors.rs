//! The verdict on each kind of mirror endpoint, and the hosts.toml that follows.

use nodeup_plan::Plan;
use nodeup_render::settings::{Mirror, RegistryMirrors};
use nodeup_types::{Problems, Severity, redact_url};
use toml_edit::DocumentMut;

use crate::case::{self, Case, located};
use crate::text_of;

const REGISTRY: &str = "quay.io";

const PLAIN: [&str; 18] = [
    "https://mirror.example.com",
    "mirror.example.com",
    "mirror.example.com:5000",
    "10.0.0.5:5000",
    "https://m.example/",
    "https://m.example//",
    "https://m.example/v2/..",
    "https://httpcache.example",
    "HTTPcache.example",
    "LOCALHOST:5000",
    "localhost.example:5000",
    "127.1:5000",
    "http://localhost:5000",
    "https://127.0.0.1:5000",
    "http://[::1]:5000",
    "[2001:db8::1]:5000",
    "https://[2001:db8::1]",
    "https://[fe80::1%25eth0]",
];
const OVERRIDDEN: [&str; 6] = [
    "https://m.example/v2",
    "https://m.example/v2/",
    "https://1.dkr.ecr.us-east-1.amazonaws.com/v2/hub",
    "m.example/v2/hub",
    "m.example:5000/v2/hub/",
    "https://m.example/v2/a b",
];
/// With the rule that each breaks, and the spelling that the refusal suggests.
const REFUSED: [(&str, u8, &str); 24] = [
    ("HTTPS://m.example", 1, "https://m.example"),
    ("Http://m.example", 1, "http://m.example"),
    ("ftp://m.example", 1, "https://m.example"),
    ("httpx://m.example", 1, "https://m.example"),
    ("httpcache.example", 2, "https://httpcache.example"),
    ("httpcache.example:5000", 2, "https://httpcache.example:5000"),
    ("http://HostIP2:Port2", 2, EXAMPLE),
    ("", 2, EXAMPLE),
    ("https://", 2, EXAMPLE),
    ("https:///v2", 2, EXAMPLE),
    ("http:m.example", 2, "http://m.example"),
    ("//m.example", 2, "https://m.example"),
    ("https://:5000", 2, EXAMPLE),
    (" https://m.example", 2, "https://m.example"),
    ("https://m.example ", 2, "https://m.example"),
    ("https://m.\texample", 2, "https://m.example"),
    ("https://m.example/v2\n", 2, "https://m.example/v2"),
    ("2001:db8::1", 2, "https://[2001:db8::1]"),
    ("localhost:5000", 4, "http://localhost:5000"),
    ("127.0.0.1:5000", 4, "http://127.0.0.1:5000"),
    ("localhost", 4, "http://localhost"),
    ("127.0.0.2:5000", 4, "http://127.0.0.2:5000"),
    ("[::1]:5000", 4, "http://[::1]:5000"),
    ("[::1]", 4, "http://[::1]"),
];
const EXAMPLE: &str = "https://mirror.example.com:5000";

fn render(containerd: &str, registries: &[(&str, &[&str])]) -> (Plan, Problems) {
    let mut settings = Case::default().with_containerd(containerd).settings();
    for (registry, endpoints) in registries {
        let mirror = |endpoint: &&str| Mirror::at(located(endpoint.to_string()));
        let (registry, mirrors) = (located(registry.to_string()), endpoints.iter().map(mirror).collect());
        settings.containerd.mirrors.insert(registry.value.clone(), RegistryMirrors { registry, mirrors });
    }
    case::render(&settings)
}

/// Each host in its order, with its `override_path`.
fn hosts(plan: &Plan, directory: &str) -> Vec<(String, bool)> {
    let file: DocumentMut = text_of(plan, &format!("/etc/containerd/certs.d/{directory}/hosts.toml")).parse().unwrap();
    let hosts = file.get("host").and_then(|hosts| hosts.as_table()).into_iter().flatten();
    hosts.map(|(key, host)| (key.to_owned(), host.get("override_path").is_some())).collect()
}

pub(crate) fn mirror(endpoints: &[&str]) -> (Vec<(String, bool)>, Problems) {
    let (plan, problems) = render("2.1.9", &[(REGISTRY, endpoints)]);
    (hosts(&plan, REGISTRY), problems)
}

/// What a remedy puts between backticks.
pub(crate) fn spellings(remedy: &str) -> Vec<&str> {
    remedy.split('`').skip(1).step_by(2).collect()
}

#[test]
fn an_endpoint_gets_override_path_if_it_has_a_path() {
    for endpoint in PLAIN.into_iter().chain(OVERRIDDEN) {
        let (hosts, problems) = mirror(&[endpoint]);
        assert_eq!(problems.len(), usize::from(endpoint.contains(".ecr.")), "{endpoint}: {problems:?}");
        assert_eq!(hosts, [(endpoint.to_owned(), OVERRIDDEN.contains(&endpoint))]);
    }
}

#[test]
fn a_doubtful_endpoint_is_kept_with_a_warning() {
    for (endpoint, key, has_path, words) in [
        ("https://m.example/hub", "https://m.example/hub", true, "has no /v2"),
        ("https://user:pw@m.example", "https://m.example", false, "ignores a login"),
        ("https://m.example?x=/y", "https://m.example?x=/y", false, "query and fragment"),
        ("https://m.example#f", "https://m.example#f", false, "query and fragment"),
        ("https://m.example:99999", "https://m.example:99999", false, "port 99999"),
    ] {
        let (hosts, problems) = mirror(&[endpoint]);
        assert_eq!(hosts, [(key.to_owned(), has_path)]);
        let [warning] = &problems[..] else { panic!("{endpoint}: {problems:?}") };
        assert!(warning.severity == Severity::Warning && warning.cause.contains(words), "{warning:?}");
        assert!(!format!("{warning:?}").contains("pw"));
    }
}

#[test]
fn a_refusal_names_the_registry_the_endpoint_the_rule_and_a_spelling_that_works() {
    for (endpoint, rule, suggested) in REFUSED {
        let (hosts, problems) = mirror(&[endpoint]);
        let [error] = &problems[..] else { panic!("{endpoint:?}: {problems:?}") };
        assert!(hosts.is_empty() && error.severity == Severity::Error, "{endpoint:?}");
        for words in [REGISTRY.to_owned(), format!("{:?}", redact_url(endpoint)), format!("rule {rule}")] {
            assert!(error.cause.contains(&words), "{error:?} lacks {words}");
        }
        assert_eq!(spellings(&error.remedy)[0], suggested);
        for spelling in spellings(&error.remedy) {
            assert_eq!(mirror(&[spelling]).1[..], [], "{spelling}");
        }
    }
}

#[test]
fn only_the_same_text_under_the_same_registry_is_a_repeat() {
    let (_, problems) = mirror(&["m.example", "m.example"]);
    let [error] = &problems[..] else { panic!("{problems:?}") };
    assert!(problems.has_errors() && [REGISTRY, "m.example", "rule 3"].iter().all(|words| error.cause.contains(words)));
    assert_eq!(spellings(&error.remedy), ["m.example"]);

    assert_eq!(mirror(&["m.example", "https://m.example"]).1[..], []);
    assert_eq!(render("2.1.9", &[("a.test", &["m.example"]), ("b.test", &["m.example"])]).1[..], []);
}

#[test]
fn the_wildcard_is_the_default_directory_and_keeps_its_order() {
    let endpoints = ["https://m.test/v2/pre", "m.test", "https://m.test//", "https://m.test/v2/.."];
    let (plan, problems) = render("2.1.9", &[("*", &endpoints)]);
    assert_eq!(problems[..], []);
    assert_eq!(hosts(&plan, "_default"), endpoints.map(|endpoint| (endpoint.to_owned(), endpoint == endpoints[0])));
}

/// containerd's transfer service takes a `config_path` with colons for a single directory.
#[test]
fn config_path_is_one_directory() {
    for version in ["2.1.9", "2.2.0"] {
        let (plan, _) = render(version, &[(REGISTRY, &["m.test"])]);
        assert!(text_of(&plan, "/etc/containerd/config.toml").contains("config_path = \"/etc/containerd/certs.d\"\n"));
    }
}

/// The TOML parser of containerd 1.x ends a table's name at the first `]`.
#[test]
fn an_ipv6_literal_needs_containerd_2() {
    let (_, problems) = render("1.7.24", &[(REGISTRY, &["http://[::1]:5000"])]);
    assert!(problems.has_errors() && problems[0].cause.contains("IPv6"), "{problems:?}");
}
