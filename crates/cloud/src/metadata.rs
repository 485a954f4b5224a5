//! A client for a cloud's metadata service. It never uses a proxy.
//!
//! A service that is starting answers 404 to everything. So a 404 is retried for a key that every machine has. For an
//! optional key it means that there is none, which is why optional keys are read only after a required one.

use nodeup_fetch::{Retryable, Route};
use nodeup_plan::Cloud;
use nodeup_types::redact_url;
use reqwest::{Method, StatusCode};

use crate::answer::Answer;
use crate::document::{self, Document, is_word};
use crate::{Context, Error};

pub(crate) struct Metadata<'a> {
    cloud: Cloud,
    client: &'a reqwest::Client,
    endpoint: String,
    headers: Vec<(&'static str, String)>,
    has_session: bool,
}

impl<'a> Metadata<'a> {
    pub(crate) fn new(context: &'a Context) -> Result<Self, Error> {
        Self::at(context, &context.environment.metadata_url(None))
    }

    pub(crate) fn at(context: &'a Context, endpoint: &str) -> Result<Self, Error> {
        Ok(Self {
            cloud: context.cloud,
            client: context.fetcher.client(Route::Metadata)?,
            endpoint: endpoint.into(),
            headers: Vec::new(),
            has_session: false,
        })
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Opens a session at `path`, with its lifetime in `ttl_header`. Later requests carry its token in `header`.
    pub(crate) async fn with_session(
        self,
        path: &str,
        ttl_header: &'static str,
        header: &'static str,
    ) -> Result<Self, Error> {
        let mut opening = self.with_header("content-length", "0").with_header(ttl_header, "300");
        let token = opening.checked_word(path, opening.required(Method::PUT, path).await?)?;
        opening.headers.clear();
        Ok(Self { has_session: true, ..opening.with_header(header, &token) })
    }

    /// Reads a name or an ID that every machine has.
    pub(crate) async fn word(&self, path: &str) -> Result<String, Error> {
        self.checked_word(path, self.required(Method::GET, path).await?)
    }

    /// Reads the first word of a key, or an empty string if there is no such key. A host name may come as several
    /// words.
    pub(crate) async fn optional_word(&self, path: &str) -> Result<String, Error> {
        match self.optional(path).await?.split_whitespace().next() {
            Some(word) => self.checked_word(path, word.into()),
            None => Ok(String::new()),
        }
    }

    /// Reads the first line of a key that holds free text. The caller has to validate it.
    pub(crate) async fn optional_line(&self, path: &str) -> Result<String, Error> {
        Ok(self.optional(path).await?.lines().next().unwrap_or_default().trim().to_owned())
    }

    pub(crate) async fn optional_address(&self, path: &str) -> Result<String, Error> {
        Ok(document::address(&self.optional_word(path).await?))
    }

    pub(crate) async fn json(&self, path: &str) -> Result<Document, Error> {
        self.document(path, serde_json::from_str(&self.required(Method::GET, path).await?).ok())
    }

    /// Returns an empty document if there is no such key.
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

    pub(crate) async fn optional_bytes(&self, path: &str) -> Result<Vec<u8>, Error> {
        match self.send(Method::GET, path).await? {
            Answer { status: StatusCode::OK, bytes, .. } => Ok(bytes),
            Answer { status: StatusCode::NOT_FOUND, .. } => Ok(Vec::new()),
            answer => self.successful_body(path, answer).map(String::into_bytes),
        }
    }

    async fn optional(&self, path: &str) -> Result<String, Error> {
        match self.send(Method::GET, path).await? {
            Answer { status: StatusCode::NOT_FOUND, .. } => Ok(String::new()),
            answer => self.successful_body(path, answer),
        }
    }

    async fn required(&self, method: Method, path: &str) -> Result<String, Error> {
        let text = self.successful_body(path, self.send(method, path).await?)?;
        if text.is_empty() {
            return Err(Error::transient(format!("asked {}, and got nothing; {}", self.asked(path), self.remedy())));
        }
        Ok(text)
    }

    async fn send(&self, method: Method, path: &str) -> Result<Answer, Error> {
        let request = self.client.request(method, format!("{}{path}", self.endpoint));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        Answer::fetch(request, &self.asked(path), &self.remedy()).await
    }

    fn successful_body(&self, path: &str, Answer { status, retry_after, text, .. }: Answer) -> Result<String, Error> {
        let is_retryable = match status {
            StatusCode::OK => return Ok(text),
            // Azure answers 410 while its service is being updated.
            StatusCode::NOT_FOUND | StatusCode::GONE => true,
            StatusCode::UNAUTHORIZED => self.has_session,
            _ => status.is_retryable(),
        };
        let message = format!("asked {}, and got {status}; {}", self.asked(path), self.remedy());
        Err(Error::new(message, is_retryable).with_retry_after(retry_after))
    }

    fn checked_word(&self, path: &str, text: String) -> Result<String, Error> {
        if is_word(&text) { Ok(text) } else { Err(self.unexpected_response(path)) }
    }

    fn document(&self, path: &str, value: Option<serde_json::Value>) -> Result<Document, Error> {
        let value = value
            .filter(|value| value.is_object() || value.is_array())
            .ok_or_else(|| self.unexpected_response(path))?;
        Ok(Document::new(value, format!("the answer of {}", self.asked(path))))
    }

    /// The error does not quote the response, because some responses hold the user data.
    fn unexpected_response(&self, path: &str) -> Error {
        Error::permanent(format!("asked {}, and got something else; {}", self.asked(path), self.remedy()))
    }

    fn asked(&self, path: &str) -> String {
        let key = path.split('?').next().unwrap_or(path);
        format!("the metadata service at {} for {key}", redact_url(&self.endpoint))
    }

    fn remedy(&self) -> String {
        format!("check that this machine runs on {}, with its metadata service turned on", self.cloud)
    }
}
