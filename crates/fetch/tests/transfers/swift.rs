//! Swift and Keystone, against a mock written from their API references.

use serde_json::{Value, json};

use crate::server::{Server, answer};
use crate::{Home, assert_fails, read, workstation};

const URL: &str = "swift://state/dir/a";

/// One server for both services. The object holds the account's name. The first token has been revoked.
fn cloud() -> Server {
    Server::start(|request| {
        let endpoint = |region, interface| {
            let url = format!("http://{}/v1/{region}-{interface}", request.header("host"));
            json!({"region_id": region, "interface": interface, "url": url})
        };
        let endpoints = [endpoint("one", "internal"), endpoint("one", "public"), endpoint("two", "public")];
        let catalog = json!([
            {"type": "compute", "endpoints": [endpoint("nova", "public")]},
            {"type": "object-store", "endpoints": endpoints},
        ]);
        match request.line.strip_prefix("GET /v1/").and_then(|path| path.split_once('/')) {
            None if request.line == "POST /v3/auth/tokens" && !request.body.contains("hunter2") => {
                let body = json!({"token": {"expires_at": "2100-01-01T00:00:00.000000Z", "catalog": catalog}});
                answer(201, body).header("X-Subject-Token", format!("token-{}", request.number))
            }
            _ if matches!(request.header("x-auth-token"), "" | "token-0") => answer(401, ""),
            Some((account, "state/dir/a")) => request.whole(account.as_bytes()),
            _ => answer(404, ""),
        }
    })
}

fn last_login(cloud: &Server) -> Value {
    let request = cloud.seen().into_iter().rfind(|request| request.line.starts_with("POST")).unwrap();
    serde_json::from_str::<Value>(&request.body).unwrap()["auth"].take()
}

fn password_login(domain: Value) -> Value {
    json!({
        "identity": {"methods": ["password"], "password": {"user": {"name": "me", "password": "0123", "domain": domain}}},
        "scope": {"project": {"name": "k8s", "domain": domain}},
    })
}

#[tokio::test]
async fn the_variables_that_kops_writes_log_in_and_a_revoked_token_is_renewed() {
    let cloud = cloud();
    let auth_url = format!("{}/v3/", cloud.origin);
    let base =
        [("OS_AUTH_URL", &*auth_url), ("OS_REGION_NAME", "'two'"), ("OS_PROJECT_NAME", "k8s"), ("OS_TENANT_ID", "")];
    let using = |more: &[(&str, &str)]| workstation(&[&base, more].concat());
    let fetcher = using(&[("OS_USERNAME", "me"), ("OS_PASSWORD", "0123"), ("OS_DOMAIN_NAME", "corp")]);
    assert_eq!(read(&fetcher, URL).await.unwrap(), "two-public");
    assert!(read(&fetcher, "swift://state/missing").await.unwrap_err().is_not_found());
    assert_eq!((cloud.seen().len(), last_login(&cloud)), (5, password_login(json!({"name": "corp"}))));

    let credential = [("OS_APPLICATION_CREDENTIAL_ID", "id"), ("OS_APPLICATION_CREDENTIAL_SECRET", "s")];
    assert_eq!(read(&using(&credential), URL).await.unwrap(), "two-public");
    let identity =
        json!({"methods": ["application_credential"], "application_credential": {"id": "id", "secret": "s"}});
    assert_eq!(last_login(&cloud), json!({"identity": identity}));

    assert_fails(&using(&[credential[0], credential[1], ("OS_REGION_NAME", "three")]), URL, &["in three"]).await;
    assert_fails(&using(&[("OS_USERNAME", "me"), ("OS_PASSWORD", "hunter2")]), URL, &["401", "OS_*"]).await;
    assert_fails(&using(&[("OS_USERNAME", "me")]), URL, &["no password"]).await;
    assert_fails(&workstation(&[]), URL, &["no OpenStack login"]).await;
    let given = [("OS_STORAGE_URL", &*format!("{}/v1/given", cloud.origin)), ("OS_AUTH_TOKEN", "token")];
    assert_eq!(read(&workstation(&given), URL).await.unwrap(), "given");
}

#[tokio::test]
async fn a_login_may_be_in_clouds_yaml_or_in_the_file_of_kops() {
    let (cloud, home) = (cloud(), Home::new());
    let url = &cloud.origin;
    let clouds = format!(
        "clouds:\n  lab:\n    auth: {{auth_url: '{url}', username: me, project_name: k8s}}\n    \
         region_name: one\n    interface: internal\n    identity_api_version: 3\n"
    );
    home.write(".config/openstack/clouds.yaml", clouds);
    home.write(".config/openstack/secure.yaml", "clouds: {lab: {auth: {password: 0123}}}");
    let using = |name| {
        workstation(&[
            ("HOME", home.path()),
            ("OS_CLOUD", name),
            ("OS_PROJECT_ID", if name.is_empty() { "" } else { "other" }),
        ])
    };
    assert_eq!(read(&using("lab"), URL).await.unwrap(), "one-internal");
    assert_eq!(last_login(&cloud), password_login(json!({"id": "default"})));
    assert_fails(&using("typo"), URL, &["no cloud \"typo\""]).await;
    home.write(".config/openstack/secure.yaml", "clouds:\n  lab: {verify: hunter2}");
    assert_fails(&using("lab"), URL, &["secure.yaml:2"]).await;

    let file = format!(
        "[Default]\nidentity={url}\nuser=me\npassword=0123\ndomain_id=d\ntenant_name=k8s\n[Swift]\nregion=two\n"
    );
    home.write(".openstack/config", file);
    assert_eq!(read(&using(""), URL).await.unwrap(), "two-public");
    assert_eq!(last_login(&cloud), password_login(json!({"id": "d"})));
}
