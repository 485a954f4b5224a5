//! Finds credentials in the order of AWS's own tools: environment variables, a web identity, a profile, a container's
//! role, and the instance's role.

use super::Credentials;
use super::metadata::Metadata;
use super::settings::{self, profile};
use crate::encoding::{form, xml_element};
use crate::http::{Client, Route};
use crate::login::{self, Expiring, TokenService};
use crate::{CloudError, Environment, Options};

const HOW_TO_LOG_IN: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
/// If a profile has one of these settings, only the AWS CLI can resolve its keys.
const NEEDS_CLI: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

pub(crate) async fn find(client: &Client) -> Result<Expiring<Credentials>, CloudError> {
    let credentials = if let Some(credentials) = from_variables(&client.options.environment)? {
        credentials
    } else if let Some(credentials) = from_web_identity(client).await? {
        credentials
    } else if let Some(credentials) = from_profile(&client.options).await? {
        credentials
    } else if let Some(credentials) = from_container(client).await? {
        credentials
    } else if let Some(metadata) = Metadata::of(client) {
        let remedy = format!("give the instance an IAM role, or {HOW_TO_LOG_IN}");
        metadata.credentials().await.map_err(|fault| fault.mark_absent().with_remedy(&remedy))?
    } else {
        return Err(CloudError::permanent("there is no AWS login").mark_absent().with_remedy(HOW_TO_LOG_IN));
    };
    let lifetime = credentials.expiration.as_deref().map(login::time_until);
    Ok((credentials, lifetime))
}

fn from_variables(environment: &Environment) -> Result<Option<Credentials>, CloudError> {
    match (environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY")) {
        (Some(id), Some(secret)) => Ok(Some(Credentials::new(id, secret, environment.get("AWS_SESSION_TOKEN")))),
        (None, None) => Ok(None),
        _ => Err(CloudError::permanent("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both")),
    }
}

async fn from_profile(options: &Options) -> Result<Option<Credentials>, CloudError> {
    let (name, settings) = profile(&options.environment)?;
    let setting = |key: &str| settings.get(key).map(String::as_str);
    if !NEEDS_CLI.iter().any(|key| settings.contains_key(*key)) {
        let keys = setting("aws_access_key_id").zip(setting("aws_secret_access_key"));
        let (None, Some(process)) = (keys, setting("credential_process")) else {
            return Ok(keys.map(|(id, secret)| Credentials::new(id, secret, setting("aws_session_token"))));
        };
        let source = format!("the credential_process of the profile {name:?}");
        let output = login::output_of(options.environment.command("/bin/sh").args(["-c", process])).await;
        return login::parse(&source, &output.map_err(|fault| fault.with_remedy(&format!("check {source}")))?)
            .map(Some);
    }
    let mut aws = options.environment.command("aws");
    aws.args(["configure", "export-credentials", "--format", "process", &format!("--profile={name}")]);
    if !options.may_ask_metadata {
        aws.env("AWS_EC2_METADATA_DISABLED", "true");
    }
    let remedy = format!("the profile {name:?} needs version 2 of AWS's command line, and for SSO `aws sso login`");
    login::parse("`aws`", &login::output_of(&mut aws).await.map_err(|fault| fault.with_remedy(&remedy))?).map(Some)
}

async fn from_web_identity(client: &Client) -> Result<Option<Credentials>, CloudError> {
    let environment = &client.options.environment;
    let Some((file, role)) = environment.get("AWS_WEB_IDENTITY_TOKEN_FILE").zip(environment.get("AWS_ROLE_ARN")) else {
        return Ok(None);
    };
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", environment.get("AWS_ROLE_SESSION_NAME").unwrap_or("nodeup")),
        ("WebIdentityToken", &login::read(file)?),
    ];
    let region = settings::region(environment).unwrap_or_else(|| settings::DEFAULT_REGION.into());
    let request =
        form(client.for_route(Route::Ordinary)?.post(settings::endpoint(environment, "sts", &region)), &fields);
    let sts = TokenService { name: "AWS STS", also_retries: &[] };
    let answer =
        sts.send(request).await.map_err(|fault| fault.with_remedy("check AWS_ROLE_ARN and whom the role trusts"))?;
    let answer = sts.text(answer).await?;
    let field = |name| xml_element(&answer, name);
    let (id, secret) = (field("AccessKeyId").zip(field("SecretAccessKey")))
        .ok_or_else(|| CloudError::permanent("AWS STS gave something that is no login"))?;
    let expiration = field("Expiration").map(str::to_owned);
    Ok(Some(Credentials { expiration, ..Credentials::new(id, secret, field("SessionToken")) }))
}

/// These variables are set only where the service exists, so it may be asked even on a workstation.
async fn from_container(client: &Client) -> Result<Option<Credentials>, CloudError> {
    let environment = &client.options.environment;
    let relative = environment.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    let relative = relative.map(|path| format!("http://169.254.170.2{path}"));
    let Some(url) = relative.as_deref().or(environment.get("AWS_CONTAINER_CREDENTIALS_FULL_URI")) else {
        return Ok(None);
    };
    let token = environment.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(login::read).transpose()?;
    let mut request =
        client.for_route(if url.starts_with("https:") { Route::Ordinary } else { Route::Metadata })?.get(url);
    if let Some(token) = token.as_deref().or(environment.get("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        request = request.header("authorization", token);
    }
    let service = TokenService { name: "the container's credential service", also_retries: &[] };
    service.json(service.send(request).await?).await.map(Some)
}
