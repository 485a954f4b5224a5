//! Reads an object from a cloud's store, with the login that the cloud's own tools would use.

mod azure;
mod gcs;
mod openstack_settings;
mod request;
mod s3;
mod swift;

use std::collections::BTreeMap;

use nodeup_types::Scheme;
use percent_encoding::percent_decode_str;
use reqwest::{Response, StatusCode};
use tokio::sync::Mutex;

use self::request::ObjectRequest;
use crate::encoding::escape_path;
use crate::http::{Client, Conditions, status_fault};
use crate::login::{Expiring, LoginCache};
use crate::{CloudError, Fault, Retryable, aws};

/// The logins and bucket regions that all the transfers of a run share.
#[derive(Default)]
pub(crate) struct Stores {
    pub(crate) aws: LoginCache<aws::Credentials>,
    bucket_regions: Mutex<BTreeMap<String, String>>,
    google: LoginCache<String>,
    azure: LoginCache<String>,
    swift: LoginCache<swift::Session>,
}

impl Stores {
    pub(crate) async fn get(
        &self,
        client: &Client,
        scheme: Scheme,
        location: &str,
        conditions: Conditions<'_>,
    ) -> Result<Response, Fault> {
        let normalize = |name| escape_path(percent_decode_str(name).collect::<Vec<u8>>());
        let (bucket, key) = scheme.bucket_and_key(location)?;
        let object = &ObjectRequest { client, bucket: normalize(bucket), key: normalize(key), conditions };
        match scheme {
            Scheme::Gcs => with_login(&self.google, || gcs::log_in(client), |token| gcs::get(object, token)).await,
            Scheme::AzureBlob => {
                with_login(&self.azure, || azure::log_in(client), |token| azure::get(object, token)).await
            }
            Scheme::Swift => {
                with_login(&self.swift, || swift::log_in(client), |session| swift::get(object, session)).await
            }
            Scheme::S3 if client.options.environment.get("S3_ENDPOINT").is_none() => {
                with_login(&self.aws, || aws::find(client), |keys| s3::get(object, keys, &self.bucket_regions)).await
            }
            _ => s3::get_compatible(object).await,
        }
    }
}

/// Sends a request with the cached login. If no login is configured, `get` is given that error and may try without one.
/// A login that the store rejects as expired is renewed once.
async fn with_login<T: Clone, L, G>(
    cache: &LoginCache<T>,
    log_in: impl Fn() -> L,
    get: impl Fn(Result<T, CloudError>) -> G,
) -> Result<Response, Fault>
where
    L: Future<Output = Result<Expiring<T>, CloudError>>,
    G: Future<Output = Result<Response, Fault>>,
{
    let mut is_renewed = false;
    loop {
        let login = match cache.get(log_in()).await {
            Err(fault) if !fault.is_absent => return Err(fault.into()),
            login => login,
        };
        let missing_login = login.as_ref().err().cloned();
        let response = get(login).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let fault = status_fault(response).await;
        let Fault::Status { status, code, .. } = &fault else { return Err(fault) };
        let is_stale = *status == StatusCode::UNAUTHORIZED || code.as_deref() == Some("ExpiredToken");
        // Azure tells an anonymous client that a private container does not exist, or conflicts with a policy.
        let is_denied = matches!(status.as_u16(), 401 | 403 | 409) || code.as_deref() == Some("ResourceNotFound");
        match missing_login {
            Some(missing_login) if is_denied && !fault.is_retryable() => return Err(missing_login.into()),
            None if is_stale && !is_renewed => cache.forget().await,
            _ => return Err(fault),
        }
        is_renewed = true;
    }
}
