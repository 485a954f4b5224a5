//! `--install-systemd-unit`: kOps' own unit, for its user data. It does not read the config.

use nodeup_engine::Outcome;
use nodeup_host::{Root, facts};
use nodeup_kops::{AGENT_ENVIRONMENT, AGENT_UNIT};
use nodeup_render::quote::environment_line;
use nodeup_types::{Invalid, Mode, NodePath, UnitName};

use super::place::{Item, own_binary, place, unit};
use crate::Failure;
use crate::config::{self, Location, Place};

const UNIT: &str = include_str!("../../../../systemd/kops-configuration.service");
/// Those of the user data's variables that the unit's runs need.
const VARIABLES: &str = "AWS_REGION OSS_REGION GOSSIP_DNS_CONN_LIMIT DIGITALOCEAN_ACCESS_TOKEN HCLOUD_TOKEN \
    SCW_ACCESS_KEY SCW_SECRET_KEY SCW_DEFAULT_PROJECT_ID";
/// Each of these counts only if its first is set.
const GROUPS: [&str; 2] = [
    "S3_ENDPOINT S3_REGION S3_ACCESS_KEY_ID S3_SECRET_ACCESS_KEY",
    "OS_AUTH_URL OS_TENANT_ID OS_TENANT_NAME OS_PROJECT_ID OS_PROJECT_NAME OS_PROJECT_DOMAIN_ID OS_PROJECT_DOMAIN_NAME \
     OS_DOMAIN_ID OS_DOMAIN_NAME OS_USERNAME OS_PASSWORD OS_REGION_NAME OS_APPLICATION_CREDENTIAL_ID \
     OS_APPLICATION_CREDENTIAL_SECRET KOPS_OS_TLS_INSECURE_SKIP_VERIFY",
];

/// The unit runs nodeup with these `flags`, of which `location` is the last `--conf`.
pub async fn install_kops_unit(
    root: Root,
    stated_facts: Option<&str>,
    flags: Vec<String>,
    location: Option<&String>,
    is_dry_run: bool,
    done: &mut Outcome,
) -> Result<(), Failure> {
    let facts = config::facts::stated(stated_facts)?.map_or_else(|| facts::gather(&root, &|_| false), Ok)?;
    let directory = nodeup_kops::unit_directory(&facts)?;

    let mut items =
        vec![(NodePath::fixed(AGENT_ENVIRONMENT), Item::File { bytes: environment()?.into(), mode: Mode::PRIVATE })];
    // The unit cannot start without it.
    let shared = NodePath::fixed("/etc/environment");
    items.extend((!root.exists(&shared)).then_some((shared, Item::File { bytes: Vec::new(), mode: Mode::PUBLIC })));
    let mut command = vec![own_binary()?.to_string_lossy().into_owned()];
    command.extend(flags);
    // The unit runs in `/`, and the last --conf wins.
    if let Some(Ok(location)) = location.map(|location| Location::parse(location))
        && let Place::Path(path) = &location.place
        && let Some(absolute) = std::path::absolute(path).ok().filter(|_| path.is_relative())
    {
        command.push(format!("--conf={}", location.spelled_at(&absolute.to_string_lossy())));
    }
    let name = UnitName::fixed(AGENT_UNIT);
    items.extend(unit(directory.join(AGENT_UNIT), UNIT, &command));
    place(&root, &items, Some(name), is_dry_run, done).await
}

fn environment() -> Result<String, Invalid> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let groups =
        GROUPS.map(str::split_whitespace).into_iter().filter(|group| group.clone().next().and_then(value).is_some());
    let names = VARIABLES.split_whitespace().chain(groups.flatten());
    names.filter_map(|name| Some(environment_line(name, &value(name)?))).collect()
}
