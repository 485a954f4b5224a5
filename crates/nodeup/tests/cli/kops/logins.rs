//! Which hosts can be offered the login of the cloud's registry.

use std::process::Command;

use serde_json::{Value, json};

use super::{content, entry, render, render_node};
use crate::workspace::{Workspace, finish};

const ECR: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
const WRAPPER: &str = "/usr/local/bin/ecr-credential-provider-wrapper";

fn provider(rendered: &Value) -> Value {
    let config = content(rendered, "/var/lib/kubelet/credential-provider.conf");
    serde_saphyr::from_str::<Value>(&config).unwrap()["providers"][0].take()
}

fn hosts(rendered: &Value, directory: &str) -> String {
    content(rendered, &format!("/etc/containerd/certs.d/{directory}/hosts.toml"))
}

fn mirrors_for_all(endpoints: Value) -> Value {
    json!({"containerdConfig": {"registryMirrors": {"*": endpoints}}})
}

#[test]
fn a_mirror_for_all_registries_serves_all_but_those_with_a_login() {
    let node = mirrors_for_all(json!(["http://127.0.0.1:30020", "https://public.test", format!("{ECR}/v2/all")]));
    let rendered = render_node(node).exits(0).says(&["pass this mirror by"]).json();
    assert_eq!(provider(&rendered)["name"], "ecr-credential-provider-wrapper");
    assert!(hosts(&rendered, "_default").contains("public.test"));
    let with_login = content(&rendered, "/etc/containerd/hosts-with-login.toml");
    assert!(with_login.contains("127.0.0.1:30020") && with_login.contains(ECR), "{with_login}");
    assert!(!with_login.contains("public.test"), "{with_login}");

    let mut node = mirrors_for_all(json!(["public.test"]));
    let assets = ["kubelet", "auth-provider-gcp", "containerd-2.1.4.tar.gz", "runc.amd64"];
    node["Assets"] = json!({"amd64": assets.map(|name| format!("{}@https://files.test/{name}", "a".repeat(64)))});
    let rendered = render(json!({"CloudProvider": "gce"}), node, json!({})).exits(0).json();
    assert_eq!(provider(&rendered)["name"], "gcp-credential-provider-wrapper");
}

#[test]
fn without_a_third_party_mirror_the_provider_is_as_kops_has_it() {
    let mut unwritten = mirrors_for_all(json!(["public.test"]));
    unwritten["containerdConfig"]["configOverride"] = "version = 3".into();
    for node in [mirrors_for_all(json!(["http://localhost:5000", ECR])), mirrors_for_all(json!([])), unwritten] {
        let rendered = render_node(node).exits(0).hides("pass this mirror by").json();
        assert_eq!(provider(&rendered)["name"], "ecr-credential-provider");
        assert_eq!(entry(&rendered, WRAPPER), Value::Null);
    }
}

#[test]
fn the_wrapper_gives_a_login_only_once_its_registry_has_a_directory() {
    let (workspace, rendered) = (Workspace::new(""), render_node(mirrors_for_all(json!(["public.test"]))).json());
    let script = content(&rendered, WRAPPER).replace("/usr/local/bin/ecr-credential-provider", "sh provider");
    workspace.write("wrapper", script.replace("/etc/containerd/certs.d", "certs.d"));
    workspace.write("provider", "! grep -q denied && echo \"login for $1\"");
    workspace.write("certs.d/own.test/hosts.toml", "its own");
    workspace.write("certs.d/blocked.test", "");
    let ask = |image: &str| {
        let request = json!({"kind": "CredentialProviderRequest", "image": image}).to_string();
        finish(Command::new("sh").args(["wrapper", "get-credentials"]).current_dir(workspace.path("")), &request)
    };
    for _ in 0..2 {
        ask(&format!("{ECR}/team/app")).exits(0).says(&["login for get-credentials"]);
        let link = std::fs::read_link(workspace.path(&format!("certs.d/{ECR}/hosts.toml"))).unwrap();
        assert_eq!(link.to_str(), Some("/etc/containerd/hosts-with-login.toml"));
    }
    ask("own.test/app").exits(0);
    assert_eq!(workspace.read("certs.d/own.test/hosts.toml"), "its own");
    for image in ["blocked.test/app", "../app", "$(touch x)/app", "denied.test/app"] {
        ask(image).exits(1).hides("login for");
    }
    assert_eq!(std::fs::read_dir(workspace.path("certs.d")).unwrap().count(), 3);
}

#[test]
fn a_pull_with_ecrs_login_for_a_mirror_does_not_go_on_to_the_registry() {
    let cache = [format!("https://{ECR}/v2/cache")];
    let mirrors = json!({"docker.io": cache, "registry.k8s.io": cache, "quay.io": []});
    let node = |uses_ecr: bool| {
        json!({"containerdConfig": {
            "registryMirrors": mirrors, "useECRCredentialsForMirrors": uses_ecr, "sandboxImage": "docker.io/a/pause:1",
        }})
    };
    let rendered = render_node(node(true)).exits(0).json();
    assert!(hosts(&rendered, "docker.io").contains(&format!("server = \"{}\"", cache[0])));
    assert!(!hosts(&rendered, "registry.k8s.io").contains("server ="));
    let matched = provider(&rendered)["matchImages"].to_string();
    assert!(matched.contains("docker.io") && !matched.contains("quay.io"), "{matched}");
    assert!(rendered["images"].to_string().contains("docker.io/a/pause:1"));
    assert!(!hosts(&render_node(node(false)).json(), "docker.io").contains("server ="));
}

#[test]
fn only_a_mirror_in_ecr_or_on_the_node_gets_ecrs_login_and_disables_the_fallback() {
    let mirrors = json!({
        "docker.io": ["https://mirror.gcr.io"],
        "ghcr.io": ["http://127.0.0.1:5000"],
        "quay.io": [format!("https://{ECR}/v2/cache")],
    });
    let node = json!({"containerdConfig": {"registryMirrors": mirrors, "useECRCredentialsForMirrors": true}});
    let ran = render_node(node).exits(0).says(&["pulls from ghcr.io go only", "pulls from quay.io go only"]);
    let rendered = ran.hides("pulls from docker.io").json();
    let matched = provider(&rendered)["matchImages"].to_string();
    for (registry, has_login) in [("docker.io", false), ("ghcr.io", true), ("quay.io", true)] {
        assert_eq!(matched.contains(registry), has_login, "{matched}");
        assert_eq!(hosts(&rendered, registry).contains("server ="), has_login, "{registry}");
    }
}

#[test]
fn a_mirror_for_all_registries_beside_the_docker_config_draws_a_warning() {
    let with =
        |mirror: &str, secrets: Value| render(json!({}), mirrors_for_all(json!([mirror])), json!({"secrets": secrets}));
    with("public.test", json!(["dockerconfig"])).exits(0).says(&["each login of the `dockerconfig` secret"]);
    with("public.test", json!([])).exits(0).hides("each login");
    with("http://127.0.0.1:30020", json!(["dockerconfig"])).exits(0).hides("each login");
}
