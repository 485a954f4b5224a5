//! The HTTP clients, and GET requests that follow redirects without leaking credentials.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use reqwest::header::{AsHeaderName, IF_NONE_MATCH, LOCATION, RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Proxy, Response, Url};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use crate::encoding::xml_element;
use crate::{CloudError, Fault, NoProxy, Options, Tls, TlsError, describe};

const MAX_REDIRECTS: usize = 10;
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How much of an error response is searched for the store's error code.
const MAX_ERROR_BODY: usize = 4096;

/// Selects one of the two HTTP clients.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Ordinary,
    /// For a metadata service: it uses no proxy, and has a short connect timeout.
    Metadata,
}

/// None of its clients follows a redirect: reqwest would send every header but `Authorization` along.
pub(crate) struct Client {
    pub(crate) options: Options,
    /// Each is built on first use, because loading the OS's CAs takes longer than a whole run that changes nothing.
    by_route: [OnceLock<Result<reqwest::Client, CloudError>>; 2],
}

impl Client {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, by_route: Default::default() }
    }

    pub(crate) fn for_route(&self, route: Route) -> Result<&reqwest::Client, CloudError> {
        let build = || match route {
            Route::Ordinary => self.with_roots(&[], true),
            Route::Metadata => {
                let builder = self.builder().connect_timeout(METADATA_CONNECT_TIMEOUT);
                builder.tls_certs_only([]).build().map_err(no_client)
            }
        };
        self.by_route[route as usize].get_or_init(build).as_ref().map_err(Clone::clone)
    }

    /// Builds an ordinary client that also trusts the CAs in `pem` or, unless it `verifies`, checks no certificate.
    pub(crate) fn with_roots(&self, pem: &[u8], verifies: bool) -> Result<reqwest::Client, CloudError> {
        // This is checked before the lists are joined, or the valid certificates of the first would hide a bad second.
        if !pem.is_empty() && !String::from_utf8_lossy(pem).contains("-----BEGIN CERTIFICATE-----") {
            return Err(CloudError::permanent(TlsError::Roots.to_string()));
        }
        let roots = [&self.options.extra_roots, pem].join(&b'\n');
        let tls = Tls { roots: roots.trim_ascii(), trusts_os: true, skips_verify: !verifies, ..Tls::default() };
        let builder = self.proxies()?.into_iter().fold(self.builder(), reqwest::ClientBuilder::proxy);
        tls.apply(builder).map_err(|error| CloudError::permanent(error.to_string()))?.build().map_err(no_client)
    }

    fn builder(&self) -> reqwest::ClientBuilder {
        reqwest::Client::builder()
            .user_agent(concat!("nodeup/", env!("CARGO_PKG_VERSION")))
            // The read timeout also runs while connecting, and would blame a server that was never reached.
            .connect_timeout(self.options.silence.mul_f64(0.9))
            .read_timeout(self.options.silence)
            .redirect(Policy::none())
            .no_proxy()
    }

    fn proxies(&self) -> Result<Vec<Proxy>, CloudError> {
        let variable =
            |name: &str| self.options.environment.first(&[&name.to_ascii_uppercase(), name]).map(str::to_owned);
        let mut direct = Vec::from(nodeup_plan::Proxy::NEVER_FOR.map(str::to_owned));
        direct.extend(variable("no_proxy").into_iter().chain(self.options.no_proxy.iter().cloned()));
        let address = |scheme| self.options.proxy.clone().or_else(|| variable(&format!("{scheme}_proxy")));
        let proxy = |(scheme, address)| {
            let proxy = NoProxy::parse(&direct.join(",")).proxy(scheme, address);
            proxy.ok_or_else(|| CloudError::permanent("the proxy's address is not a URL; write http://HOST:PORT"))
        };
        ["https", "http"].into_iter().filter_map(|scheme| Some((scheme, address(scheme)?))).map(proxy).collect()
    }
}

