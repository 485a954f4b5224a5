//! The runtime starts a sandbox, and has the plugins that a pod's network takes.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_fetch::{Retryable, retry};
use nodeup_host::sandbox::{self, Probe, Settings};
use nodeup_host::{Root, cri, facts, images};
use nodeup_plan::{CONTAINERD_UNIT, File, Image, KUBELET_UNIT};
use nodeup_types::{NodePath, Sha256Digest, UnitName};
use serde_json::Value;
use tokio::net::UnixStream;

use super::network;
use crate::registries::{self, ImageConfig, split_image};
use crate::state::{Baseline, Network, RegistryBaseline, Runtimes};
use crate::{Context, Error, Purpose};

/// For a registry, while a node in service can start no pod.
const TIME_LIMIT_IN_SERVICE: Duration = Duration::from_secs(30);
/// For an image that the node has already, so that only its manifest is fetched.
const TIME_LIMIT_TO_PULL: Duration = Duration::from_secs(5);
/// It is here whatever the kubelet's root directory.
const DEVICE_PLUGIN_SOCKET: &str = "/var/lib/kubelet/device-plugins/kubelet.sock";
const LONGEST_KUBELET_START: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// Gives whether the node fails to start a pod as it is now, what its network does, and the runtimes that it has.
/// Nothing is known of a node whose runtime does not answer.
pub(super) async fn before(old: &Context<'_>, new: &Context<'_>) -> (bool, Network, Runtimes) {
    let Some(socket) = serving(new).await else { return Default::default() };
    let Ok(settings) = sandbox::settings(socket).await else { return Default::default() };
    let works = async {
        pull(old, socket, Duration::ZERO).await?;
        network::check(old, &settings).await?;
        start(old, socket, &settings, &settings.default_runtime, false).await
    };
    let (has_failed, mut network) = (works.await.is_err(), Network::Unknown);
    if settings.has_network {
        // An add-on that looks each pod up refuses this one, which then says nothing of the change.
        let is_tried = !has_failed && changes_a_file(old, new, |path, _| path.beneath("/etc/cni").is_some());
        let works = is_tried && start(old, socket, &settings, &settings.default_runtime, true).await.is_ok();
        network = if works { Network::GivesAddresses } else { Network::Configured };
    }
    (has_failed, network, digests(old.root, &settings))
}

/// Gets a new sandbox image before anything is written, if the change leaves the way to its registry as it is.
/// An image that is not there fails the probe, and one whose registry is down fails the run here.
pub(super) async fn pull_ahead(
    old: &Context<'_>,
    new: &Context<'_>,
    routes: &BTreeMap<String, RegistryBaseline>,
) -> Result<(), Error> {
    let Some((socket, image)) = serving(new).await.zip(image(new)) else { return Ok(()) };
    let is_rerouted = routes.keys().any(|other| split_image(other).0 == split_image(&image).0);
    let may_be_imported = new.plan.images.values().any(|image| *image != Image::Pull);
    if is_rerouted || may_be_imported || self::image(old).as_ref() == Some(&image) {
        return Ok(());
    }
    match pull(new, socket, TIME_LIMIT_IN_SERVICE.min(new.plan.timeout.0)).await {
        Err(error) if error.is_retryable() => Err(Error::Failed(format!("the node stays as it is: {error}"))),
        _ => Ok(()),
    }
}

/// Whether containerd is about to change, and can pull now. A node that has its sandbox image would otherwise pass the
/// probe with settings under which no image can be unpacked.
pub(super) async fn pulls_before_restart(old: &Context<'_>, new: &Context<'_>) -> bool {
    let (had, plan) = (old.plan, new.plan);
    let is_input = |_: &NodePath, file: &File| file.restarts.iter().any(|unit| unit.as_str() == CONTAINERD_UNIT);
    let is_changed =
        had.versions().get("containerd") != plan.versions().get("containerd") || changes_a_file(old, new, is_input);
    // A pull would replace an image of that name which came from an archive.
    let is_tried = is_changed && plan.images.values().all(|image| *image == Image::Pull);
    if !is_tried {
        return false;
    }
    let Some((socket, image)) = serving(new).await.zip(image(new)) else { return false };
    matches!(tokio::time::timeout(TIME_LIMIT_TO_PULL, registries::pull(old, socket, &image)).await, Ok(Ok(())))
}

