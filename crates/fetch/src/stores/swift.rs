//! OpenStack Swift, with a token and an address from version 3 of Keystone.

use reqwest::Response;
use serde_json::{Value, json};

use super::openstack_settings::Settings;
use super::request::ObjectRequest;
use crate::http::{Client, Get, header};
use crate::login::{self, Expiring, TokenService};
use crate::{CloudError, Fault};

#[derive(Clone)]
pub(super) struct Session {
    /// This client trusts the CA in the OpenStack settings, which no other request should.
    client: reqwest::Client,
    account_url: String,
    token: String,
}

pub(super) async fn get(object: &ObjectRequest<'_>, session: Result<Session, CloudError>) -> Result<Response, Fault> {
    let Session { client, account_url, token } = session?;
    let url = format!("{}/{}/{}", account_url.trim_end_matches('/'), object.bucket, object.key);
    Get::new(&client, &url, object.conditions)?.header("x-auth-token", token).send().await
}

pub(super) async fn log_in(client: &Client) -> Result<Expiring<Session>, CloudError> {
    let environment = &client.options.environment;
    let settings = Settings::find(environment)?;
    let ca = settings.get(&["cacert"]).map(login::read).transpose()?.unwrap_or_default();
    let verifies = settings.verifies && !environment.is_on("KOPS_OS_TLS_INSECURE_SKIP_VERIFY");
    let client = client.with_roots(ca.as_bytes(), verifies)?;
    let given_url = environment.get("OS_STORAGE_URL");
    if let Some((url, token)) = given_url.zip(environment.get("OS_AUTH_TOKEN")) {
        return Ok((Session { client, account_url: url.into(), token: token.into() }, None));
    }

    let base = settings.require(&["auth_url"])?.trim_end_matches('/');
    let base = base.trim_end_matches("/v3").trim_end_matches("/v2.0");
    let request = client.post(format!("{base}/v3/auth/tokens")).json(&json!({"auth": authentication(&settings)?}));
    let keystone = TokenService { name: "Keystone", also_retries: &[] };
    let remedy = format!("check the login in {}", settings.origin);
    let response = keystone.send(request).await.map_err(|fault| fault.with_remedy(&remedy))?;
    let token = header(&response, "x-subject-token").ok_or_else(|| login::invalid_login("Keystone"))?.to_owned();
    let answer: Value = keystone.json(response).await?;
    let account_url = given_url.map_or_else(|| listed_url(&answer["token"]["catalog"], &settings), Ok)?.into();
    Ok((Session { client, account_url, token }, answer["token"]["expires_at"].as_str().map(login::time_until)))
}

fn authentication(settings: &Settings) -> Result<Value, CloudError> {
    // gophercloud, which kOps uses, has one domain for both the user and the project.
    let domain = |owners: [&str; 3]| {
        let named = |owner| {
            ["id", "name"]
                .into_iter()
                .find_map(|by| Some(json!({by: settings.get(&[&format!("{owner}domain_{by}")])?})))
        };
        owners.into_iter().find_map(named).unwrap_or_else(|| json!({"id": "default"}))
    };
    let user = || match settings.get(&["user_id", "userid"]) {
        Some(id) => Ok(json!({"id": id})),
        None => {
            Ok(json!({"name": settings.require(&["username", "user"])?, "domain": domain(["user_", "", "project_"])}))
        }
    };
    if let Some(secret) = settings.get(&["application_credential_secret"]) {
        let credential = match settings.get(&["application_credential_id"]) {
            Some(id) => json!({"id": id, "secret": secret}),
            None => {
                json!({"name": settings.require(&["application_credential_name"])?, "user": user()?, "secret": secret})
            }
        };
        // An application credential is bound to its project, and Keystone refuses a scope beside it.
        return Ok(json!({"identity": {"methods": ["application_credential"], "application_credential": credential}}));
    }
    let identity = match settings.get(&["token"]) {
        Some(token) if settings.get(&["password"]).is_none() => json!({"methods": ["token"], "token": {"id": token}}),
        _ => {
            let mut user: Value = user()?;
            user["password"] = settings.require(&["password"])?.into();
            json!({"methods": ["password"], "password": {"user": user}})
        }
    };
    let project = match (settings.get(&["project_id", "tenant_id"]), settings.get(&["project_name", "tenant_name"])) {
        (Some(id), _) => json!({"id": id}),
        (None, Some(name)) => json!({"name": name, "domain": domain(["project_", "", "user_"])}),
        (None, None) => return Ok(json!({"identity": identity})),
    };
    Ok(json!({"identity": identity, "scope": {"project": project}}))
}

fn listed_url<'a>(catalog: &'a Value, settings: &Settings) -> Result<&'a str, CloudError> {
    // kOps' user data may leave the region in quotes.
    let region = settings.get(&["region_name", "region"]).map(|region| region.trim_matches('\''));
    let interface = settings.get(&["interface", "endpoint_type", "availability"]).unwrap_or("public");
    let interface = interface.trim_end_matches("URL");
    let kind = settings.get(&["service_type"]).unwrap_or("object-store");
    let services = catalog.as_array().into_iter().flatten().filter(|service| {
        service["type"] == kind && settings.get(&["service_name"]).is_none_or(|name| service["name"] == name)
    });
    let endpoint = services.filter_map(|service| service["endpoints"].as_array()).flatten().find(|endpoint| {
        let is_in = |region: &str| endpoint["region_id"] == region || endpoint["region"] == region;
        endpoint["interface"] == interface && region.is_none_or(is_in)
    });
    endpoint.and_then(|endpoint| endpoint["url"].as_str()).ok_or_else(|| {
        let (region, origin) = (region.unwrap_or("any region"), &settings.origin);
        CloudError::permanent(format!(
            "Keystone lists no {interface} {kind} in {region}; check the project and the region in {origin}"
        ))
    })
}
