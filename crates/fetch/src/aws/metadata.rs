//! Reads the instance's role credentials and region from version 2 of the metadata service.

use nodeup_types::redact_url;

use super::{Credentials, settings};
use crate::http::{Client, Route};
use crate::login::TokenService;
use crate::{CloudError, Environment};

/// Returns the address of the instance metadata service without a trailing slash, or None if it is turned off.
pub fn metadata_endpoint(environment: &Environment) -> Option<&str> {
    let mode = environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE");
    let is_ipv6 = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("IPv6"));
    let default = if is_ipv6 { "http://[fd00:ec2::254]" } else { "http://169.254.169.254" };
    let endpoint = environment.first(&["AWS_EC2_METADATA_SERVICE_ENDPOINT", "NODEUP_METADATA_URL"]).unwrap_or(default);
    (!environment.is_on("AWS_EC2_METADATA_DISABLED")).then(|| endpoint.trim_end_matches('/'))
}

pub(crate) async fn find_region(client: &Client) -> Result<String, CloudError> {
    match (settings::region(&client.options.environment), Metadata::of(client)) {
        (Some(region), _) => Ok(region),
        (None, Some(metadata)) => metadata.get(&metadata.session().await?, "placement/region").await,
        (None, None) => Err(CloudError::permanent("there is no AWS region; set AWS_REGION")),
    }
}

pub(super) struct Metadata<'a> {
    client: &'a Client,
    endpoint: &'a str,
    name: String,
}

impl<'a> Metadata<'a> {
    /// Returns None if the service is turned off, or if the options forbid asking it.
    pub(super) fn of(client: &'a Client) -> Option<Self> {
        let endpoint = metadata_endpoint(&client.options.environment)?;
        let name = format!("the metadata service at {}", redact_url(endpoint));
        client.options.may_ask_metadata.then_some(Self { client, endpoint, name })
    }

    pub(super) async fn credentials(&self) -> Result<Credentials, CloudError> {
        let (name, session) = (&self.name, self.session().await?);
        let roles = self.get(&session, "iam/security-credentials/").await?;
        let role = roles.lines().next().ok_or_else(|| CloudError::transient(format!("{name} lists no role")))?;
        // While the role cannot be assumed yet, the answer is a 200 that holds only a code.
        let answer = self.get(&session, &format!("iam/security-credentials/{role}")).await?;
        serde_json::from_str(&answer).map_err(|_| CloudError::transient(format!("{name} has no keys for {role:?}")))
    }

    async fn session(&self) -> Result<String, CloudError> {
        let service = TokenService { name: &self.name, also_retries: &[] };
        let request = self.client.for_route(Route::Metadata)?.put(format!("{}/latest/api/token", self.endpoint));
        let request = request.header("content-length", 0).header("x-aws-ec2-metadata-token-ttl-seconds", 60);
        service.text(service.send(request).await?).await
    }

    async fn get(&self, session: &str, path: &str) -> Result<String, CloudError> {
        // A role shows up some seconds after the instance does, and a session can be lost to a restart of the service.
        let service = TokenService { name: &self.name, also_retries: &[401, 404] };
        let request = self.client.for_route(Route::Metadata)?.get(format!("{}/latest/meta-data/{path}", self.endpoint));
        service.text(service.send(request.header("x-aws-ec2-metadata-token", session)).await?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_address_follows_the_environment() {
        let (mode, endpoint) = ("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "AWS_EC2_METADATA_SERVICE_ENDPOINT");
        for (variables, expected) in [
            (vec![], Some("http://169.254.169.254")),
            (vec![(mode, "ipv6")], Some("http://[fd00:ec2::254]")),
            (vec![(mode, "IPv6"), (endpoint, "http://[::1]:1/")], Some("http://[::1]:1")),
            (vec![(endpoint, "http://[::1]:1"), ("AWS_EC2_METADATA_DISABLED", "True")], None),
        ] {
            assert_eq!(metadata_endpoint(&variables.into_iter().collect()), expected);
        }
    }
}
