//! Finds the NodeupConfig whose hash the user data has.

use std::time::Duration;

use nodeup_cloud::Provider;
use nodeup_cluster::{Controller, ControllerSettings};
use nodeup_config::Input;
use nodeup_host::facts;
use nodeup_kops::{Boot, ConfigServer};

use super::copy::{self, Found};
use super::store::{ReadError, Store};
use crate::config::{Access, KopsPlaces};
use crate::{Failure, Memory, Status};

/// With a verified copy at hand, only a changed secret is worth waiting for.
const TIME_LIMIT_WITH_COPY: Duration = Duration::from_secs(3);

pub(super) async fn find(
    boot: &Boot,
    places: &KopsPlaces,
    store: &Store<'_>,
    access: Access<'_>,
) -> Result<Found, Failure> {
    let root = access.engine.map(|engine| engine.root());
    let copy = root.map(copy::read).transpose()?.flatten();
    if let Some(path) = &places.node_config {
        let unreadable = |error: ReadError| Failure::Refused(format!("cannot read {}; check the path", error.cause));
        let input = store.read(path).await.map_err(unreadable)?;
        boot.check_hash(&input)?;
        return Ok(Found { input, secrets: copy.and_then(|copy| copy.secrets) });
    }
    let copy = copy.filter(|copy| boot.check_hash(&copy.input).is_ok());
    let server = boot.server().filter(|_| places.store.is_none());
    let reads_store = server.is_none();
    // kops-controller refuses a node that is Ready, and a pinned config cannot have changed.
    let is_settled = || {
        let has_just_booted =
            access.engine.and_then(|engine| Memory::of(engine).ok()).is_some_and(|memory| memory.has_rebooted);
        root.is_some_and(|root| facts::is_running(root, "kubelet.service")) && !has_just_booted
    };
    let copy = match copy {
        Some(copy) if server.is_some() && (!access.applies || boot.is_pinned() && is_settled()) => return Ok(copy),
        copy => copy,
    };
    let fresh = match server.filter(|_| access.applies && access.is_on_node()) {
        Some(server) => {
            let is_brief = copy.is_some() && boot.is_pinned();
            ask(boot, &server, if is_brief { access.time_limit.min(TIME_LIMIT_WITH_COPY) } else { access.time_limit })
                .await
        }
        None => from_store(boot, store).await,
    };
    let verified = fresh.and_then(|found| match boot.check_hash(&found.input) {
        Ok(()) => Ok(found),
        // The store may be in the middle of an update.
        Err(invalid) if access.applies => Err(Failure::Unavailable(Status::Failed, invalid.to_string())),
        Err(invalid) => Err(Failure::Unavailable(Status::Refused, invalid.to_string())),
    });
    match (verified, copy) {
        (Err(Failure::AlreadyRegistered(_)), Some(copy)) => Ok(copy),
        // The store's manifests and keys may by now belong to a later config, so such a node keeps all that it has.
        (Err(Failure::Unavailable(_, cause)), Some(copy))
            if !(access.applies && reads_store && boot.has_api_server()) =>
        {
            access.report.warn(format!("using the verified copy of the node's config: {cause}"));
            Ok(copy)
        }
        (verified, _) => verified,
    }
}

async fn ask(boot: &Boot, server: &ConfigServer<'_>, time_limit: Duration) -> Result<Found, Failure> {
    let provider = Provider::new(boot.cloud(), time_limit);
    let settings = ControllerSettings {
        cluster_name: boot.cluster_name().into(),
        servers: server.urls.into(),
        tls_server_name: server.tls_name.map(str::to_owned),
        ca: server.ca.into(),
        hosts: boot.controller_hosts(),
        time_limit,
    };
    let controller = Controller::new(&provider, settings).map_err(|error| Failure::Refused(error.to_string()))?;
    let config = controller.node_config().await.map_err(|error| match error.is_already_registered() {
        true => Failure::AlreadyRegistered(error.to_string()),
        false => Failure::Unavailable(Status::Failed, error.to_string()),
    })?;
    let input = Input { name: "the config from kops-controller".into(), bytes: config.text.into_bytes() };
    Ok(Found { input, secrets: Some(config.secrets) })
}

async fn from_store(boot: &Boot, store: &Store<'_>) -> Result<Found, Failure> {
    let Some(base) = &store.base else {
        return Err(Failure::Refused(format!(
            "only the node itself can get its config from kops-controller; give --node-config FILE, or the cluster's \
             folder with --store, or set KOPS_STATE_STORE. In that folder the config is {}",
            boot.node_config_path()
        )));
    };
    let input = store.read(&format!("{base}/{}", boot.node_config_path())).await;
    Ok(Found { input: input.map_err(|error| store.unavailable(&error))?, secrets: None })
}
