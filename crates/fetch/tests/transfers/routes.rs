//! Where a request and its credentials go: redirects and proxies.

use nodeup_fetch::{Fetcher, Options};

use crate::server::{Server, answer};
use crate::{assert_fails, options, read, workstation};

fn proxied(url: &str) -> Options {
    Options { proxy: Some(url.into()), ..options(&[]) }
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_on_their_own_host() {
    let other = Server::start(|request| match request.line.as_str() {
        "GET /file" => answer(307, "").header("Location", "/again"),
        _ => request.whole(b"content"),
    });
    let onward = other.url.clone();
    let home = Server::start(move |request| match request.line.as_str() {
        "GET /moved" => answer(302, "").header("Location", &onward),
        _ => answer(301, "").header("Location", "/moved"),
    });
    let fetcher = workstation(&[
        ("NODEUP_GCS_ENDPOINT", &home.url),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "token"),
        ("OS_STORAGE_URL", &home.url),
        ("OS_AUTH_TOKEN", "key"),
    ]);
    for url in ["gs://bucket/file", "swift://bucket/file", &home.url.replace("//", "//user:pw@")] {
        assert_eq!(read(&fetcher, url).await.unwrap(), "content");
    }
    let sent = |server: &Server| -> Vec<_> {
        server
            .seen()
            .iter()
            .map(|seen| format!("{}|{}", seen.header("x-auth-token"), seen.header("authorization")))
            .collect()
    };
    assert_eq!(
        sent(&home),
        ["|Bearer token", "|Bearer token", "key|", "key|", "|Basic dXNlcjpwdw==", "|Basic dXNlcjpwdw=="]
    );
    assert_eq!(sent(&other), ["|"; 6]);
}

#[tokio::test]
async fn a_redirect_loop_or_a_redirect_to_a_file_is_not_retried() {
    for (location, cause, requests) in [("/file", "too many times", 11), ("file:///nonexistent", "no http or https", 1)]
    {
        let server = Server::start(move |_| answer(302, "").header("Location", location));
        assert_fails(&workstation(&[]), &server.url, &[cause]).await;
        assert_eq!(server.requests().len(), requests);
    }
}

#[tokio::test]
async fn an_explicit_proxy_wins_over_the_environment_and_gets_its_login() {
    let (proxy, near) = (Server::serving(b"proxied".into()), Server::serving(b"direct".into()));
    let fetcher = Fetcher::new(proxied(&proxy.origin.replace("//", "//user:pw@")));
    assert_eq!(read(&fetcher, "http://files.invalid/a").await.unwrap(), "proxied");
    assert_eq!(read(&fetcher, &near.url).await.unwrap(), "direct");
    let [seen] = proxy.seen().try_into().unwrap();
    assert_eq!(
        (seen.line.as_str(), seen.header("proxy-authorization")),
        ("GET http://files.invalid/a", "Basic dXNlcjpwdw==")
    );
}

#[tokio::test]
async fn a_proxy_that_refuses_its_login_is_named_and_not_retried() {
    let proxy = Server::start(|_| answer(407, ""));
    let fetcher = Fetcher::new(proxied(&proxy.origin.replace("//", "//user:hunter2@")));
    for url in ["http://files.invalid/a", "https://files.invalid/a"] {
        assert_fails(&fetcher, url, &["proxy", "login"]).await;
    }
    assert_eq!(proxy.requests().len(), 2);
}

#[tokio::test]
async fn a_bad_proxy_or_root_is_refused_by_name() {
    let server = Server::serving(b"content".into());
    assert_fails(&Fetcher::new(proxied("http://user:hunter2@[")), &server.url, &["proxy's address"]).await;
    assert_fails(&Fetcher::new(Options { extra_roots: "hunter2".into(), ..options(&[]) }), &server.url, &["PEM"]).await;
}

/// A connection to 0.0.0.0 stays on this machine but, unlike one to loopback, does not bypass the proxy by itself.
#[tokio::test]
async fn hosts_in_no_proxy_bypass_the_proxy() {
    let (proxy, store) = (Server::serving(b"proxied".into()), Server::serving(b"direct".into()));
    let address = store.origin.replace("http://127.0.0.1", "0.0.0.0");
    for (list, answer) in [(address.as_str(), "direct"), ("0.0.0.0:1", "proxied")] {
        let fetcher = workstation(&[("http_proxy", &proxy.origin), ("NO_PROXY", list)]);
        assert_eq!(read(&fetcher, &format!("http://{address}/file")).await.unwrap(), answer);
    }
}
