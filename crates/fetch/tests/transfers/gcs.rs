//! Google Cloud Storage and its logins, against mocks written from Google's manuals.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::server::{Server, answer, refuse};
use crate::{Home, assert_fails, node, read, workstation};

const URL: &str = "gs://state/dir/a b";

/// Its private object holds the caller's token.
fn store() -> Server {
    Server::start(|request| match (request.line.as_str(), request.header("authorization").strip_prefix("Bearer ")) {
        ("GET /state/public", None) => request.whole(b"public"),
        (_, None) => refuse(403, "AccessDenied"),
        ("GET /state/dir/a%20b", Some(token)) => request.whole(token.as_bytes()),
        _ => refuse(404, "NoSuchKey"),
    })
}

fn token(name: &str) -> Value {
    json!({"access_token": name, "expires_in": 3599, "token_type": "Bearer"})
}

#[tokio::test]
async fn a_node_waits_for_its_service_account_and_a_workstation_never_asks() {
    let metadata = Server::start(|request| match (request.line.as_str(), request.header("metadata-flavor")) {
        _ if request.number == 0 => answer(503, ""),
        ("GET /computeMetadata/v1/instance/service-accounts/default/token", "Google") => answer(200, token("instance")),
        _ => answer(403, ""),
    });
    let store = store();
    let variables =
        [("NODEUP_GCS_ENDPOINT", &*store.origin), ("GCE_METADATA_HOST", &metadata.origin["http://".len()..])];
    assert_eq!(read(&workstation(&variables), "gs://state/public").await.unwrap(), "public");
    assert_fails(&workstation(&variables), URL, &["gcloud auth application-default login"]).await;
    assert_fails(&node(&[variables[1], ("STORAGE_EMULATOR_HOST", &store.origin)]), URL, &["STORAGE_EMULATOR_HOST"])
        .await;
    assert!(metadata.seen().is_empty());
    let fetcher = node(&variables);
    assert_eq!(read(&fetcher, URL).await.unwrap(), "instance");
    assert!(read(&fetcher, "gs://state/missing").await.unwrap_err().is_not_found());
    assert_eq!(metadata.seen().len(), 2);
}

#[tokio::test]
async fn each_kind_of_default_credentials_gives_a_token() {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key_raw().to_vec());
    let issuer = Server::start(move |request| {
        let body = request.body.clone();
        if let Some(jwt) =
            body.strip_prefix("grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion=")
        {
            let (signed, signature) = jwt.rsplit_once('.').unwrap();
            public.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
            let claims: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap()).unwrap();
            assert_eq!(claims["aud"], format!("http://{}/file", request.header("host")));
            answer(200, token(claims["iss"].as_str().unwrap()))
        } else if body == "grant_type=refresh_token&client_id=id&client_secret=s&refresh_token=1%2F%2Fgood" {
            answer(200, token("user"))
        } else {
            answer(400, json!({"error": "invalid_grant", "error_description": body}))
        }
    });
    let (store, home) = (store(), Home::new());
    home.program("gcloud", "auth application-default print-access-token", "federated");
    let using = |file: Value| {
        home.write(".config/gcloud/application_default_credentials.json", file);
        let endpoints = [("NODEUP_GCS_ENDPOINT", &*store.origin), ("NODEUP_GOOGLE_TOKEN_ENDPOINT", &issuer.url)];
        workstation(&[endpoints, [("HOME", home.path()), ("PATH", home.path())]].concat())
    };
    let user =
        |token| json!({"type": "authorized_user", "client_id": "id", "client_secret": "s", "refresh_token": token});
    let robot = |key| json!({"type": "service_account", "client_email": "robot", "private_key": key});
    for (file, expected) in [
        (user("1//good"), "user"),
        (robot(key.serialize_pem()), "robot"),
        (json!({"type": "external_account"}), "federated"),
    ] {
        assert_eq!(read(&using(file), URL).await.unwrap(), expected);
    }
    assert_fails(&using(user("hunter2")), URL, &["invalid_grant", "gcloud auth"]).await;
    assert_fails(&using(robot("hunter2".into())), URL, &["no RSA key"]).await;
}
