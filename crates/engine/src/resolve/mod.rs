//! Gets everything that a plan leaves to the outside: sources, downloads, and what the cluster gives its nodes.
//! A failure here leaves a live node as it was.

mod api_proxy;
mod cluster_settings;
mod contents;
mod downloads;
mod preflight;
mod role;
mod sources;
mod unpack;

use std::cell::Cell;

use futures_util::FutureExt;
use futures_util::future::try_join;
use nodeup_host::facts::is_running;
use nodeup_identity::Credentials;
use nodeup_plan::{Inherited, KUBELET_UNIT, Lookup, Reach};
use nodeup_types::Sha256Digest;

pub use self::cluster_settings::check_cluster_settings;
use self::downloads::Downloads;
pub(crate) use self::downloads::{fetch_one, recall as recall_downloads};
pub use self::preflight::check_skew;
pub use self::role::lapsed_init;
pub use self::sources::{identity_request, read as read_source};
use crate::{Context, Error, Purpose};

/// Fills in `context.resolved`. Two steps overlap the downloads: `write_units` is called once all else is known, and
/// `start_containerd` once containerd's downloads have ended too, unless the others have by then.
pub(crate) async fn resolve(
    context: &mut Context<'_>,
    write_units: impl AsyncFnOnce(&mut Context<'_>) -> Result<(), Error>,
    start_containerd: impl AsyncFnOnce(&mut Context<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    if context.intent.reach == Reach::Disk {
        return resolve_from_disk(context).await;
    }
    read_sources(context).await?;
    context.resolved.role = role::find(context).await?;
    let missing = downloads::missing(context);
    let (of_containerd, others) =
        missing.iter().cloned().partition(|name| downloads::may_be_containerds(context.plan, name));

    let downloading = context.clone();
    let (downloads, others_are_done) = (Downloads::start(&downloading, &missing)?, Cell::new(false));
    let meanwhile = async {
        let preparing = async {
            let settings = find_cluster(context).await?;
            if !missing.is_empty() {
                write_units(context).await?;
            }
            Ok(settings)
        };
        let (fetched, settings) = try_join(downloads.fetch(&of_containerd), preparing).await?;
        context.state.add_downloads(fetched);
        if !others_are_done.get() {
            downloads::recall(context)?;
            context.resolved.missing_downloads.clone_from(&others);
            start_containerd(context).await?;
            context.resolved.missing_downloads.clear();
        }
        Ok(settings)
    };
    let (fetched, settings) =
        try_join(downloads.fetch(&others).inspect(|_| others_are_done.set(true)), meanwhile).await?;
    context.state.add_downloads(fetched);
    if settings != context.plan.inherited {
        return context.save().and(Err(Error::RenderAgain(settings)));
    }
    if missing.is_empty() { Ok(()) } else { downloads::recall(context) }
}

/// For a run whose reach is the disk. It notes the downloads that are missing.
pub(crate) async fn resolve_from_disk(context: &mut Context<'_>) -> Result<(), Error> {
    read_sources(context).await?;
    context.resolved.role = role::find(context).await?;
    context.resolved.missing_downloads = downloads::missing(context);
    let credentials = Credentials::resolve(&identity_request(context)).await?;
    if context.intent.purpose == Purpose::Apply && credentials.kubelet.is_some() {
        preflight::preview(context, &credentials).await?;
    }
    add_credentials(context, &credentials);
    Ok(())
}

/// Gets the node's credentials, and gives the settings that it is to inherit.
async fn find_cluster(context: &mut Context<'_>) -> Result<Option<Inherited>, Error> {
    let finding = async {
        let credentials = Credentials::resolve(&identity_request(context)).await?;
        // A rollback must not depend on the API server.
        if context.intent.purpose != Purpose::Rollback {
            preflight::check(context, &credentials).await?;
        }
        Ok::<_, Error>((cluster_settings::of_new_node(context, &credentials).await?, credentials))
    };
    let (settings, credentials) = context.report.step("find the cluster", finding).await?;
    context.state.remember_cluster(context.plan, &credentials);
    add_credentials(context, &credentials);
    Ok(settings)
}

/// The first part of resolving: it reads the sources of the plan's files, and puts its proxy, CAs and logins in force.
pub async fn read_sources(context: &mut Context<'_>) -> Result<(), Error> {
    downloads::recall(context)?;
    contents::read_all(context).await?;
    downloads::use_registry_logins(context);
    Ok(())
}

/// Whether a source that the node's hold suspects now gives something else. One that cannot be read does not.
pub async fn has_new_content(context: Context<'_>) -> bool {
    let mut suspects = context.state.history.hold.iter().flat_map(|hold| &hold.sourced);
    let mut context = context.with_state(context.state.without_suspect_files());
    read_sources(&mut context).await.is_ok()
        && suspects.any(|(path, bad)| context.resolved.sourced.get(path).is_some_and(|it| Sha256Digest::of(it) != *bad))
}

fn add_credentials(context: &mut Context<'_>, credentials: &Credentials) {
    let resolved = &mut context.resolved;
    for (path, file) in &context.plan.files {
        let content: Option<Lookup<Vec<u8>>> = credentials.content(path, &file.content);
        resolved.contents.extend(content.map(|content| (path.clone(), content)));
    }
    resolved.dns = credentials.dns.known().cloned();
    resolved.endpoint = credentials.endpoint();
    resolved.kubeconfig.clone_from(&credentials.new_kubeconfig);
    resolved.certificate.clone_from(&credentials.new_certificate);
    resolved.is_joined = credentials.kubelet.is_some();
    let has_role = context.plan.join.as_ref().is_some_and(|join| join.iam_kubeconfig().is_some());
    resolved.is_new =
        !resolved.is_joined || (has_role && context.state.plan.is_none() && !is_running(context.root, KUBELET_UNIT));
    api_proxy::complete_environment(context, credentials);
}
