//! AWS's Query API, in which a request is a signed form and a response is XML.

use std::time::SystemTime;

use nodeup_fetch::aws::xml_element;
use nodeup_fetch::{Retryable, Route, aws};
use nodeup_types::redact_url;
use reqwest::Url;

use crate::answer::Answer;
use crate::document::is_word;
use crate::{Context, Error};

#[derive(Clone, Copy)]
pub(super) struct Service {
    name: &'static str,
    version: &'static str,
}

pub(super) const AUTO_SCALING: Service = Service { name: "autoscaling", version: "2011-01-01" };
pub(super) const EC2: Service = Service { name: "ec2", version: "2016-11-15" };
pub(super) const STS: Service = Service { name: "sts", version: "2011-06-15" };

#[derive(Clone, Copy)]
pub(super) struct Api<'a> {
    pub(super) context: &'a Context,
    pub(super) region: &'a str,
}

pub(super) struct Signed {
    url: Url,
    /// Their names are in Go's canonical case, which kops-controller needs.
    pub(super) headers: Vec<(String, String)>,
    body: String,
}

impl Api<'_> {
    pub(super) async fn sign(
        self,
        service: Service,
        action: &str,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
    ) -> Result<Signed, Error> {
        let (Self { context, region }, Service { name: service, version }) = (self, service);
        let endpoint = aws::endpoint(&context.environment, service, region);
        let url = Url::parse(&endpoint).map_err(|error| {
            Error::permanent(format!("{} is no endpoint for {service}: {error}; write a URL", redact_url(&endpoint)))
        })?;
        let credentials = context.fetcher.aws_credentials().await?;
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(parameters)
            .finish();
        let headers = &[&[("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")], headers].concat();
        let request = aws::Request { service, region, method: "POST", url: &url, headers, body: body.as_bytes() };
        Ok(Signed { headers: credentials.sign(&request, SystemTime::now()), url, body })
    }

    pub(super) async fn call(
        self,
        service: Service,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<String, Error> {
        let Signed { url, headers, body } = self.sign(service, action, parameters, &[]).await?;
        let permission = format!("{}:{action}", service.name);
        let asked = format!("{} for {permission}", redact_url(url.as_str()));
        let request = self.context.fetcher.client(Route::Ordinary)?.post(url).body(body);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = Answer::fetch(request, &asked, "check the route, proxy or VPC endpoint that leads there").await?;
        if has_no_lifecycle_action(&answer.text) {
            return Ok(answer.text);
        }
        if !answer.status.is_success() {
            return Err(api_error(&answer, &asked, &permission));
        }
        if !answer.text.contains(&format!("<{action}Response")) {
            return Err(Error::permanent(format!("asked {asked}, and got something else; check the endpoint")));
        }
        Ok(answer.text)
    }
}

fn api_error(answer: &Answer, asked: &str, permission: &str) -> Error {
    let code = xml_element(&answer.text, "Code").filter(|code| is_word(code));
    let message = xml_element(&answer.text, "Message").unwrap_or_default();
    let (detail, is_retryable) = match code.unwrap_or_default() {
        "AccessDenied" | "UnauthorizedOperation" => (format!("; allow {permission} for the instance's role"), false),
        // EC2 may not list an instance for some seconds after its launch.
        "InvalidInstanceID.NotFound" | "RequestLimitExceeded" | "Throttling" => (String::new(), true),
        // A new role's keys take a moment to propagate, and the clock may not be set yet.
        "AuthFailure" | "ExpiredToken" | "InvalidClientTokenId" | "RequestExpired" | "SignatureDoesNotMatch" => {
            ("; check the machine's clock and its AWS login".into(), true)
        }
        // Only these messages are shown, because others can quote the request with its session token.
        code if code == "ValidationError" || code.starts_with("Invalid") => {
            (format!(": {}", message.escape_debug()), false)
        }
        _ => (String::new(), answer.status.is_retryable()),
    };
    let got = code.map_or_else(|| answer.status.to_string(), str::to_owned);
    Error::new(format!("asked {asked}, and got {got}{detail}"), is_retryable).with_retry_after(answer.retry_after)
}

/// Whether Auto Scaling answers that the instance is not waiting at the hook, as after a reboot. That is no failure.
/// It has no error code for this case, so only its message tells.
pub(super) fn has_no_lifecycle_action(answer: &str) -> bool {
    xml_element(answer, "Code") == Some("ValidationError")
        && xml_element(answer, "Message").is_some_and(|message| message.contains("No active Lifecycle Action"))
}
