use crate::http::{Client, Conditions, Get, Route};
use crate::{CloudError, Fault};

/// A request for an object. The bucket and the key are escaped for a URL's path.
pub(super) struct ObjectRequest<'a> {
    pub(super) client: &'a Client,
    pub(super) bucket: String,
    pub(super) key: String,
    pub(super) conditions: Conditions<'a>,
}

impl<'a> ObjectRequest<'a> {
    /// Prepares a GET with a bearer token or, if there is no login, without one.
    pub(super) fn with_token(&self, url: &str, token: Result<String, CloudError>) -> Result<Get<'a>, Fault> {
        let mut get = Get::new(self.client.for_route(Route::Ordinary)?, url, self.conditions)?;
        get.headers.extend(token.map(|token| ("authorization".into(), format!("Bearer {token}"))));
        Ok(get)
    }
}