fn no_client(error: reqwest::Error) -> CloudError {
    CloudError::permanent(format!("no HTTP client: {}", describe(error)))
}

/// Which of a file's bytes are asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions<'a> {
    /// The first byte.
    pub(crate) offset: u64,
    /// The byte after the last. It counts only with an offset.
    pub(crate) end: Option<u64>,
    /// If the file still has this ETag, the server answers 304.
    pub(crate) if_none_match: Option<&'a str>,
}

pub(crate) struct Get<'a> {
    client: &'a reqwest::Client,
    pub(crate) url: Url,
    /// Like a login in the URL, these go only to the URL's own scheme, host and port.
    pub(crate) headers: Vec<(String, String)>,
    conditions: Conditions<'a>,
}

impl<'a> Get<'a> {
    pub(crate) fn new(client: &'a reqwest::Client, url: &str, conditions: Conditions<'a>) -> Result<Self, Fault> {
        let url = Url::parse(url).map_err(|error| Fault::Unusable(format!("its address is not a URL: {error}")))?;
        Ok(Self { client, url, headers: Vec::new(), conditions })
    }

    pub(crate) fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) async fn send(&self) -> Result<Response, Fault> {
        self.follow_redirects(self.send_once(self.url.clone()).await?).await
    }

    pub(crate) async fn send_once(&self, mut url: Url) -> Result<Response, Fault> {
        let is_same_origin = url.origin() == self.url.origin();
        if is_same_origin && url.username().is_empty() {
            _ = (url.set_username(self.url.username()), url.set_password(self.url.password()));
        }
        let mut request = self.client.get(url);
        if is_same_origin {
            request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        }
        if self.conditions.offset > 0 {
            let last = self.conditions.end.map(|end| (end - 1).to_string()).unwrap_or_default();
            request = request.header(RANGE, format!("bytes={}-{last}", self.conditions.offset));
        }
        if let Some(tag) = self.conditions.if_none_match {
            request = request.header(IF_NONE_MATCH, tag);
        }
        Ok(request.send().await?)
    }

    pub(crate) async fn follow_redirects(&self, mut response: Response) -> Result<Response, Fault> {
        let refuse = |cause: &str| Err(Fault::Unusable(format!("it redirects {cause}")));
        for followed in 0.. {
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            let (true, Some(location)) = (is_redirect, header(&response, LOCATION)) else { break };
            let next = match response.url().join(location) {
                _ if followed == MAX_REDIRECTS => return refuse("too many times"),
                Ok(next) if next.scheme() == "https" || next.scheme() == response.url().scheme() => next,
                Ok(next) if next.scheme() == "http" => return refuse("from https to plain http"),
                _ => return refuse("to something that is no http or https URL"),
            };
            response = self.send_once(next).await?;
        }
        Ok(response)
    }
}

pub(crate) fn header(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Turns an error response into a fault. Only a store's error code is kept, because the body may repeat the request.
pub(crate) async fn status_fault(mut response: Response) -> Fault {
    let retry_after = header(&response, RETRY_AFTER).and_then(|when| {
        let until =
            || SystemTime::from(OffsetDateTime::parse(when, &Rfc2822).ok()?).duration_since(SystemTime::now()).ok();
        when.parse().ok().map(Duration::from_secs).or_else(until)
    });
    let is_xml = header(&response, "content-type").is_some_and(|kind| kind.contains("/xml"));
    let mut body = Vec::new();
    while is_xml
        && body.len() < MAX_ERROR_BODY
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let body = String::from_utf8_lossy(&body);
    let code = header(&response, "x-ms-error-code").or_else(|| xml_element(&body, "Code"));
    let code = code.filter(|code| (1..64).contains(&code.len()) && code.chars().all(|c| c.is_ascii_alphabetic()));
    Fault::Status { status: response.status(), code: code.map(str::to_owned), retry_after }
}

/// Reads the whole body of a response. Returns None if it is longer than `limit`.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > limit {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
