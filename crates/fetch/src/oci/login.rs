//! Answers a registry's challenge, with the config's login or the one that `docker login` has stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_plan::api_host;
use nodeup_types::OciLocation;
use reqwest::Url;
use serde_json::Value;

use crate::http::{Client, Route};
use crate::login::{TokenService, invalid_login};
use crate::{Fault, Options};

const SERVICE: TokenService<'static> = TokenService { name: "the registry's token service", also_retries: &[] };
/// What `docker login` calls Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// Gives the value of an `Authorization` header, if there is one to give.
pub(super) async fn answer(
    client: &Client,
    location: &OciLocation<'_>,
    challenge: &str,
    is_local: bool,
) -> Result<Option<String>, Fault> {
    let basic = encoded_login(&client.options, location.host).map(|login| format!("Basic {login}"));
    if !challenge.to_ascii_lowercase().starts_with("bearer ") {
        return Ok(basic);
    }
    let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
    let realm =
        parameter("realm").and_then(|realm| Url::parse(realm).ok()).filter(|it| is_local || it.scheme() == "https");
    let mut url = realm.ok_or_else(|| Fault::Unusable("the registry names no token service that has https".into()))?;
    url.query_pairs_mut()
        .extend_pairs(parameter("service").map(|service| ("service", service)))
        .append_pair("scope", &format!("repository:{}:pull", location.repository));
    let request = client.for_route(Route::Ordinary)?.get(url);
    let request = basic.into_iter().fold(request, |request, login| request.header("authorization", login));
    let answer: Value = SERVICE.json(SERVICE.send(request).await?).await?;
    let token =
        answer["token"].as_str().or(answer["access_token"].as_str()).ok_or_else(|| invalid_login(SERVICE.name))?;
    Ok(Some(format!("Bearer {token}")))
}

fn encoded_login(options: &Options, host: &str) -> Option<String> {
    if let Some((name, password)) = options.registry_logins.get(api_host(host)) {
        return Some(STANDARD.encode([name.as_bytes(), b":", password.expose()].concat()));
    }
    let file = options.environment.path("DOCKER_CONFIG", ".docker")?.join("config.json");
    let stored: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    stored["auths"][if host == "docker.io" { DOCKER_HUB } else { host }]["auth"].as_str().map(str::to_owned)
}
