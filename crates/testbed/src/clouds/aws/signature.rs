//! The server's side of Signature Version 4. It shares no code with the signer that it checks.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use time::format_description::well_known::Iso8601;
use time::{Duration, OffsetDateTime};

use super::account::{ACCESS_KEY, SECRET_KEY, SESSION_TOKEN};
use crate::http::Request;
use crate::sha256;

/// Checks the signature of a request to the path `/` with no query.
pub(super) fn check(request: &Request, service: &str, region: &str) -> Result<()> {
    let header = |name: &str| request.header(name).with_context(|| format!("there is no header {name}"));
    let parts = header("authorization")?.strip_prefix("AWS4-HMAC-SHA256 ").context("the algorithm is unknown")?;
    let part = |name: &str| {
        let value = parts.split(',').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
        value.with_context(|| format!("there is no {name}"))
    };
    let moment = header("x-amz-date")?;
    let age = OffsetDateTime::now_utc() - OffsetDateTime::parse(moment, &Iso8601::DEFAULT)?;
    ensure!(age.abs() < Duration::minutes(15), "Signature expired");
    let day = moment.split('T').next().unwrap_or_default();
    let scope = format!("{day}/{region}/{service}/aws4_request");
    ensure!(part("Credential")? == format!("{ACCESS_KEY}/{scope}"), "the key or the scope is wrong");
    ensure!(header("x-amz-security-token")? == SESSION_TOKEN, "the security token is invalid");

    let names = part("SignedHeaders")?;
    ensure!(names.split(';').is_sorted() && names.split(';').any(|name| name == "host"), "the host is not signed");
    let lines = names.split(';').map(|name| Ok(format!("{name}:{}\n", header(name)?))).collect::<Result<String>>()?;
    let canonical = format!("{}\n/\n\n{lines}\n{names}\n{}", request.method, sha256(request.body.as_bytes()));
    let text = format!("AWS4-HMAC-SHA256\n{moment}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let mut key = format!("AWS4{SECRET_KEY}").into_bytes();
    for step in scope.split('/').chain([text.as_str()]) {
        key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), step.as_bytes()).as_ref().to_vec();
    }
    let expected: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
    // As AWS does, this quotes the request, and so its session token.
    ensure!(part("Signature")? == expected, "the signature does not match that of {canonical:?}");
    Ok(())
}
