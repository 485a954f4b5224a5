//! The profile, the region and the endpoints, from AWS's own variables and files.

use crate::ini::{self, Section};
use crate::{CloudError, Environment};

/// The region that AWS's tools use when none is configured.
pub(crate) const DEFAULT_REGION: &str = "us-east-1";

/// The prefix of each partition's region names, and its domain.
const PARTITIONS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
];

/// Returns the name of the selected profile, and its settings from the config file and the credentials file.
pub(super) fn profile(environment: &Environment) -> Result<(&str, Section), CloudError> {
    let name = environment.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]).unwrap_or("default");
    let mut config = ini::read(environment.path("AWS_CONFIG_FILE", ".aws/config").as_deref())?;
    let mut keys = ini::read(environment.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials").as_deref())?;
    let configured = config.remove(&format!("profile {name}"));
    let configured = if name == "default" { configured.or_else(|| config.remove(name)) } else { configured };
    let sections = [configured, keys.remove(name)];
    if name != "default" && sections.iter().all(Option::is_none) {
        let cause = format!("there is no AWS profile {name:?}; choose one that `aws configure list-profiles` prints");
        return Err(CloudError::permanent(cause));
    }
    Ok((name, sections.into_iter().flatten().flatten().collect()))
}

fn setting(environment: &Environment, variables: &[&str], key: &str) -> Option<String> {
    environment.first(variables).map(str::to_owned).or_else(|| profile(environment).ok()?.1.remove(key))
}

/// The region that the environment or the profile names.
pub(crate) fn region(environment: &Environment) -> Option<String> {
    setting(environment, &["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
}

/// Returns `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` or the profile's `endpoint_url`, without a trailing slash.
pub(crate) fn endpoint_override(environment: &Environment, service: &str) -> Option<String> {
    let id = if service == "autoscaling" { "AUTO_SCALING".into() } else { service.to_ascii_uppercase() };
    let url = setting(environment, &[&format!("AWS_ENDPOINT_URL_{id}"), "AWS_ENDPOINT_URL"], "endpoint_url");
    url.map(|url| url.trim_end_matches('/').to_owned())
}

/// Returns the URL of a service, such as `sts`, `ec2` or `autoscaling`, without a trailing slash.
pub fn endpoint(environment: &Environment, service: &str, region: &str) -> String {
    // GovCloud's usual endpoints are FIPS already.
    let is_fips = environment.is_on("AWS_USE_FIPS_ENDPOINT") && !region.starts_with("us-gov-");
    let domain = match (environment.is_on("AWS_USE_DUALSTACK_ENDPOINT"), domain(region)) {
        (true, "amazonaws.com") => "api.aws",
        (true, "amazonaws.com.cn") => "api.amazonwebservices.com.cn",
        (_, domain) => domain,
    };
    let usual = || format!("https://{service}{}.{region}.{domain}", if is_fips { "-fips" } else { "" });
    endpoint_override(environment, service).unwrap_or_else(usual)
}

pub(crate) fn domain(region: &str) -> &'static str {
    PARTITIONS.iter().find(|(start, _)| region.starts_with(start)).map_or("amazonaws.com", |(_, domain)| domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_follows_the_partition_unless_it_is_overridden() {
        let none = Environment::default();
        assert_eq!(endpoint(&none, "sts", "eu-west-1"), "https://sts.eu-west-1.amazonaws.com");
        assert_eq!(endpoint(&none, "ec2", "cn-north-1"), "https://ec2.cn-north-1.amazonaws.com.cn");
        let both = [("AWS_USE_FIPS_ENDPOINT", "true"), ("AWS_USE_DUALSTACK_ENDPOINT", "true")].into_iter().collect();
        assert_eq!(endpoint(&both, "ec2", "us-east-1"), "https://ec2-fips.us-east-1.api.aws");
        let set = [("AWS_ENDPOINT_URL", "http://all/"), ("AWS_ENDPOINT_URL_AUTO_SCALING", "http://one")];
        let set = set.into_iter().collect();
        assert_eq!(["sts", "autoscaling"].map(|service| endpoint(&set, service, "r")), ["http://all", "http://one"]);
    }
}
