//! Azure Blob Storage and its logins, against mocks written from Microsoft's manuals.

use serde_json::json;

use crate::server::{Server, answer};
use crate::{Home, assert_fails, node, read, workstation};

const URL: &str = "azureblob://account/state/dir/a";

/// Its private blob holds the caller's token.
fn store() -> Server {
    Server::start(|request| {
        let refuse = |status, code| answer(status, "").header("x-ms-error-code", code);
        match (request.line.as_str(), request.header("authorization").strip_prefix("Bearer ")) {
            _ if request.header("x-ms-version") < "2017-11-09" => refuse(403, "AuthenticationFailed"),
            ("GET /public/a", None) => request.whole(b"public"),
            (_, None) => refuse(404, "ResourceNotFound"),
            ("GET /state/dir/a", Some(token)) => request.whole(token.as_bytes()),
            ("GET /state/missing", _) => refuse(404, "BlobNotFound"),
            _ => refuse(404, "ContainerNotFound"),
        }
    })
}

#[tokio::test]
async fn a_node_waits_for_its_identity_and_a_workstation_never_asks() {
    let metadata = Server::start(|request| {
        let path =
            "GET /metadata/identity/oauth2/token?api-version=2018-02-01&resource=https%3A%2F%2Fstorage.azure.com";
        match request.line.strip_prefix(path) {
            _ if request.number == 0 => answer(410, ""),
            Some("&client_id=pool") if request.header("metadata") == "true" => {
                answer(200, json!({"access_token": "identity", "expires_in": "3599"}))
            }
            _ => answer(400, json!({"error": "invalid_request"})),
        }
    });
    let store = store();
    let variables = [
        ("AZURE_STORAGE_SERVICE_ENDPOINT", &*store.origin),
        ("NODEUP_METADATA_URL", &metadata.origin),
        ("AZURE_CLIENT_ID", "pool"),
    ];
    assert_eq!(read(&workstation(&variables), "azureblob://account/public/a").await.unwrap(), "public");
    assert_fails(&workstation(&variables), URL, &["az login"]).await;
    assert!(metadata.seen().is_empty());
    let fetcher = node(&variables);
    assert_eq!(read(&fetcher, URL).await.unwrap(), "identity");
    assert!(read(&fetcher, "azureblob://account/state/missing").await.unwrap_err().is_not_found());
    assert_fails(&fetcher, "azureblob://account/other/a", &["ContainerNotFound"]).await;
    assert_eq!(metadata.seen().len(), 2);
    assert_fails(&node(&variables[..2]), URL, &["managed identity"]).await;
}

#[tokio::test]
async fn a_service_principal_and_the_command_line_give_a_token() {
    let issuer = Server::start(|request| {
        let grant = "&grant_type=client_credentials&client_id=app&scope=https%3A%2F%2Fstorage.azure.com%2F.default";
        match request.body.strip_suffix(grant).and_then(|proof| proof.rsplit('&').next()?.strip_suffix("=good")) {
            Some(proof) if request.line == "POST /tenant/oauth2/v2.0/token" => {
                answer(200, json!({"access_token": proof, "expires_in": 3599}))
            }
            _ => answer(401, json!({"error": "invalid_client", "error_description": request.body})),
        }
    });
    let (store, home) = (store(), Home::new());
    let arguments = "account get-access-token --resource https://storage.azure.com --output json";
    home.program("az", arguments, json!({"accessToken": "user"}));
    let using = |name, value: &str| {
        workstation(&[
            ("AZURE_STORAGE_SERVICE_ENDPOINT", &store.origin),
            ("AZURE_AUTHORITY_HOST", &issuer.origin),
            ("AZURE_TENANT_ID", "tenant"),
            ("AZURE_CLIENT_ID", "app"),
            (name, value),
        ])
    };
    for (fetcher, expected) in [
        (using("AZURE_CLIENT_SECRET", "good"), "client_secret"),
        (using("AZURE_FEDERATED_TOKEN_FILE", &home.write("token", "good")), "client_assertion"),
        (using("PATH", home.path()), "user"),
    ] {
        assert_eq!(read(&fetcher, URL).await.unwrap(), expected);
    }
    assert_fails(&using("AZURE_CLIENT_SECRET", "hunter2"), URL, &["invalid_client"]).await;
}
