//! The commands of EKS' nodeadm, and the kubelet's credential helper.

use std::path::Path;
use std::time::Duration;

use nodeup_agent::config::{Access, Config, Daemon, Nodeadm, Source};
use nodeup_agent::{Failure, Status, root, run};
use nodeup_cloud::Provider;
use nodeup_engine::{CACHE_DIRECTORY, Report};
use nodeup_host::{Accounts, Root};
use nodeup_plan::Cloud;
use nodeup_types::{GoDuration, Mode, NodePath};
use serde_json::{Value, json};

use crate::cli::Output;
use crate::cli::nodeadm::{ConfigCommand, Eks, Init, NodeadmCommand, Phase, Sources};
use crate::show;

/// The kubelet asks again if this runs out.
const TOKEN_TIME_LIMIT: Duration = Duration::from_secs(20);

pub(crate) async fn run(command: &NodeadmCommand) -> Result<Status, Failure> {
    match command {
        NodeadmCommand::Init(arguments) => return init(arguments).await,
        NodeadmCommand::Eks(command) => return eks(command).await,
        NodeadmCommand::Config(ConfigCommand::Check(sources)) => {
            let config = load(sources, None).await?;
            show::diagnostics(&match config.render(&config.offline_facts(None)?) {
                (Some(_), diagnostics) => diagnostics,
                (None, diagnostics) => return Err(diagnostics.into()),
            });
            show::text("The config is valid.\n")?;
        }
        NodeadmCommand::Config(ConfigCommand::Dump { sources, config_cache, config_output }) => {
            dump(&load(sources, config_cache.as_deref()).await?, config_output.as_deref())?;
        }
    }
    Ok(Status::Done)
}

fn source(sources: &Sources, nodeadm: Nodeadm) -> Source {
    Source { locations: sources.locations.clone(), nodeadm: Some(nodeadm), ..Source::default() }
}

async fn load(sources: &Sources, cache: Option<&Path>) -> Result<Config, Failure> {
    let source = source(sources, Nodeadm { cache: cache.map(Path::to_owned), ..Nodeadm::default() });
    Config::load(&source, Access::offline(&source, &Report::default(), &Output::Text)).await
}

async fn init(arguments: &Init) -> Result<Status, Failure> {
    if arguments.root.is_none() && !Accounts::can_set_owners() {
        return Err(Failure::Refused("`nodeadm init` changes the machine; run it as root".into()));
    }
    let named = arguments.daemon.iter().filter(|name| !name.is_empty()).map(|name| Daemon::named(name));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    let left_out = Daemon::ALL.into_iter().filter(|daemon| !arguments.daemon.is_empty() && !named.contains(daemon));
    let [skips_config, skips_run] = [Phase::Config, Phase::Run].map(|phase| arguments.skip.contains(&phase));
    let nodeadm = Nodeadm { cache: arguments.config_cache.clone(), skips_config, left_out: left_out.collect() };
    let apply = run::Apply {
        source: source(&arguments.sources, nodeadm),
        facts: arguments.facts.as_deref(),
        root: root(arguments.root.as_deref()),
        cache: &NodePath::fixed(CACHE_DIRECTORY),
        is_forced: false,
        console: &Output::Text,
    };
    if !skips_run {
        return Output::Text.finish(&apply.run(Some(0), GoDuration(Duration::ZERO)).await?.0);
    }
    let report = Report::default();
    apply.configure(&report).await?;
    show::text(&show::summary_of_run(&report.into_outcome())).map(|()| Status::Done)
}

fn dump(config: &Config, output: Option<&Path>) -> Result<(), Failure> {
    let Config::Eks(config) = config else { return Ok(()) };
    let problems = config.merged.check_documents();
    if problems.errors > 0 {
        return Err(problems.into());
    }
    show::diagnostics(&problems);
    let text = format!("{:#}\n", config.merged.to_json());
    let Some(path) = output else { return show::text(&text) };
    let path: NodePath = std::path::absolute(path).unwrap_or(path.to_owned()).to_string_lossy().parse()?;
    Root::machine().write(
        &path,
        text.as_bytes(),
        if config.merged.holds_secret() { Mode::PRIVATE } else { Mode::PUBLIC },
    )?;
    Ok(())
}

pub(super) async fn eks(Eks::GetToken { cluster_name, region }: &Eks) -> Result<Status, Failure> {
    let signed = Provider::new(Cloud::Aws, TOKEN_TIME_LIMIT).eks_token(cluster_name, region).await;
    let (token, expiry) = signed.map_err(|error| Failure::Failed(error.to_string()))?;
    // The client says in this variable which version it reads.
    let request: Value =
        serde_json::from_str(&std::env::var("KUBERNETES_EXEC_INFO").unwrap_or_default()).unwrap_or_default();
    let version = request["apiVersion"].as_str().unwrap_or("client.authentication.k8s.io/v1beta1");
    let status = json!({"expirationTimestamp": humantime::format_rfc3339_seconds(expiry).to_string(), "token": token});
    show::json(&json!({"kind": "ExecCredential", "apiVersion": version, "spec": {}, "status": status}))
        .map(|()| Status::Done)
}
