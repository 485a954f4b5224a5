//! Asks one host for a manifest as containerd does: with its CA, certificate, headers, proxy and login.

use std::time::Duration;

use nodeup_fetch::{NoProxy, Tls, describe};
use nodeup_host::images::Login;
use nodeup_plan::CONTAINERD_UNIT;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Proxy, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::route::Host;
use super::split_image;
use crate::Context;

const MANIFESTS: &str = "application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, */*";
const LARGEST_ANSWER: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Manifest,
    /// A registry says that it has no such image.
    Unknown,
    /// Something other than a registry's API is at this path.
    NoRegistry(StatusCode),
    Refused(StatusCode),
    Broken(StatusCode),
}

/// Why a host could not be asked.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Unreachable {
    pub reason: Reason,
    cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It presents a CA's own certificate. Go accepts that, and rustls does not.
    CaAsCertificate,
    UnknownCa,
    InvalidCertificate,
    WantsClientCertificate,
    PlainHttp,
    Other,
}

impl From<String> for Unreachable {
    /// rustls' error arrives wrapped in several others, so it is told by the name of its variant.
    fn from(cause: String) -> Self {
        let reasons: [(&[&str], Reason); 5] = [
            (&["CaUsedAsEndEntity"], Reason::CaAsCertificate),
            (&["UnknownIssuer", "BadSignature"], Reason::UnknownCa),
            (&["invalid peer certificate"], Reason::InvalidCertificate),
            (&["CertificateRequired", "BadCertificate", "UnknownCA"], Reason::WantsClientCertificate),
            (&["InvalidContentType", "corrupt message"], Reason::PlainHttp),
        ];
        let found = reasons.into_iter().find(|(names, _)| names.iter().any(|name| cause.contains(name)));
        Self { reason: found.map_or(Reason::Other, |(_, reason)| reason), cause }
    }
}

pub struct RegistryClient<'a> {
    client: Client,
    host: &'a Host,
    login: Option<&'a Login>,
}

