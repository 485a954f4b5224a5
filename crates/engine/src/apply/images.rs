//! Pulls and imports images, and pins them.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::images::{self, Ctr};
use nodeup_host::{Error as HostError, facts};
use nodeup_plan::{Effect, Image};

use crate::changeset::ImageChanges;
use crate::observed::Images;
use crate::state::ImageRecord;
use crate::{Context, Error, Purpose, decide, observe, registries, resolve, verify};

pub(super) const AT_ONCE: usize = 4;
/// The CRI hears of an import by an event.
const CRI_LAG: Duration = Duration::from_secs(30);

/// Makes the error for what containerd refuses to do. After a write, that is the change's fault.
type Blame = fn(String) -> Error;

fn judge<T>(blame: Blame, answer: Result<T, HostError>) -> Result<T, Error> {
    match answer {
        Err(HostError::Failed(cause)) => Err(blame(cause)),
        answer => Ok(answer?),
    }
}

/// Gives containerd the images and the pins that it lacks now. It does nothing while containerd does not answer.
pub(crate) async fn place_images(context: &mut Context<'_>, blame: Blame) -> Result<(), Error> {
    let (plan, observed) = (context.plan, observe::images(context).await?);
    if !observed.is_serving {
        return Ok(());
    }
    context.state.forget_images(|key| !plan.images.contains_key(key));
    let (mut changes, mut fetched) = (decide::images(plan, &observed, &context.state, &[]), BTreeSet::new());
    let outcome = fetch_all(context, &observed, &changes, plan.timeout.0, blame, &mut fetched).await;
    if !changes.to_fetch.is_empty() {
        changes = decide::images(plan, &observe::images(context).await?, &context.state, &[]);
    }
    pin(context, changes, &fetched, blame).await.and(outcome)
}

/// The same once the files are written. systemd may call containerd started well before it answers.
pub(crate) async fn place_images_in_new_runtime(context: &mut Context<'_>) -> Result<(), Error> {
    verify::wait_for_runtime(context, &context.runtime_socket()).await?;
    match place_images(context, Error::Unhealthy).await {
        // A registry that is down is the change's fault only if it was up before.
        Err(error) if error.is_retryable() => verify::check_registries(context).await.and(Err(error)),
        outcome => outcome,
    }
}

/// Gets the images that are missing ahead of a turn, if the change does not affect pulls. No pin changes.
pub(super) async fn prefetch(context: &mut Context<'_>, planned: &ImageChanges) -> Result<(), Error> {
    if !planned.keeps_pull_settings {
        return Ok(());
    }
    // If a hook changes too, it may be what makes a registry reachable, so a failure now says nothing.
    let time_limit = if planned.can_go_first { context.plan.timeout.0 } else { Duration::ZERO };
    let observed = observe::images(context).await?;
    let outcome = fetch_all(context, &observed, planned, time_limit, Error::Failed, &mut BTreeSet::new()).await;
    context.save().and(if planned.can_go_first { outcome } else { Ok(()) })
}

