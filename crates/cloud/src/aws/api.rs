//! AWS's query protocol: a signed form in, XML out.

use std::time::SystemTime;

use nodeup_fetch::{Retryable, Route, aws};
use nodeup_types::redact_url;
use reqwest::Url;

use crate::answer::Answer;
use crate::document::is_word;
use crate::{Error, Provider};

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
    pub(super) provider: &'a Provider,
    pub(super) region: &'a str,
}

pub(super) struct Signed {
    url: Url,
    /// In Go's canonical case.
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
        let (Self { provider, region }, Service { name: service, version }) = (self, service);
        let endpoint = aws::endpoint(&provider.environment, service, region);
        let url = Url::parse(&endpoint).map_err(|error| {
            Error::lasting(format!("{} is no endpoint for {service}: {error}; write a URL", redact_url(&endpoint)))
        })?;
        let credentials = provider.fetcher.aws_credentials().await?;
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
        let request = self.provider.fetcher.client(Route::Ordinary)?.post(url).body(body);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = Answer::to(request, &asked, "check the route, proxy or VPC endpoint that leads there").await?;
        if !answer.status.is_success() {
            return Err(refusal(&answer, &asked, &permission));
        }
        if !answer.text.contains(&format!("<{action}Response")) {
            return Err(Error::lasting(format!("asked {asked}, and got something else; check the endpoint")));
        }
        Ok(answer.text)
    }
}

fn refusal(answer: &Answer, asked: &str, permission: &str) -> Error {
    let code = element(&answer.text, "Code").filter(|code| is_word(code));
    let message = element(&answer.text, "Message").unwrap_or_default();
    let (detail, is_retryable) = match code.unwrap_or_default() {
        "AccessDenied" | "UnauthorizedOperation" => (format!("; allow {permission} for the instance's role"), false),
        "RequestLimitExceeded" | "Throttling" => (String::new(), true),
        // A new role's keys take a moment to be known everywhere, and the clock may not be set yet.
        "AuthFailure" | "ExpiredToken" | "InvalidClientTokenId" | "RequestExpired" | "SignatureDoesNotMatch" => {
            ("; check the machine's clock and its AWS login".into(), true)
        }
        // Other messages can quote the request, and so the session's token.
        code if code == "ValidationError" || code.starts_with("Invalid") => {
            (format!(": {}", message.escape_debug()), false)
        }
        _ => (String::new(), answer.status.is_retryable()),
    };
    let got = code.map_or_else(|| answer.status.to_string(), str::to_owned);
    Error::new(format!("asked {asked}, and got {got}{detail}"), is_retryable).after(answer.retry_after)
}

/// What the first element of that name holds, markup included.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}
