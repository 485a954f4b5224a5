//! Reads the sources of the plan's files, and puts its proxy and CAs in force before anything is fetched.

use std::collections::BTreeSet;

use nodeup_fetch::Proxies;
use nodeup_plan::{Content, HOSTS_DIRECTORY, Piece, Plan, ProxyUrl, Source, Template, check_trusted_ca, mend_pem};
use nodeup_types::{Invalid, NodePath, Sha256Digest, holds_credential};

use crate::context::{Context, Purpose};
use crate::membership::Reach;
use crate::sources::{self, Knowledge};
use crate::state::State;
use crate::{Error, assets, originals};

pub(crate) async fn gather(context: &mut Context<'_>, state: &State, reach: Reach) -> Result<(), Error> {
    let plan = context.plan;
    gather_proxy(context, state, reach).await?;

    let mut roots = Vec::new();
    for path in &plan.trusted_cas {
        let content = read(context, state, path, reach).await?;
        if let Some(pem) = content.known() {
            check_trusted_ca(pem).map_err(|invalid| at("trust.ca", invalid))?;
            roots.extend([pem.as_slice(), b"\n"].concat());
            context.fetcher = context.fetcher.with_options(|options| options.extra_roots = roots.clone());
            context.command_route.roots.clone_from(&roots);
        }
        context.contents.insert(path.clone(), content);
    }
    for (path, file) in plan.files.iter().filter(|(path, _)| !plan.trusted_cas.contains(path)) {
        if matches!(file.content, Content::Sourced { .. } | Content::Template(_)) {
            let content = read(context, state, path, reach).await?;
            if let Some(pem) = content.known().filter(|_| is_of_registry(path) && path.name() == "ca.crt") {
                check_trusted_ca(pem).map_err(|invalid| Error::Failed(format!("{path}: {invalid}")))?;
            }
            context.contents.insert(path.clone(), content);
        }
    }
    for (path, content) in &context.contents {
        let Some(fresh) = content.known() else { continue };
        let is_rejected = context.purpose != Purpose::Apply && state.history.has_rejected(path, fresh);
        let recorded = if is_rejected || context.keeps_sources() { recorded(context, state, path) } else { None };
        context.sourced.insert(path.clone(), recorded.unwrap_or_else(|| fresh.clone()));
    }
    context
        .contents
        .extend(context.sourced.iter().map(|(path, bytes)| (path.clone(), Knowledge::Known(bytes.clone()))));
    Ok(())
}

async fn gather_proxy(context: &mut Context<'_>, state: &State, reach: Reach) -> Result<(), Error> {
    let plan = context.plan;
    let Some(proxy) = &plan.proxy else { return Ok(()) };
    let mut environments = plan.files.iter().filter_map(|(path, file)| match &file.content {
        Content::ProxyEnvironment { no_proxy, .. } => Some((path, no_proxy)),
        _ => None,
    });
    let is_alike = |earlier: &Plan| earlier.proxy == plan.proxy && earlier.downloads == plan.downloads;
    let url = match sources::read(context, &proxy.url, "proxy.url", reach).await {
        // Nothing that needs the proxy may go on without it.
        Err(error)
            if (context.purpose == Purpose::Return || state.generation.as_ref().is_some_and(is_alike))
                && environments.clone().all(|(path, _)| kept(context, state, path).is_some())
                && assets::needed(context, state)?.is_empty() =>
        {
            context.report.warn(format!("keeping the proxy as it is: {error}"));
            if proxy.for_packages {
                context.package_proxy = Err(error.to_string());
            }
            Knowledge::Pending
        }
        url => url?,
    };
    let url =
        url.and_then(|url| Ok(Knowledge::Known(ProxyUrl::parse(&url).map_err(|invalid| at("proxy.url", invalid))?)))?;
    if let Some((path, no_proxy)) = environments.next() {
        let content = match &url {
            Knowledge::Known(url) => Knowledge::Known(url.environment_file(no_proxy).into_bytes()),
            Knowledge::Pending => kept(context, state, path).map_or(Knowledge::Pending, Knowledge::Known),
            Knowledge::Withheld => kept(context, state, path).map_or(Knowledge::Withheld, Knowledge::Known),
        };
        context.contents.insert(path.clone(), content);
    }
    if let Some(url) = url.known().filter(|_| proxy.for_packages) {
        context.package_proxy = Ok(url.variables(&plan.no_proxy));
    }
    if let Some(url) = url.known().filter(|_| proxy.for_downloads) {
        context.fetcher = context.fetcher.with_options(|options| options.proxies = Some(Proxies::all(url)));
        context.command_route.proxy = url.variables(&plan.no_proxy);
    }
    Ok(())
}

