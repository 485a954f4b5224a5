//! What a node of EKS needs from AWS: its user data, its name, its limits, and tokens for its API server.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nodeup_fetch::aws::{self, xml_element};
use nodeup_fetch::{Retryable, retry};
use nodeup_plan::Instance;
use reqwest::Url;

use super::api::{Api, EC2};
use super::imds::{metadata, region};
use crate::document::is_word;
use crate::{Error, Provider};

/// The API server takes a token for 15 minutes, whatever its URL says.
const TOKEN_LIFETIME: Duration = Duration::from_secs(14 * 60);
const URL_LIFETIME: Duration = Duration::from_secs(60);

impl Provider {
    /// Empty if the instance has none.
    pub async fn user_data(&self) -> Result<Vec<u8>, Error> {
        retry(self.time_limit, async || {
            let metadata = metadata(&self.context).await?;
            // A service that is starting answers 404 to everything.
            region(&metadata).await?;
            metadata.optional_bytes("/latest/user-data").await
        })
        .await
    }

    /// The primary interface's hardware address and, if it is `needed`, its first IPv6 address.
    pub async fn primary_interface(&self, needs_ipv6: bool) -> Result<(String, String), Error> {
        retry(self.time_limit, async || {
            let metadata = metadata(&self.context).await?;
            let mac = metadata.word("/latest/meta-data/mac").await?;
            let addresses = format!("/latest/meta-data/network/interfaces/macs/{mac}/ipv6s");
            Ok((mac, if needs_ipv6 { metadata.optional_address(&addresses).await? } else { String::new() }))
        })
        .await
    }

    /// The name that EKS expects of the Node. The metadata's host name follows the VPC's DHCP options instead.
    pub async fn private_dns_name(&self, instance: &Instance) -> Result<String, Error> {
        let (api, id) = (Api { context: &self.context, region: &instance.region }, &instance.instance_id);
        let most = self.context.environment.get("AWS_MAX_ATTEMPTS").and_then(|most| most.parse().ok());
        let attempts = Cell::new(0_u32);
        let ask = async || {
            let answer = api.call(EC2, "DescribeInstances", &[("InstanceId.1", id)]).await?;
            // Each interface has a name too.
            let own = xml_element(&answer, "networkInterfaceSet").map_or(answer.clone(), |it| answer.replace(it, ""));
            let name = xml_element(&own, "privateDnsName").filter(|name| is_word(name)).map(str::to_owned);
            name.ok_or_else(|| Error::transient(format!("EC2 has not given {id} its private DNS name yet")))
        };
        retry(self.time_limit, async || {
            attempts.set(attempts.get() + 1);
            let is_last = |error: &Error| error.is_retryable() && most.is_some_and(|most| attempts.get() >= most);
            ask().await.map_err(|error| if is_last(&error) { Error::permanent(error.to_string()) } else { error })
        })
        .await
    }

    /// The interfaces of the instance type's default card, and the IPv4 addresses of each.
    pub async fn network_limits(&self, instance: &Instance) -> Result<(u32, u32), Error> {
        let (api, kind) = (Api { context: &self.context, region: &instance.region }, &instance.instance_type);
        let ask = async || api.call(EC2, "DescribeInstanceTypes", &[("InstanceType.1", kind)]).await;
        let answer = retry(self.time_limit, ask).await?;
        let default = xml_element(&answer, "defaultNetworkCardIndex").unwrap_or("0");
        let mut cards = xml_element(&answer, "networkCards").unwrap_or_default().split("</item>");
        let card = cards.find(|card| xml_element(card, "networkCardIndex") == Some(default));
        let number = |xml: &str, name: &str| xml_element(xml, name)?.parse().ok().filter(|number| *number > 0);
        let limits = card.and_then(|card| number(card, "maximumNetworkInterfaces"));
        let limits = limits.zip(number(&answer, "ipv4AddressesPerInterface"));
        limits.ok_or_else(|| Error::permanent(format!("EC2 gives no network limits for {kind}")))
    }

    /// A token and when it expires. It is a signed request to STS, which the API server sends on to learn who signed.
    pub async fn eks_token(&self, cluster: &str, region: &str) -> Result<(String, SystemTime), Error> {
        let endpoint = aws::endpoint(&self.context.environment, "sts", region);
        let url = Url::parse(&format!("{endpoint}/?Action=GetCallerIdentity&Version=2011-06-15"));
        let url = &url.map_err(|error| Error::permanent(format!("STS has no endpoint in {region:?}: {error}")))?;
        let credentials = retry(self.time_limit, async || self.context.fetcher.aws_credentials().await).await?;
        let (headers, now) = (&[("x-k8s-aws-id", cluster)], SystemTime::now());
        let request = aws::Request { service: "sts", region, method: "GET", url, headers, body: b"" };
        let signed = credentials.presign(&request, now, URL_LIFETIME);
        Ok((format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(signed.as_str())), now + TOKEN_LIFETIME))
    }
}
