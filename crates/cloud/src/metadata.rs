//! A cloud's metadata service. It is never asked through a proxy.
//!
//! A service that is starting answers 404 to everything. So a 404 heals for a key that every machine has, and is
//! final for an optional one, which is why those are asked for only after a required one has come.

use nodeup_fetch::{Retryable, Route};
use nodeup_plan::Cloud;
use nodeup_types::redact_url;
use reqwest::{Method, StatusCode};

use crate::answer::Answer;
use crate::document::{self, Document, is_word};
use crate::{Error, Provider};

pub(crate) const LINK_LOCAL: &str = "http://169.254.169.254";

pub(crate) struct Metadata<'a> {
    cloud: Cloud,
    client: &'a reqwest::Client,
    endpoint: String,
    headers: Vec<(&'static str, String)>,
    has_session: bool,
}

impl<'a> Metadata<'a> {
    pub(crate) fn at(provider: &'a Provider, endpoint: &str) -> Result<Self, Error> {
        Ok(Self {
            cloud: provider.cloud,
            client: provider.fetcher.client(Route::Metadata)?,
            endpoint: endpoint.into(),
            headers: Vec::new(),
            has_session: false,
        })
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Gets a session's token from `path`, giving its life in the header `life`, and sends it as `header` from now on.
    pub(crate) async fn with_session(
        self,
        path: &str,
        life: &'static str,
        header: &'static str,
    ) -> Result<Self, Error> {
        let mut opening = self.with_header("content-length", "0").with_header(life, "300");
        let token = opening.checked_word(path, opening.required(Method::PUT, path).await?)?;
        opening.headers.clear();
        Ok(Self { has_session: true, ..opening.with_header(header, &token) })
    }

    /// A name or an ID that every machine has.
    pub(crate) async fn word(&self, path: &str) -> Result<String, Error> {
        self.checked_word(path, self.required(Method::GET, path).await?)
    }

    /// The first word, or nothing if this machine has no such key. A host name may come with several domains.
    pub(crate) async fn optional_word(&self, path: &str) -> Result<String, Error> {
        match self.optional(path).await?.split_whitespace().next() {
            Some(word) => self.checked_word(path, word.into()),
            None => Ok(String::new()),
        }
    }

    /// For a name that people choose. Whatever uses it judges it.
    pub(crate) async fn optional_line(&self, path: &str) -> Result<String, Error> {
        Ok(self.optional(path).await?.lines().next().unwrap_or_default().trim().to_owned())
    }

    pub(crate) async fn optional_address(&self, path: &str) -> Result<String, Error> {
        Ok(document::address(&self.optional_word(path).await?))
    }

    pub(crate) async fn json(&self, path: &str) -> Result<Document, Error> {
        self.document(path, serde_json::from_str(&self.required(Method::GET, path).await?).ok())
    }

    /// Empty if this machine has no such key.
    pub(crate) async fn optional_document(
        &self,
        path: &str,
        parse: fn(&str) -> Option<serde_json::Value>,
    ) -> Result<Document, Error> {
        match self.optional(path).await?.as_str() {
            "" => Ok(Document::default()),
            text => self.document(path, parse(text)),
        }
    }

    async fn optional(&self, path: &str) -> Result<String, Error> {
        match self.ask(Method::GET, path).await? {
            Answer { status: StatusCode::NOT_FOUND, .. } => Ok(String::new()),
            answer => self.accepted(path, answer),
        }
    }

    async fn required(&self, method: Method, path: &str) -> Result<String, Error> {
        let text = self.accepted(path, self.ask(method, path).await?)?;
        if text.is_empty() {
            return Err(Error::passing(format!("asked {}, and got nothing; {}", self.asked(path), self.remedy())));
        }
        Ok(text)
    }

    async fn ask(&self, method: Method, path: &str) -> Result<Answer, Error> {
        let request = self.client.request(method, format!("{}{path}", self.endpoint));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        Answer::to(request, &self.asked(path), &self.remedy()).await
    }

    fn accepted(&self, path: &str, Answer { status, retry_after, text }: Answer) -> Result<String, Error> {
        let is_retryable = match status {
            StatusCode::OK => return Ok(text),
            // Azure answers 410 while its service is being updated.
            StatusCode::NOT_FOUND | StatusCode::GONE => true,
            StatusCode::UNAUTHORIZED => self.has_session,
            _ => status.is_retryable(),
        };
        let message = format!("asked {}, and got {status}; {}", self.asked(path), self.remedy());
        Err(Error::new(message, is_retryable).after(retry_after))
    }

    fn checked_word(&self, path: &str, text: String) -> Result<String, Error> {
        if is_word(&text) { Ok(text) } else { Err(self.nonsense(path)) }
    }

    fn document(&self, path: &str, value: Option<serde_json::Value>) -> Result<Document, Error> {
        let value = value.filter(|value| value.is_object() || value.is_array()).ok_or_else(|| self.nonsense(path))?;
        Ok(Document::new(value, format!("the answer of {}", self.asked(path))))
    }

    /// It quotes nothing, since some answers hold the user data.
    fn nonsense(&self, path: &str) -> Error {
        Error::lasting(format!("asked {}, and got something else; {}", self.asked(path), self.remedy()))
    }

    fn asked(&self, path: &str) -> String {
        let key = path.split('?').next().unwrap_or(path);
        format!("the metadata service at {} for {key}", redact_url(&self.endpoint))
    }

    fn remedy(&self) -> String {
        format!("check that this machine runs on {}, with its metadata service turned on", self.cloud)
    }
}