/// A source that has gone, or that a preview may not read, leaves its file as it is.
async fn read(
    context: &Context<'_>,
    state: &State,
    path: &NodePath,
    reach: Reach,
) -> Result<Knowledge<Vec<u8>>, Error> {
    if let Some(bytes) = context.keeps_sources().then(|| recorded(context, state, path)).flatten() {
        return Ok(Knowledge::Known(bytes));
    }
    let source = match context.plan.files.get(path).map(|file| &file.content) {
        Some(Content::Sourced { source, .. }) => source,
        Some(Content::Template(template)) => {
            return or_kept(context, state, path, "what its secrets come from", fill(context, template, reach).await);
        }
        Some(Content::Text(text)) => return Ok(Knowledge::Known(text.clone().into_bytes())),
        Some(Content::Binary(bytes)) => return Ok(Knowledge::Known(bytes.0.clone())),
        _ => return Ok(Knowledge::Withheld),
    };
    let key = if context.plan.trusted_cas.contains(path) {
        "trust.ca".into()
    } else if is_of_registry(path) {
        "containerd.registries".into()
    } else {
        format!("files[{path}].content")
    };
    let read = async {
        let content = match key.starts_with("files") {
            true => sources::read_exactly(context, source, &key, reach).await?,
            false => sources::read(context, source, &key, reach)
                .await?
                .and_then(|pem| Ok(Knowledge::Known(mend_pem(&pem))))?,
        };
        if content.known().is_some_and(|bytes| bytes.trim_ascii().is_empty()) && is_secret(context, state, path) {
            return Err(Error::Failed(format!("`{key}`: {source} is empty, and a secret cannot be")));
        }
        Ok(content)
    };
    if let Source::Urls { sha256, .. } = sources::as_planned(context, source) {
        return match find(context, path, sha256) {
            Some(bytes) => Ok(Knowledge::Known(bytes)),
            None => read.await,
        };
    }
    or_kept(context, state, path, &source.to_string(), read.await)
}

/// Whether a file of the plan is a secret: by the config's word, or as a copy of what others cannot read.
pub(crate) fn is_secret(context: &Context<'_>, state: &State, path: &NodePath) -> bool {
    let Some(file) = context.plan.files.get(path) else { return false };
    if context.given_secrets.contains(path) {
        return true;
    }
    let Content::Sourced { source: Source::File(original), is_secret: false } = &file.content else {
        return file.content.is_secret();
    };
    let was_secret = state.files.get(path).is_some_and(|record| record.is_secret);
    let is_hidden = is_hidden(context, original).unwrap_or(was_secret);
    let is_credential = !file.shows_whole
        && context.contents.get(path).and_then(Knowledge::known).is_some_and(|bytes| holds_credential(bytes));
    let is_certificate = context.plan.trusted_cas.contains(path) || is_of_registry(path);
    !is_certificate && (is_hidden || is_credential || (was_secret && context.keeps_sources()))
}

/// Whether others cannot read a file, or one that it is planned as a copy of. None if it is not there.
fn is_hidden(context: &Context<'_>, path: &NodePath) -> Option<bool> {
    let (mut path, mut seen) = (path, BTreeSet::new());
    while let Some(file) = context.plan.files.get(path).filter(|_| seen.insert(path)) {
        match &file.content {
            Content::Sourced { source: Source::File(original), .. } if !file.mode.hides() => path = original,
            _ => return Some(file.mode.hides()),
        }
    }
    context.root.is_hidden(path)
}

fn is_of_registry(path: &NodePath) -> bool {
    path.beneath(HOSTS_DIRECTORY).is_some()
}

async fn fill(context: &Context<'_>, template: &Template, reach: Reach) -> Result<Knowledge<Vec<u8>>, Error> {
    let mut text = String::new();
    for piece in template.pieces() {
        match piece {
            Piece::Text(part) => text += part,
            Piece::Secret { source, key } => match sources::read(context, source, key, reach).await? {
                Knowledge::Known(value) => text += &Template::quote(&value).map_err(|invalid| at(key, invalid))?,
                unknown => return Ok(unknown),
            },
        }
    }
    Ok(Knowledge::Known(text.into_bytes()))
}

fn or_kept(
    context: &Context<'_>,
    state: &State,
    path: &NodePath,
    source: &str,
    outcome: Result<Knowledge<Vec<u8>>, Error>,
) -> Result<Knowledge<Vec<u8>>, Error> {
    match (outcome, kept(context, state, path)) {
        (Err(error), Some(bytes)) => {
            context.report.warn(format!("keeping {path} as it is: {error}"));
            Ok(Knowledge::Known(bytes))
        }
        (Ok(Knowledge::Pending | Knowledge::Withheld), Some(bytes)) => Ok(Knowledge::Known(bytes)),
        (Ok(Knowledge::Withheld), None) => {
            context.report.warn(format!("{path} is left to the first boot, when {source} is at hand"));
            Ok(Knowledge::Withheld)
        }
        (outcome, _) => outcome,
    }
}

/// What an earlier run wrote from the same source. On the way back, the disk has another generation's.
fn kept(context: &Context<'_>, state: &State, path: &NodePath) -> Option<Vec<u8>> {
    if context.purpose == Purpose::Return {
        return recorded(context, state, path);
    }
    let (was, is) = (state.generation.as_ref()?.files.get(path)?, context.plan.files.get(path)?);
    (was.content == is.content).then(|| recorded(context, state, path).or_else(|| context.root.read(path).ok()?))?
}

/// What the file had in the current generation or, on the way back, in the earlier one.
fn recorded(context: &Context<'_>, state: &State, path: &NodePath) -> Option<Vec<u8>> {
    let earlier = state.history.earlier.as_ref().filter(|_| context.purpose == Purpose::Return);
    find(context, path, *earlier.map_or(&state.sourced, |earlier| &earlier.sourced).get(path)?)
}

/// A file's content with this hash, from its place or from a copy.
fn find(context: &Context<'_>, path: &NodePath, digest: Sha256Digest) -> Option<Vec<u8>> {
    let places =
        [context.root.locate(path).ok(), originals::find(context.root, digest), Some(context.cache.blob(digest))];
    let files = places.into_iter().flatten().filter(|place| place.is_file());
    files.filter_map(|file| std::fs::read(file).ok()).find(|bytes| Sha256Digest::of(bytes) == digest)
}

/// No refusal, since the source may be mended while the config stays the same.
fn at(key: &str, invalid: Invalid) -> Error {
    Error::Failed(format!("`{key}`: {invalid}"))
}
