//! The server's side of Signature Version 4. It shares no code with the signer that it checks.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use time::format_description::well_known::Iso8601;
use time::{Duration, OffsetDateTime};

use super::account::{ACCESS_KEY, SECRET_KEY, SESSION_TOKEN};
use crate::http::Request;
use crate::sha256;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// What a request says of its signature, in its headers or in its query.
struct Claim<'a> {
    credential: &'a str,
    moment: &'a str,
    session_token: &'a str,
    signature: &'a str,
}

/// Checks the signature of a request to the path `/` with no query.
pub(super) fn check(request: &Request, service: &str, region: &str) -> Result<()> {
    let header = |name: &str| request.header(name).with_context(|| format!("there is no header {name}"));
    let parts = header("authorization")?.strip_prefix(&format!("{ALGORITHM} ")).context("the algorithm is unknown")?;
    let part = |name: &str| {
        let value = parts.split(',').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
        value.with_context(|| format!("there is no {name}"))
    };
    let names = part("SignedHeaders")?;
    ensure!(names.split(';').is_sorted() && names.split(';').any(|name| name == "host"), "the host is not signed");
    let lines = names.split(';').map(|name| Ok(format!("{name}:{}\n", header(name)?))).collect::<Result<String>>()?;
    let canonical = format!("{}\n/\n\n{lines}\n{names}\n{}", request.method, sha256(request.body.as_bytes()));
    let claim = Claim {
        credential: part("Credential")?,
        moment: header("x-amz-date")?,
        session_token: header("x-amz-security-token")?,
        signature: part("Signature")?,
    };
    claim.check(&canonical, service, region)
}

/// Checks the signature in the query of a GET of the path `/`, which has to cover exactly these sorted headers.
pub(super) fn check_presigned(
    query: &BTreeMap<String, String>,
    headers: &[(&str, &str)],
    service: &str,
    region: &str,
) -> Result<()> {
    let parameter = |name: &str| query.get(name).map(String::as_str).with_context(|| format!("there is no {name}"));
    ensure!(parameter("X-Amz-Algorithm")? == ALGORITHM, "the algorithm is unknown");
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    ensure!(parameter("X-Amz-SignedHeaders")? == names, "the signed headers are not {names}");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let signed = query.iter().filter(|(name, _)| *name != "X-Amz-Signature");
    let signed: Vec<_> = signed.map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
    let canonical = format!("GET\n/\n{}\n{lines}\n{names}\n{}", signed.join("&"), sha256(""));
    let claim = Claim {
        credential: parameter("X-Amz-Credential")?,
        moment: parameter("X-Amz-Date")?,
        session_token: parameter("X-Amz-Security-Token")?,
        signature: parameter("X-Amz-Signature")?,
    };
    claim.check(&canonical, service, region)
}

fn encode(text: &str) -> String {
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    text.bytes()
        .map(|byte| if is_unreserved(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

impl Claim<'_> {
    fn check(&self, canonical: &str, service: &str, region: &str) -> Result<()> {
        let moment = self.moment;
        let age = OffsetDateTime::now_utc() - OffsetDateTime::parse(moment, &Iso8601::DEFAULT)?;
        ensure!(age.abs() < Duration::minutes(15), "Signature expired");
        let day = moment.split('T').next().unwrap_or_default();
        let scope = format!("{day}/{region}/{service}/aws4_request");
        ensure!(self.credential == format!("{ACCESS_KEY}/{scope}"), "the key or the scope is wrong");
        ensure!(self.session_token == SESSION_TOKEN, "the security token is invalid");

        let text = format!("{ALGORITHM}\n{moment}\n{scope}\n{}", sha256(canonical.as_bytes()));
        let mut key = format!("AWS4{SECRET_KEY}").into_bytes();
        for step in scope.split('/').chain([text.as_str()]) {
            key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), step.as_bytes()).as_ref().to_vec();
        }
        let expected: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        // As AWS does, this quotes the request, and so its session token.
        ensure!(self.signature == expected, "the signature does not match that of {canonical:?}");
        Ok(())
    }
}
