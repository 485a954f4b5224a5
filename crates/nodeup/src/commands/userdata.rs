use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_agent::config::{Access, Keys, Location, Place, Source, check_local_layers, facts, is_for_eks};
use nodeup_agent::{Failure, Status};
use nodeup_config::Config;
use nodeup_engine::Report;
use nodeup_plan::Facts;
use nodeup_types::redact_url;
use serde_json::json;

use crate::cli::{Output, Userdata};
use crate::userdata::{Agent, Format, Layer, Route, UserData};

const TOKEN: &str = "cluster.bootstrapToken";

pub(super) fn run(arguments: &Userdata, output: Output) -> Result<Status, Failure> {
    if arguments.start_early && arguments.format != Format::CloudInit {
        return Err(Failure::Refused("--start-early works only with --format cloud-init; leave it out".into()));
    }
    let agent = match &arguments.agent_path {
        Some(path) => Agent::Installed(path.clone()),
        None => Agent::download(&arguments.agent_url, &arguments.agent_sha256)?,
    };
    let locations = Location::parse_all(&arguments.locations)?;
    let keys = Keys::read(&arguments.signed.keys)?;
    let (mut layers, mut inputs) = (Vec::new(), Vec::new());
    for location in &locations {
        if let Place::Url(url) = &location.place {
            layers.push(Layer::Url(location.spelled_at(url)));
        }
        let local = location.read_local()?;
        let mut signatures = keys.check_local(std::slice::from_ref(location), &local)?.into_iter();
        layers.extend(
            local.iter().map(|input| Layer::Embedded { bytes: input.bytes.clone(), signature: signatures.next() }),
        );
        inputs.extend(local);
    }
    if let Some(input) = inputs.iter().find(|input| is_for_eks(input)) {
        return Err(Failure::Refused(format!(
            "{} is EKS' user data already; give it to the machine as it is, with nodeup in the image",
            input.name
        )));
    }
    if let Some(layer) = arguments.set.overrides().layer(keys.text().is_some())? {
        layers.push(Layer::Embedded { bytes: layer.bytes.clone(), signature: None });
        inputs.push(layer);
    }
    let config = Config::read(&inputs);
    for facts in machines(arguments)? {
        let report = Report::default();
        check_local_layers(&config, &locations, &facts, Access::offline(&Source::default(), &report, &output))?;
    }
    check_secrets(arguments, &config, &layers)?;

    let (route, keys, bundle) = (Route::of(config.settings()), keys.text(), arguments.bundle.clone());
    let user_data = UserData { agent, route, layers, keys, bundle, starts_early: arguments.start_early };
    let text = user_data.compose(arguments.format, arguments.cloud.as_deref())?;
    // Terraform's `external` data source takes only a flat map of strings.
    let json = json!({"userData": text, "userDataBase64": STANDARD.encode(&text), "bytes": text.len().to_string()});
    output.print(&text, &json).map(|()| Status::Done)
}

/// The config has to work on each architecture that the agent is pinned for.
fn machines(arguments: &Userdata) -> Result<Vec<Facts>, Failure> {
    let architectures: BTreeSet<_> = arguments.agent_sha256.iter().filter_map(|hash| hash.architecture).collect();
    Ok(match facts::stated(arguments.machine.facts.as_deref())? {
        Some(facts) => vec![facts],
        None if architectures.is_empty() => vec![Facts::default()],
        None => architectures.into_iter().map(|architecture| Facts { architecture, ..Facts::default() }).collect(),
    })
}

/// Anything on the machine that can reach the metadata service can read user data, pods included.
fn check_secrets(arguments: &Userdata, config: &Config, layers: &[Layer]) -> Result<(), Failure> {
    let mut secrets = config.secret_keys();
    if secrets.remove(TOKEN) {
        tracing::warn!(
            "the user data holds the bootstrap token, which the metadata service will serve; give it a short life"
        );
    }
    let config_urls = layers.iter().filter_map(|layer| if let Layer::Url(url) = layer { Some(url) } else { None });
    let urls = config_urls.chain(&arguments.agent_url).filter(|url| redact_url(url) != **url);
    secrets.extend(urls.map(|url| format!("the login or query of {}", redact_url(url))));
    if secrets.is_empty() || arguments.embed_secrets {
        return Ok(());
    }
    Err(Failure::Refused(format!(
        "the user data would hold secrets: {}; have the node read them from a source, \
         point --conf at a URL, or pass --embed-secrets",
        Vec::from_iter(secrets).join(", ")
    )))
}