impl<'a> RegistryClient<'a> {
    pub fn new(
        context: &Context<'_>,
        host: &'a Host,
        login: Option<&'a Login>,
        time_limit: Duration,
    ) -> Result<Self, String> {
        let read = |path| context.planned().read(path).ok_or_else(|| format!("{path} is missing"));
        let mut roots = Vec::new();
        for path in host.cas.iter().chain(&context.plan.trusted_cas) {
            let pem = read(path)?;
            if !String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----") {
                return Err(format!("{path} holds no certificate"));
            }
            roots.push(pem);
        }
        let pair = host.client.iter().take(2).map(read).collect::<Result<Vec<_>, _>>()?.join(&b'\n');
        let tls = Tls {
            roots: &roots.join(&b'\n'),
            trusts_os: true,
            skips_verify: host.skips_verify,
            server_name: None,
            identity: Some(pair.as_slice()).filter(|pair| !pair.is_empty()),
        };
        let builder = Client::builder().no_proxy().timeout(time_limit);
        let builder = proxies(context).into_iter().fold(builder, reqwest::ClientBuilder::proxy);
        let client = tls.apply(builder).map_err(|error| error.to_string())?.build();
        Ok(Self { client: client.map_err(describe)?, host, login })
    }

    /// `root` stands in for the host's own path. HEAD comes first, since Docker Hub counts a GET as a pull.
    pub async fn ask(&self, root: &str, image: &str) -> Result<Answer, Unreachable> {
        let (registry, repository, reference) = split_image(image);
        let namespace = if self.host.is_mirror { format!("?ns={registry}") } else { String::new() };
        let base = Host { path: root.into(), ..self.host.clone() }.url();
        let url = format!("{base}/{repository}/manifests/{reference}{namespace}");
        let mut response = self.send(Method::HEAD, &url, repository).await?;
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            response = self.send(Method::GET, &url, repository).await?;
        }
        let status = response.status();
        let is_page = header(&response, CONTENT_TYPE).starts_with("text/html");
        Ok(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Answer::Refused(status),
            _ if status.is_success() && !is_page => Answer::Manifest,
            StatusCode::NOT_FOUND if json(response).await["errors"].is_array() => Answer::Unknown,
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => Answer::Broken(status),
            _ => Answer::NoRegistry(status),
        })
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        let request =
            self.client.request(method, url).header("user-agent", concat!("nodeup/", env!("CARGO_PKG_VERSION")));
        self.host.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        let Some(login) = self.login else { return request };
        request.basic_auth(&login.username, Some(String::from_utf8_lossy(login.password.expose())))
    }

    /// A login goes out only in answer to a challenge, and only to one from the host itself.
    async fn send(&self, method: Method, url: &str, repository: &str) -> Result<Response, String> {
        let request = || self.request(method.clone(), url).header(ACCEPT, MANIFESTS);
        let first = request().send().await.map_err(describe)?;
        let is_home = Url::parse(url).is_ok_and(|url| url.origin() == first.url().origin());
        let challenge = header(&first, WWW_AUTHENTICATE).to_owned();
        let again = match challenge.split(' ').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            _ if first.status() != StatusCode::UNAUTHORIZED || !is_home => return Ok(first),
            "basic" if self.login.is_some() => self.with_login(request()),
            "bearer" => match self.token(&challenge, repository).await? {
                Some(token) => request().bearer_auth(token),
                None => return Ok(first),
            },
            _ => return Ok(first),
        };
        again.send().await.map_err(describe)
    }

    /// With a login, containerd tries OAuth's POST before the GET.
    async fn token(&self, challenge: &str, repository: &str) -> Result<Option<String>, String> {
        let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
        let Some(realm) = parameter("realm").and_then(|realm| Url::parse(realm).ok()) else { return Ok(None) };
        let scope = parameter("scope").map_or(format!("repository:{repository}:pull"), str::to_owned);
        let common = [("service", parameter("service").unwrap_or_default()), ("scope", &scope)];
        let mut query = realm.clone();
        query.query_pairs_mut().extend_pairs(common);
        let mut requests = vec![self.with_login(self.request(Method::GET, query.as_str()))];
        if let Some(login) = self.login {
            let (mut form, password) = (realm.clone(), String::from_utf8_lossy(login.password.expose()));
            let grant = [("client_id", "containerd-client"), ("grant_type", "password"), ("username", &login.username)];
            form.query_pairs_mut().clear().extend_pairs(common).extend_pairs(grant).append_pair("password", &password);
            let post =
                self.request(Method::POST, realm.as_str()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            requests.insert(0, post.body(form.query().unwrap_or_default().to_owned()));
        }
        let service = realm.origin().ascii_serialization();
        for request in requests {
            let response =
                request.send().await.map_err(|error| format!("its token service {service}: {}", describe(error)))?;
            let answer = json(response).await;
            if let Some(token) = answer["access_token"].as_str().or(answer["token"].as_str()) {
                return Ok(Some(token.into()));
            }
        }
        Ok(None)
    }
}

/// Those in containerd's environment.
fn proxies(context: &Context<'_>) -> Vec<Proxy> {
    let variables = context.planned().environment(CONTAINERD_UNIT);
    let variable = |name: &str| variables.get(&name.to_uppercase()).or(variables.get(name)).filter(|it| !it.is_empty());
    let direct = NoProxy::parse(variable("no_proxy").map_or("", String::as_str));
    let proxy = |scheme| direct.clone().proxy(scheme, variable(&format!("{scheme}_proxy"))?.clone());
    ["https", "http"].into_iter().filter_map(proxy).collect()
}

fn header(response: &Response, name: reqwest::header::HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn json(mut response: Response) -> Value {
    let mut body = Vec::new();
    while body.len() < LARGEST_ANSWER
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).unwrap_or_default()
}
