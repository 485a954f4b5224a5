use crate::Fault;
use crate::http::{Client, Get};

/// A request for an object's bytes from `offset` on. The bucket and the key are escaped for a URL's path.
pub(super) struct ObjectRequest<'a> {
    pub(super) client: &'a Client,
    pub(super) bucket: String,
    pub(super) key: String,
    pub(super) offset: u64,
    pub(super) if_none_match: Option<&'a str>,
}

impl<'a> ObjectRequest<'a> {
    pub(super) fn http_get(&self, client: &'a reqwest::Client, url: &str) -> Result<Get<'a>, Fault> {
        Ok(Get { if_none_match: self.if_none_match, ..Get::new(client, url, self.offset)? })
    }
}
