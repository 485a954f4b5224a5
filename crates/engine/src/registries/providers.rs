//! Runs the kubelet's credential providers, as the kubelet would for a pod with no service account.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use nodeup_host::images::Login;
use nodeup_plan::{KUBELET_UNIT, matches_image};
use nodeup_types::{NodePath, Secret};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::split_image;
use crate::Context;

/// The kubelet's own limit.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Config {
    providers: Vec<Provider>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Provider {
    name: String,
    api_version: String,
    match_images: Vec<String>,
    args: Vec<String>,
    env: Vec<Variable>,
    token_attributes: Value,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Response {
    auth: Option<BTreeMap<String, Account>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    username: String,
    password: String,
}

pub struct ProvidedLogin {
    pub login: Login,
    /// The `matchImages` of the provider that gave it.
    pub patterns: Vec<String>,
}

/// Those that the kubelet would ask for an image.
pub fn matching(context: &Context<'_>, image: &str) -> Vec<Provider> {
    let config = context.plan.credential_providers.as_ref().and_then(|place| context.planned().read(&place.config));
    let config = config.and_then(|text| serde_saphyr::from_slice::<Config>(&text).ok());
    let (name, mut providers) = (without_tag(image), config.map(|config| config.providers).unwrap_or_default());
    providers.retain(|provider| {
        provider.match_images.iter().any(|pattern| matches_image(pattern, &name))
            && provider.token_attributes["requireServiceAccount"] != true
    });
    providers
}

fn without_tag(image: &str) -> String {
    let (registry, repository, _) = split_image(image);
    format!("{registry}/{repository}")
}

/// What the matching providers have for an image, the most specific first, or why one failed.
pub async fn ask(context: &Context<'_>, image: &str) -> Vec<Result<ProvidedLogin, String>> {
    let Some(place) = &context.plan.credential_providers else { return Vec::new() };
    let (name, mut answers) = (without_tag(image), Vec::new());
    for provider in matching(context, image) {
        match provider.run(context, &place.directory, &name).await {
            Ok(accounts) => {
                let fitting = accounts.into_iter().rev().filter(|(key, _)| is_for(key, &name));
                answers.extend(fitting.map(|(_, Account { username, password })| {
                    let login = Login { username, password: Secret::new(password), host: None };
                    Ok(ProvidedLogin { login, patterns: provider.match_images.clone() })
                }));
            }
            Err(cause) => answers.push(Err(format!("the credential provider {} {cause}", provider.name))),
        }
    }
    answers
}

/// The kubelet reads the key as Docker does, so it may have a scheme and the API's version.
fn is_for(key: &str, image: &str) -> bool {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).replacen("/v1/", "/", 1).replacen("/v2/", "/", 1);
    let key = key.trim_end_matches('/');
    matches_image(key, image) || key == "index.docker.io" && image.starts_with("docker.io/")
}

impl Provider {
    /// Its output is a secret, so no error quotes that.
    async fn run(
        &self,
        context: &Context<'_>,
        directory: &NodePath,
        image: &str,
    ) -> Result<BTreeMap<String, Account>, String> {
        let request = json!({"apiVersion": self.api_version, "kind": "CredentialProviderRequest", "image": image});
        let program = directory.join(&self.name);
        let mut command = Command::new(program.as_str());
        command.args(&self.args).envs(context.planned().environment(KUBELET_UNIT));
        command.envs(self.env.iter().map(|variable| (&variable.name, &variable.value)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let running = async {
            let mut child = command.spawn()?;
            if let Some(mut input) = child.stdin.take() {
                // It need not read the request.
                _ = input.write_all(format!("{request}\n").as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(TIMEOUT, running).await.map_err(|_| "did not end in a minute")?;
        let output = output.map_err(|error| format!("cannot be run as {program}: {error}"))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or_default().to_owned();
            let values = self.env.iter().map(|variable| &variable.value).filter(|value| !value.is_empty());
            let said: String = values.fold(said, |said, value| said.replace(value, "***")).chars().take(400).collect();
            return Err(format!("failed with {}: {said}", output.status));
        }
        let response: Response =
            serde_json::from_slice(&output.stdout).map_err(|_| "printed no CredentialProviderResponse")?;
        Ok(response.auth.unwrap_or_default())
    }
}
