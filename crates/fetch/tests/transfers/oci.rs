//! Files in a registry, behind a token service.

use nodeup_types::Sha256Digest;
use serde_json::json;

use crate::server::{Server, answer};
use crate::{Home, assert_fails, read, workstation};

/// Its blobs are on another server, as those of most registries are.
fn registry(store: &Server) -> Server {
    let store = store.origin.clone();
    Server::start(move |request| {
        let layer = |name: &str| json!({"digest": format!("sha256:{}", Sha256Digest::of(name)), "annotations": {"org.opencontainers.image.title": name}});
        let challenge = format!("Bearer realm=\"http://{}/token\",service=\"it\"", request.header("host"));
        match (request.line.as_str(), request.header("authorization")) {
            // me:hunter2
            ("GET /token?service=it&scope=repository%3Aa%2Fb%3Apull", "Basic bWU6aHVudGVyMg==") => {
                answer(200, json!({"token": "t"}))
            }
            (_, authorization) if authorization != "Bearer t" => answer(401, "").header("WWW-Authenticate", challenge),
            ("GET /v2/a/b/manifests/single", _) => answer(200, json!({"layers": [layer("one")]})),
            ("GET /v2/a/b/manifests/index", _) => answer(200, json!({"manifests": []})),
            (line, _) if line.contains("/manifests/") => answer(200, json!({"layers": [layer("one"), layer("two")]})),
            (line, _) => answer(307, "").header("Location", format!("{store}/{}", line.rsplit(':').next().unwrap())),
        }
    })
}

#[tokio::test]
async fn a_file_is_found_by_its_title_with_dockers_login_which_the_store_never_sees() {
    let store = Server::start(|request| {
        let name = ["one", "two"].into_iter().find(|name| request.line.ends_with(&Sha256Digest::of(name).to_string()));
        answer(if request.header("authorization").is_empty() { 200 } else { 400 }, name.unwrap())
    });
    let (registry, home) = (registry(&store), Home::new());
    let host = registry.origin.trim_start_matches("http://");
    let url = |rest: &str| format!("oci://{host}/a/b{rest}");
    let fetcher = workstation(&[("HOME", home.path())]);
    assert_fails(&fetcher, &url(":single"), &["token service answered 401"]).await;

    home.write(".docker/config.json", json!({"auths": {host: {"auth": "bWU6aHVudGVyMg=="}}}));
    assert_eq!(read(&fetcher, &url(":single")).await.unwrap(), "one");
    assert_eq!(read(&fetcher, &url(":both#two")).await.unwrap(), "two");
    assert_fails(&fetcher, &url(":both"), &["\"one\", \"two\"", "#NAME"]).await;
    assert_fails(&fetcher, &url(":index"), &["%p"]).await;
    assert_fails(&fetcher, &url(&format!("@sha256:{}#one", "0".repeat(64))), &["was expected"]).await;
}