/// Adds the names of the images that it gets to `fetched`, and goes on past one that fails.
async fn fetch_all(
    context: &mut Context<'_>,
    observed: &Images,
    changes: &ImageChanges,
    time_limit: Duration,
    blame: Blame,
    fetched: &mut BTreeSet<String>,
) -> Result<(), Error> {
    let (plan, mut wanted) = (context.plan, Vec::new());
    for (key, image) in &plan.images {
        let content = decide::image_content(plan, observed, &context.state, key);
        match changes.to_fetch.get(key) {
            // One that garbage collection has taken is no reason to wait for its server, or to fail. Nor is any
            // in a rollback.
            Some(&is_known) => {
                wanted.push((key, image, content, is_known || context.intent.purpose == Purpose::Rollback));
            }
            None if context.state.effects.images.get(key).is_none_or(|record| record.content != content) => {
                context.state.record_image(key, ImageRecord { content, names: BTreeSet::new() });
            }
            None => {}
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    // An import that is killed may have replaced some of the names.
    context.state.forget_images(|key| changes.to_fetch.get(key) == Some(&false));
    context.save()?;

    let get = async |(key, image, content, is_optional): (&String, &Image, String, bool)| {
        let time_limit = if is_optional { Duration::ZERO } else { time_limit };
        let names = context.report.step(&format!("get {key}"), fetch(context, key, image, time_limit, blame)).await;
        (key.clone(), names.map(|names| ImageRecord { content, names }), is_optional)
    };
    let (pulls, imports): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|wanted| *wanted.1 == Image::Pull);
    let [imports, pulls] = [imports, pulls].map(|wanted| stream::iter(wanted).map(&get).buffered(AT_ONCE));
    let mut results = imports.chain(pulls).collect::<Vec<_>>().await;
    // They are reported in the order of the dry run.
    results.sort_by(|one, other| one.0.cmp(&other.0));
    let mut outcome = Ok(());
    for (key, record, is_optional) in results {
        match record {
            Ok(record) => {
                context.state.record_image(&key, record);
                fetched.extend(decide::image_names(plan, &context.state, &key));
                context.report.did(plan.image_effect(&key));
            }
            Err(error) if is_optional => context.report.warn(error.to_string()),
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

/// Gives the names in the archive, and none for a pull.
async fn fetch(
    context: &Context<'_>,
    key: &str,
    image: &Image,
    time_limit: Duration,
    blame: Blame,
) -> Result<BTreeSet<String>, Error> {
    let socket = &context.runtime_socket();
    tracing::info!("getting the image {key}");
    let archive = match image {
        Image::Pull => {
            // An archive may just have brought it.
            if judge(blame, images::status(socket, key).await)?.is_none() {
                retry(time_limit, async || judge(blame, registries::pull(context, socket, key).await)).await?;
            }
            return Ok(BTreeSet::new());
        }
        Image::Import { download } => context.engine.cache.blob(resolve::fetch_one(context, download).await?.sha256),
        Image::ImportFile { path, .. } => context.root.locate(path)?,
    };
    let snapshotter = if let Image::ImportFile { snapshotter, .. } = image { snapshotter.as_deref() } else { None };
    let names = judge(blame, ctr(context)?.import(key, &archive, snapshotter).await)?;
    if names.is_empty() {
        context.report.warn(format!("{key} gives its images no name, so no pod can use them; export them by tag"));
    }
    for name in &names {
        let unseen = || Error::Transient(format!("containerd does not list {name}, which is in {key}"));
        retry(CRI_LAG, async || judge(blame, images::status(socket, name).await)?.ok_or_else(unseen)).await?;
    }
    Ok(names)
}

async fn pin(
    context: &mut Context<'_>,
    changes: ImageChanges,
    fetched: &BTreeSet<String>,
    blame: Blame,
) -> Result<(), Error> {
    if !changes.pins.is_empty() {
        context.state.record_pins(&context.state.effects.pinned | &changes.pinned);
        context.save()?;
    }
    for change in changes.pins {
        for reference in &change.references {
            judge(blame, ctr(context)?.pin(reference, change.pins).await)?;
        }
        match change.effect {
            // Pinning what has just been fetched is part of fetching it.
            Some(Effect::Pin { image }) if fetched.contains(&image) => {}
            effect => effect.into_iter().for_each(|effect| context.report.did(effect)),
        }
    }
    context.state.record_pins(changes.pinned);
    context.save()
}

fn ctr(context: &Context<'_>) -> Result<Ctr, Error> {
    let ours = context.plan.files.keys().find(|path| path.name() == "ctr" && context.root.exists(path));
    let program = ours.cloned().or_else(|| facts::find_program(context.root, "ctr", &|_| false));
    let missing = || Error::Failed("importing or pinning an image needs ctr; install it beside containerd".into());
    Ok(Ctr { program: program.ok_or_else(missing)?, socket: context.runtime_socket() })
}
