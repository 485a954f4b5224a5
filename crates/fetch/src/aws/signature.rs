//! AWS access keys, which sign requests with Signature Version 4.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use nodeup_types::Sha256Digest;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::Deserialize;

use crate::encoding::{escape, escape_path};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub struct Request<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub method: &'a str,
    pub url: &'a Url,
    /// These are signed, together with the host, the date and the session token.
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

/// It has no `Debug`, so that the keys cannot reach a log.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Credentials {
    pub(super) access_key_id: String,
    pub(super) secret_access_key: String,
    #[serde(alias = "Token")]
    pub(super) session_token: Option<String>,
    pub(super) expiration: Option<String>,
}

impl Credentials {
    pub fn new(id: &str, secret: &str, session_token: Option<&str>) -> Self {
        let session_token = session_token.map(str::to_owned);
        Self { access_key_id: id.into(), secret_access_key: secret.into(), session_token, expiration: None }
    }

    /// Returns every header to send except `Host`: the request's own with their case kept, then `X-Amz-Date`,
    /// `X-Amz-Security-Token` for a session, `X-Amz-Content-Sha256` for S3, and `Authorization`.
    pub fn sign(&self, request: &Request<'_>, now: SystemTime) -> Vec<(String, String)> {
        let (moment, body) = (moment(now), Sha256Digest::of(request.body).to_string());
        let mut headers = request.headers.to_vec();
        headers.push(("X-Amz-Date", &moment));
        headers.extend(self.session_token.as_deref().map(|token| ("X-Amz-Security-Token", token)));
        headers.extend((request.service == "s3").then_some(("X-Amz-Content-Sha256", body.as_str())));
        let authorization = format!(
            "{ALGORITHM} Credential={}/{}, SignedHeaders={}, Signature={}",
            self.access_key_id,
            scope(request, &moment),
            canonical_headers(request.url, &headers).0,
            self.signature(&Request { headers: &headers, ..*request }, &moment),
        );
        headers.push(("Authorization", &authorization));
        headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Returns the request's URL with the signature in its query. Whoever sends it has to add the request's headers.
    pub fn presign(&self, request: &Request<'_>, now: SystemTime, lifetime: Duration) -> Url {
        let (moment, mut url) = (moment(now), request.url.clone());
        let mut parameters = vec![
            ("Algorithm", ALGORITHM.into()),
            ("Credential", format!("{}/{}", self.access_key_id, scope(request, &moment))),
            ("Date", moment.clone()),
            ("Expires", lifetime.as_secs().to_string()),
            ("SignedHeaders", canonical_headers(&url, request.headers).0),
        ];
        parameters.extend(self.session_token.clone().map(|token| ("Security-Token", token)));
        let parameters = parameters.iter().map(|(name, value)| format!("X-Amz-{name}={}", escape(value)));
        let query = Vec::from_iter(url.query().map(str::to_owned).into_iter().chain(parameters)).join("&");
        url.set_query(Some(&query));
        let signature = self.signature(&Request { url: &url, ..*request }, &moment);
        url.set_query(Some(&format!("{query}&X-Amz-Signature={signature}")));
        url
    }

    fn signature(&self, request: &Request<'_>, moment: &str) -> String {
        let Request { service, region, method, url, headers, body } = *request;
        let ((names, lines), body) = (canonical_headers(url, headers), Sha256Digest::of(body).to_string());
        // Every service but S3 escapes the path a second time.
        let path = if service == "s3" { url.path().to_owned() } else { escape_path(url.path()) };
        let canonical = [method, &path, &canonical_query(url), &lines, &names, &body].join("\n");

        let text = format!("{ALGORITHM}\n{moment}\n{}\n{}", scope(request, moment), Sha256Digest::of(canonical));
        let secret = format!("AWS4{}", self.secret_access_key).into_bytes();
        let signature = [&moment[..8], region, service, "aws4_request", &text].into_iter().fold(secret, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
        hex::encode(signature)
    }
}

fn moment(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "")
}

fn scope(request: &Request<'_>, moment: &str) -> String {
    format!("{}/{}/{}/aws4_request", &moment[..8], request.region, request.service)
}

/// The names of the signed headers, and a line for each.
fn canonical_headers(url: &Url, headers: &[(&str, &str)]) -> (String, String) {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let host = format!("{}{port}", url.host_str().unwrap_or_default());
    let mut values = BTreeMap::from([("host".to_owned(), vec![host])]);
    for (name, value) in headers {
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        values.entry(name.to_ascii_lowercase()).or_default().push(value);
    }
    let lines = values.iter().map(|(name, values)| format!("{name}:{}\n", values.join(","))).collect();
    (values.into_keys().collect::<Vec<_>>().join(";"), lines)
}

fn canonical_query(url: &Url) -> String {
    let normalize = |text: &str| escape(percent_decode_str(&text.replace('+', " ")).collect::<Vec<u8>>());
    let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (normalize(name), normalize(value))).collect();
    pairs.sort();
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn signature(credentials: &Credentials, request: &Request<'_>, seconds: u64) -> String {
        let (_, authorization) = credentials.sign(request, UNIX_EPOCH + Duration::from_secs(seconds)).pop().unwrap();
        authorization.split_once(", Signature=").unwrap().1.into()
    }

    #[test]
    fn agrees_with_the_published_test_suite() {
        let credentials = Credentials::new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", None);
        let form = [("Content-Type", "application/x-www-form-urlencoded")];
        let spaced = [("My-Header1", " value1"), ("My-Header2", " \"a   b   c\"")];
        for (method, query, headers, body, expected) in [
            ("GET", "", &[][..], "", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
            (
                "GET",
                "?Param2=value2&Param1=value1",
                &[],
                "",
                "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500",
            ),
            ("GET", "?ሴ=bar", &[], "", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"),
            ("GET", "", &spaced, "", "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736"),
            ("POST", "", &form, "Param1=value1", "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"),
        ] {
            let (url, body) = (&format!("https://example.amazonaws.com/{query}").parse().unwrap(), body.as_bytes());
            let request = Request { service: "service", region: "us-east-1", method, url, headers, body };
            assert_eq!(signature(&credentials, &request, 1_440_938_160), expected, "{method} {url} {headers:?}");
        }
    }

    #[test]
    fn agrees_with_the_example_in_the_manual_of_s3() {
        let credentials = Credentials::new("AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", None);
        let url = &"https://examplebucket.s3.amazonaws.com/test.txt".parse().unwrap();
        let headers = &[("Range", "bytes=0-9")];
        let request = Request { service: "s3", region: "us-east-1", method: "GET", url, headers, body: b"" };
        let expected = "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41";
        assert_eq!(signature(&credentials, &request, 1_369_353_600), expected);
    }
}