/// With the default runtime, and with each whose settings or programs have changed since it was last probed.
pub(super) async fn probe(context: &Context<'_>, socket: &NodePath, baseline: &Baseline) -> Result<Runtimes, Error> {
    let probing = async {
        let is_in_service = context.state.history.phase.is_on_trial() || context.intent.purpose == Purpose::Rollback;
        let timeout = context.plan.timeout.0;
        pull(context, socket, if is_in_service { TIME_LIMIT_IN_SERVICE.min(timeout) } else { timeout }).await?;
        if let Some(image) = image(context).filter(|_| baseline.could_pull) {
            retry(TIME_LIMIT_TO_PULL, async || Ok::<_, Error>(registries::pull(context, socket, &image).await?))
                .await?;
        }
        let settings = sandbox::settings(socket).await?;
        let runtimes = digests(context.root, &settings);
        let_kubelet_list_containers(context).await?;
        start(context, socket, &settings, &settings.default_runtime, false).await?;
        for (name, digest) in runtimes.iter().filter(|(name, _)| **name != settings.default_runtime) {
            if context.state.runtimes.get(name) != Some(digest) {
                start(context, socket, &settings, name, false).await?;
            }
        }
        network::check(context, &settings).await?;
        network::check_still_configured(socket, baseline.network).await?;
        if baseline.network == Network::GivesAddresses {
            start(context, socket, &settings, &settings.default_runtime, true).await?;
        }
        Ok::<_, Error>(runtimes)
    };
    probing.await.map_err(|error| match baseline.could_not_start_pods {
        true => Error::Failed(format!("no pod can start, as before the change: {error}")),
        false => Error::Unhealthy(format!("no pod can start: {error}")),
    })
}

/// A kubelet lists the containers as it starts. If the probe's is among them and then goes away, the kubelet keeps
/// looking for it, which delays Ready by five seconds. Its socket for device plugins opens just after that listing.
async fn let_kubelet_list_containers(context: &Context<'_>) -> Result<(), Error> {
    while UnixStream::connect(DEVICE_PLUGIN_SOCKET).await.is_err() {
        let kubelet = context.status(&UnitName::fixed(KUBELET_UNIT)).await?;
        if !kubelet.is_active() || kubelet.age.is_none_or(|age| age >= LONGEST_KUBELET_START) {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Whether one of the files that `counts` comes, goes or changes.
fn changes_a_file(old: &Context<'_>, new: &Context<'_>, counts: impl Fn(&NodePath, &File) -> bool) -> bool {
    let mut files = old.plan.files.iter().chain(&new.plan.files);
    files.any(|(path, file)| counts(path, file) && old.root.read(path).ok().flatten() != new.planned().read(path))
}

/// The socket of a node whose runtime serves pods now.
async fn serving<'a>(context: &'a Context<'a>) -> Option<&'a NodePath> {
    let socket = context.running_socket()?;
    let is_node = facts::is_running(context.root, KUBELET_UNIT);
    (is_node && cri::probe(socket).await == cri::Readiness::Serving).then_some(socket)
}

fn image(context: &Context<'_>) -> Option<String> {
    ImageConfig::read(context).sandbox_image()
}

/// containerd would pull it by itself, but with no login of a credential provider's.
async fn pull(context: &Context<'_>, socket: &NodePath, time_limit: Duration) -> Result<(), Error> {
    match image(context) {
        Some(image) if images::status(socket, &image).await?.is_none() => {
            retry(time_limit, async || Ok::<_, Error>(registries::pull(context, socket, &image).await?)).await
        }
        _ => Ok(()),
    }
}

async fn start(
    context: &Context<'_>,
    socket: &NodePath,
    settings: &Settings,
    runtime: &str,
    has_own_network: bool,
) -> Result<(), Error> {
    // Some settings, such as a base spec, apply to containers and not to their sandbox.
    let image = image(context);
    let uses_systemd = settings.uses_systemd(runtime);
    let probe = Probe { runtime, uses_systemd, has_own_network, container: image.as_deref() };
    let outcome = sandbox::probe(socket, probe).await;
    outcome.map_err(|error| Error::Failed(format!("the runtime {runtime} starts no sandbox: {error}")))
}

fn digests(root: &Root, settings: &Settings) -> Runtimes {
    let digest = |table: &Value| {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let kind = text(&table["runtimeType"]).unwrap_or_default();
        let shim = kind.rsplit('.').take(2).fold(String::new(), |tail, word| format!("-{word}{tail}"));
        let names = [
            text(&table["runtimePath"]).or(Some(format!("containerd-shim{shim}"))),
            text(&table["options"]["BinaryName"]).or(kind.contains(".runc.").then(|| "runc".into())),
            text(&table["options"]["ConfigPath"]),
            text(&table["baseRuntimeSpec"]),
        ];
        let place = |name: String| name.parse().ok().or_else(|| facts::find_program(root, &name, &|_| false));
        let files = names.map(|name| root.digest(&place(name?)?));
        Sha256Digest::of(serde_json::json!([table, files]).to_string())
    };
    settings.runtimes.iter().map(|(name, table)| (name.clone(), digest(table))).collect()
}
