//! Google Cloud Storage, through its XML API, with application default credentials.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::Response;
use serde_json::{Value, json};

use super::request::ObjectRequest;
use crate::encoding::form;
use crate::http::{Client, Route};
use crate::login::{self, DEFAULT_LIFETIME, Expiring, TokenService};
use crate::{CloudError, Environment, Fault};

const HOW_TO_LOG_IN: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";
const TOKEN_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_only";

pub(super) async fn get(object: &ObjectRequest<'_>, token: Result<String, CloudError>) -> Result<Response, Fault> {
    let environment = &object.client.options.environment;
    let endpoint = environment.endpoint("STORAGE_EMULATOR_HOST", "http");
    let endpoint = endpoint.or_else(|| environment.endpoint("NODEUP_GCS_ENDPOINT", "https"));
    let endpoint = endpoint.as_deref().unwrap_or("https://storage.googleapis.com");
    object.with_token(&format!("{endpoint}/{}/{}", object.bucket, object.key), token)?.send().await
}

pub(super) async fn log_in(client: &Client) -> Result<Expiring<String>, CloudError> {
    let environment = &client.options.environment;
    if environment.get("STORAGE_EMULATOR_HOST").is_some() {
        Err(CloudError::permanent("no login is sent to STORAGE_EMULATOR_HOST; unset it").mark_absent())
    } else if let Some(token) = environment.get("GOOGLE_OAUTH_ACCESS_TOKEN") {
        Ok((token.into(), None))
    } else if let Some(path) = credentials_file(environment) {
        from_file(client, &path).await.map_err(|fault| fault.with_remedy(HOW_TO_LOG_IN))
    } else if client.options.may_ask_metadata {
        let remedy = "give the instance a service account, or set GOOGLE_APPLICATION_CREDENTIALS";
        from_metadata(client).await.map_err(|fault| fault.mark_absent().with_remedy(remedy))
    } else {
        Err(CloudError::permanent("there is no Google login").mark_absent().with_remedy(HOW_TO_LOG_IN))
    }
}

fn credentials_file(environment: &Environment) -> Option<PathBuf> {
    environment.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(|| {
        let directory = environment.path("CLOUDSDK_CONFIG", ".config/gcloud")?;
        Some(directory.join("application_default_credentials.json")).filter(|path| path.exists())
    })
}

async fn from_file(client: &Client, path: &Path) -> Result<Expiring<String>, CloudError> {
    let (environment, name) = (&client.options.environment, path.display().to_string());
    let file: Value = login::parse(&name, &login::read(path)?)?;
    let field = |key: &str| file[key].as_str().ok_or_else(|| CloudError::permanent(format!("{name} has no `{key}`")));
    let endpoint =
        environment.get("NODEUP_GOOGLE_TOKEN_ENDPOINT").or(field("token_uri").ok()).unwrap_or(TOKEN_ENDPOINT);
    let request = client.for_route(Route::Ordinary)?.post(endpoint);
    let request = match field("type")? {
        "authorized_user" => {
            let [id, secret, token] = ["client_id", "client_secret", "refresh_token"].map(|key| Ok((key, field(key)?)));
            form(request, &[("grant_type", "refresh_token"), id?, secret?, token?])
        }
        "service_account" => {
            let assertion = assertion(field("client_email")?, field("private_key")?, endpoint)
                .ok_or_else(|| CloudError::permanent(format!("the `private_key` in {name} is no RSA key")))?;
            form(request, &[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)])
        }
        // The other types, such as federation and impersonation, are left to gcloud, which reads the same file.
        _ => {
            let mut gcloud = environment.command("gcloud");
            gcloud.args(["auth", "application-default", "print-access-token"]);
            gcloud.env("CLOUDSDK_CORE_CHECK_GCE_METADATA", client.options.may_ask_metadata.to_string());
            return Ok((login::output_of(&mut gcloud).await?, Some(DEFAULT_LIFETIME)));
        }
    };
    TokenService { name: "Google's token service", also_retries: &[] }.token(request).await
}

/// Returns a JWT that is signed with the service account's key.
fn assertion(account: &str, pem: &str, audience: &str) -> Option<String> {
    let der = pem::parse(pem).ok()?.into_contents();
    let key = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let claims = json!({"iss": account, "scope": SCOPE, "aud": audience, "iat": now, "exp": now + 3600});
    let signed =
        [json!({"alg": "RS256", "typ": "JWT"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

async fn from_metadata(client: &Client) -> Result<Expiring<String>, CloudError> {
    let endpoint = client.options.environment.metadata_url(Some("GCE_METADATA_HOST"));
    let url = format!("{endpoint}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = client.for_route(Route::Metadata)?.get(url).header("metadata-flavor", "Google");
    TokenService { name: "Google's metadata service", also_retries: &[] }.token(request).await
}
