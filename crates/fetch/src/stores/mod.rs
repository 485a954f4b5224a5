//! Reads an object from a cloud's store, with the login that the cloud's own tools would use.

mod azure;
mod gcs;
mod openstack_settings;
mod s3;
mod swift;

use std::collections::BTreeMap;

use nodeup_types::Scheme;
use percent_encoding::percent_decode_str;
use reqwest::{Response, StatusCode};
use tokio::sync::Mutex;

use crate::encoding::escape_path;
use crate::http::{Client, Get, refusal};
use crate::login::{Kept, Lease};
use crate::{Fault, LoginFault, Retryable, aws};

/// What is learnt once for all the transfers of a run.
#[derive(Default)]
pub(crate) struct Stores {
    pub(crate) aws: Kept<aws::Credentials>,
    bucket_regions: Mutex<BTreeMap<String, String>>,
    google: Kept<String>,
    azure: Kept<String>,
    swift: Kept<swift::Session>,
}

/// A request for the bytes from `offset` on. The names are escaped for a URL's path.
struct Wanted<'a> {
    client: &'a Client,
    bucket: String,
    key: String,
    offset: u64,
    unless: Option<&'a str>,
}

impl<'a> Wanted<'a> {
    fn at(&self, client: &'a reqwest::Client, url: &str) -> Result<Get<'a>, Fault> {
        Ok(Get { unless: self.unless, ..Get::new(client, url, self.offset)? })
    }
}

impl Stores {
    pub(crate) async fn get(
        &self,
        client: &Client,
        scheme: Scheme,
        location: &str,
        offset: u64,
        unless: Option<&str>,
    ) -> Result<Response, Fault> {
        let respell = |name| escape_path(percent_decode_str(name).collect::<Vec<u8>>());
        let (bucket, key) = scheme.bucket_and_key(location)?;
        let wanted = &Wanted { client, bucket: respell(bucket), key: respell(key), offset, unless };
        match scheme {
            Scheme::Gcs => with_login(&self.google, || gcs::log_in(client), |token| gcs::get(wanted, token)).await,
            Scheme::AzureBlob => {
                with_login(&self.azure, || azure::log_in(client), |token| azure::get(wanted, token)).await
            }
            Scheme::Swift => {
                with_login(&self.swift, || swift::log_in(client), |session| swift::get(wanted, session)).await
            }
            Scheme::S3 if client.options.environment.get("S3_ENDPOINT").is_none() => {
                with_login(&self.aws, || aws::find(client), |keys| s3::get(wanted, keys, &self.bucket_regions)).await
            }
            _ => s3::get_compatible(wanted).await,
        }
    }
}

/// With no login to be had, `get` is given the reason, and may try without one.
/// A login that the store calls stale is renewed once.
async fn with_login<T: Clone, L, G>(
    kept: &Kept<T>,
    log_in: impl Fn() -> L,
    get: impl Fn(Result<T, LoginFault>) -> G,
) -> Result<Response, Fault>
where
    L: Future<Output = Result<Lease<T>, LoginFault>>,
    G: Future<Output = Result<Response, Fault>>,
{
    let mut is_renewed = false;
    loop {
        let login = match kept.get(log_in()).await {
            Err(fault) if !fault.is_absent => return Err(fault.into()),
            login => login,
        };
        let absence = login.as_ref().err().cloned();
        let response = get(login).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let fault = refusal(response).await;
        let Fault::Status { status, code, .. } = &fault else { return Err(fault) };
        let is_stale = *status == StatusCode::UNAUTHORIZED || code.as_deref() == Some("ExpiredToken");
        // Azure tells a stranger that a private container does not exist, or that it conflicts with a policy.
        let is_denied = matches!(status.as_u16(), 401 | 403 | 409) || code.as_deref() == Some("ResourceNotFound");
        match absence {
            Some(absence) if is_denied && !fault.is_retryable() => return Err(absence.into()),
            None if is_stale && !is_renewed => kept.forget().await,
            _ => return Err(fault),
        }
        is_renewed = true;
    }
}
