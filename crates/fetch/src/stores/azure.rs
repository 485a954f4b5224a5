//! Azure Blob Storage, with a token from Entra ID.

use reqwest::Response;
use serde_json::Value;

use super::request::ObjectRequest;
use crate::encoding::{escape, form};
use crate::http::{Client, Route};
use crate::login::{self, DEFAULT_LIFETIME, Expiring, TokenService};
use crate::{CloudError, Fault};

const RESOURCE: &str = "https://storage.azure.com";
const API_VERSION: &str = "2021-08-06";

pub(super) async fn get(object: &ObjectRequest<'_>, token: Result<String, CloudError>) -> Result<Response, Fault> {
    let endpoint = object.client.options.environment.endpoint("AZURE_STORAGE_SERVICE_ENDPOINT", "https");
    let endpoint = endpoint.unwrap_or_else(|| format!("https://{}.blob.core.windows.net", object.bucket));
    object.with_token(&format!("{endpoint}/{}", object.key), token)?.header("x-ms-version", API_VERSION).send().await
}

/// Tries the sources in the order of Azure's own libraries: a service principal, a managed identity, and the CLI.
pub(super) async fn log_in(client: &Client) -> Result<Expiring<String>, CloudError> {
    if let Some(token) = from_service_principal(client).await? {
        return Ok(token);
    }
    let mut missing_login = None;
    if client.options.may_ask_metadata {
        match from_metadata(client).await {
            Ok(token) => return Ok(token),
            Err(fault) => missing_login = Some(fault.with_remedy("give the machine a managed identity")),
        }
    }
    let remedy = "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";
    from_command_line(client)
        .await
        .map_err(|fault| missing_login.unwrap_or_else(|| fault.with_remedy(remedy)).mark_absent())
}

async fn from_service_principal(client: &Client) -> Result<Option<Expiring<String>>, CloudError> {
    let environment = &client.options.environment;
    let assertion;
    let mut fields = match (environment.get("AZURE_CLIENT_SECRET"), environment.get("AZURE_FEDERATED_TOKEN_FILE")) {
        (Some(secret), _) => vec![("client_secret", secret)],
        (None, Some(file)) => {
            assertion = login::read(file)?;
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            vec![("client_assertion_type", kind), ("client_assertion", &assertion)]
        }
        (None, None) => return Ok(None),
    };
    let (tenant, id) =
        (environment.get("AZURE_TENANT_ID").zip(environment.get("AZURE_CLIENT_ID"))).ok_or_else(|| {
            CloudError::permanent("a service principal needs AZURE_TENANT_ID and AZURE_CLIENT_ID; set both")
        })?;
    let scope = format!("{RESOURCE}/.default");
    fields.extend([("grant_type", "client_credentials"), ("client_id", id), ("scope", &scope)]);
    let authority = environment.endpoint("AZURE_AUTHORITY_HOST", "https");
    let authority = authority.as_deref().unwrap_or("https://login.microsoftonline.com");
    let request = client.for_route(Route::Ordinary)?.post(format!("{authority}/{}/oauth2/v2.0/token", escape(tenant)));
    let token = TokenService { name: "Entra ID", also_retries: &[] }.token(form(request, &fields)).await;
    token.map(Some).map_err(|fault| fault.with_remedy("check the service principal in the AZURE_* variables"))
}

async fn from_metadata(client: &Client) -> Result<Expiring<String>, CloudError> {
    let environment = &client.options.environment;
    let endpoint = environment.metadata_url(None);
    let identity = environment.get("AZURE_CLIENT_ID").map(|id| format!("&client_id={}", escape(id)));
    let query = format!("api-version=2018-02-01&resource={}{}", escape(RESOURCE), identity.unwrap_or_default());
    let request = client.for_route(Route::Metadata)?.get(format!("{endpoint}/metadata/identity/oauth2/token?{query}"));
    // It answers these two while it is being updated.
    TokenService { name: "Azure's metadata service", also_retries: &[404, 410] }
        .token(request.header("metadata", "true"))
        .await
}

async fn from_command_line(client: &Client) -> Result<Expiring<String>, CloudError> {
    let mut az = client.options.environment.command("az");
    az.args(["account", "get-access-token", "--resource", RESOURCE, "--output", "json"]);
    let answer: Value = login::parse("`az`", &login::output_of(&mut az).await?)?;
    Ok((answer["accessToken"].as_str().ok_or_else(|| login::invalid_login("`az`"))?.into(), Some(DEFAULT_LIFETIME)))
}
