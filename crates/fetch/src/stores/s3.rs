//! Amazon S3, and the stores that speak its protocol.

use std::collections::BTreeMap;
use std::time::SystemTime;

use reqwest::Response;
use tokio::sync::Mutex;

use super::request::ObjectRequest;
use crate::aws::{self, Credentials, DEFAULT_REGION};
use crate::http::{Get, Route, header};
use crate::{CloudError, Environment, Fault};

/// A wrong region's error response names the right region, so finding that needs no permission but to read the object.
pub(super) async fn get(
    object: &ObjectRequest<'_>,
    keys: Result<Credentials, CloudError>,
    regions: &Mutex<BTreeMap<String, String>>,
) -> Result<Response, Fault> {
    let (environment, keys) = (&object.client.options.environment, keys.as_ref().ok());
    let known = regions.lock().await.get(&object.bucket).cloned();
    let guess = match known {
        // The instance's own region is at least in the right partition.
        None if keys.is_some() => aws::find_region(object.client).await.ok(),
        known => known.or_else(|| aws::region(environment)),
    };
    let mut region = guess.filter(|region| is_label(region)).unwrap_or_else(|| DEFAULT_REGION.into());
    let build = |region: &str| {
        signed(object, &format!("{}/{}", bucket_url(environment, &object.bucket, region), object.key), region, keys)
    };
    let mut get = build(&region)?;
    let mut response = get.send_once(get.url.clone()).await?;
    let named = header(&response, "x-amz-bucket-region").filter(|named| is_label(named) && *named != region);
    if let Some(named) = named
        && !response.status().is_success()
    {
        region = named.into();
        regions.lock().await.insert(object.bucket.clone(), region.clone());
        get = build(&region)?;
        response = get.send_once(get.url.clone()).await?;
    } else if response.status().is_success() {
        regions.lock().await.insert(object.bucket.clone(), region);
    }
    get.follow_redirects(response).await
}

/// As in kOps, `S3_ENDPOINT` brings its own keys, so that AWS's never go to another provider.
pub(super) async fn get_compatible(object: &ObjectRequest<'_>) -> Result<Response, Fault> {
    let environment = &object.client.options.environment;
    let lacks = |what: &str| Fault::Unusable(format!("this store needs {what}; set that in the environment"));
    let endpoint = environment.endpoint("S3_ENDPOINT", "https").ok_or_else(|| lacks("its address in S3_ENDPOINT"))?;
    let (id, secret) = (environment.get("S3_ACCESS_KEY_ID").zip(environment.get("S3_SECRET_ACCESS_KEY")))
        .ok_or_else(|| lacks("S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY beside S3_ENDPOINT"))?;
    let (url, keys) = (format!("{endpoint}/{}/{}", object.bucket, object.key), Credentials::new(id, secret, None));
    signed(object, &url, environment.get("S3_REGION").unwrap_or(DEFAULT_REGION), Some(&keys))?.send().await
}

fn signed<'a>(
    object: &ObjectRequest<'a>,
    url: &str,
    region: &str,
    keys: Option<&Credentials>,
) -> Result<Get<'a>, Fault> {
    let mut get = Get::new(object.client.for_route(Route::Ordinary)?, url, object.conditions)?;
    let to_sign = aws::Request { service: "s3", region, method: "GET", url: &get.url, headers: &[], body: b"" };
    get.headers = keys.map(|keys| keys.sign(&to_sign, SystemTime::now())).unwrap_or_default();
    Ok(get)
}

fn bucket_url(environment: &Environment, bucket: &str, region: &str) -> String {
    let domain = aws::domain(region);
    // A node may have only IPv6. The isolated partitions have no such names.
    let stack = if domain.starts_with("amazonaws.") { "dualstack." } else { "" };
    match aws::endpoint_override(environment, "s3") {
        Some(endpoint) => format!("{endpoint}/{bucket}"),
        None if is_label(bucket) => format!("https://{bucket}.s3.{stack}{region}.{domain}"),
        // S3's certificate covers only one label.
        None => format!("https://s3.{stack}{region}.{domain}/{bucket}"),
    }
}

fn is_label(name: &str) -> bool {
    (1..64).contains(&name.len()) && name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_in_the_host_name_where_a_certificate_can_cover_it() {
        for (bucket, region, url) in [
            ("state", "eu-west-1", "https://state.s3.dualstack.eu-west-1.amazonaws.com"),
            ("state.example.com", "cn-north-1", "https://s3.dualstack.cn-north-1.amazonaws.com.cn/state.example.com"),
            ("Old_Name", "us-iso-east-1", "https://s3.us-iso-east-1.c2s.ic.gov/Old_Name"),
        ] {
            assert_eq!(bucket_url(&Environment::default(), bucket, region), url);
        }
    }
}
