//! What a pod needs beyond a sandbox in the node's network: the CNI plugins, their config, and a resolver's file.

use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::program::{Program, SHORT_TIMEOUT};
use nodeup_host::sandbox::{self, Settings};
use nodeup_plan::KubeletConfig;
use nodeup_types::NodePath;

use crate::state::Network;
use crate::{Context, Error};

/// containerd hears of a new config by an event.
const LAG: Duration = Duration::from_secs(5);

pub(super) async fn check_still_configured(socket: &NodePath, before: Network) -> Result<(), Error> {
    let check = async || match sandbox::settings(socket).await?.has_network {
        true => Ok(()),
        false => Err(Error::Transient("containerd no longer finds a network's config; check `conf_dir`".into())),
    };
    if before == Network::Unknown { Ok(()) } else { retry(LAG, check).await }
}

pub(super) async fn check(context: &Context<'_>, settings: &Settings) -> Result<(), Error> {
    let (root, plan, mut missing) = (context.root, context.plan, Vec::new());
    let kubelet = KubeletConfig::of_service(&plan.layout(), &plan.unit_directory);
    let resolver = kubelet.and_then(|it| it.setting("resolv-conf", "resolvConf")?.parse::<NodePath>().ok());
    if let Some(path) = resolver.filter(|path| !root.exists(path) || root.is_directory(path)) {
        return Err(Error::Failed(format!("the kubelet's resolvConf is {path}, and there is no such file")));
    }
    for name in &settings.plugins {
        match settings.plugin_directories.iter().map(|it| it.join(name)).find(|path| root.exists(path)) {
            Some(path) => check_runs(&path).await?,
            None => missing.push(name.as_str()),
        }
    }
    let places: Vec<&str> = settings.plugin_directories.iter().map(NodePath::as_str).collect();
    let cause = format!("{} lacks the CNI plugin {}", places.join(" or "), missing.join(", "));
    if missing.is_empty() {
        Ok(())
    } else if settings.plugins.iter().all(|name| name == "loopback") {
        // Until a network is configured, the add-on that does so may yet bring its own.
        context.report.warn(format!("{cause}; the network add-on has to bring it"));
        Ok(())
    } else {
        Err(Error::Failed(format!("{cause}; install that, or let nodeup install `cni`")))
    }
}

async fn check_runs(plugin: &NodePath) -> Result<(), Error> {
    let asking = Program::new(plugin.as_str(), [""; 0]).environment(&[("CNI_COMMAND", "VERSION")]).run(SHORT_TIMEOUT);
    let answer = asking.await.map_err(|error| error.to_string()).and_then(|ran| ran.success().map(drop));
    answer.map_err(|cause| Error::Failed(format!("the CNI plugin {plugin} does not run: {cause}")))
}
