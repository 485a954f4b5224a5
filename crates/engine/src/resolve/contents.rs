//! Reads the sources of the plan's files, and puts its proxy and CAs in force before anything is fetched.

use nodeup_plan::{
    Content, HOSTS_DIRECTORY, Lookup, Piece, Plan, ProxyUrl, Source, Template, check_trusted_ca, mend_pem,
};
use nodeup_types::{Invalid, NodePath, Sha256Digest};

use super::downloads;
use super::sources::{self, Reading};
use crate::{Context, Error, Purpose};

pub(super) async fn read_all(context: &mut Context<'_>) -> Result<(), Error> {
    let plan = context.plan;
    read_proxy(context).await?;

    let mut roots = Vec::new();
    for path in &plan.trusted_cas {
        let content = read(context, path).await?;
        if let Some(pem) = content.known() {
            check_trusted_ca(pem).map_err(|invalid| at("trust.ca", invalid))?;
            roots.extend([pem.as_slice(), b"\n"].concat());
            context.fetcher = context.fetcher.with_options(|options| options.extra_roots = roots.clone());
            context.command_cas.clone_from(&roots);
        }
        context.resolved.contents.insert(path.clone(), content);
    }
    for (path, file) in plan.files.iter().filter(|(path, _)| !plan.trusted_cas.contains(path)) {
        if matches!(file.content, Content::Sourced { .. } | Content::Template(_)) {
            let content = read(context, path).await?;
            if let Some(pem) = content.known().filter(|_| is_of_registry(path) && path.name() == "ca.crt") {
                check_trusted_ca(pem).map_err(|invalid| Error::Failed(format!("{path}: {invalid}")))?;
            }
            context.resolved.contents.insert(path.clone(), content);
        }
    }
    for (path, content) in context.resolved.contents.clone() {
        let Lookup::Known(fresh) = content else { continue };
        let is_held = context.intent.purpose != Purpose::Apply && context.state.is_held_against_content(&path, &fresh);
        let recorded = if is_held || context.intent.keeps_sources() { recorded(context, &path) } else { None };
        let bytes = recorded.unwrap_or(fresh);
        context.resolved.contents.insert(path.clone(), Lookup::Known(bytes.clone()));
        context.resolved.sourced.insert(path, bytes);
    }
    let copies = context.resolved.contents.keys().filter(|path| context.planned().is_secret(path));
    context.resolved.secret_copies = copies.cloned().collect();
    Ok(())
}

async fn read_proxy(context: &mut Context<'_>) -> Result<(), Error> {
    let plan = context.plan;
    let Some(proxy) = &plan.proxy else { return Ok(()) };
    let mut environments = plan.files.iter().filter_map(|(path, file)| match &file.content {
        Content::ProxyEnvironment { no_proxy, .. } => Some((path, no_proxy)),
        _ => None,
    });
    let is_alike = |earlier: &Plan| earlier.proxy == plan.proxy && earlier.downloads == plan.downloads;
    let url = match sources::read(context, &proxy.url, "proxy.url", context.intent.reach).await {
        // Nothing that needs the proxy may go on without it.
        Err(error)
            if (context.intent.purpose == Purpose::Rollback || context.state.plan.as_ref().is_some_and(is_alike))
                && environments.clone().all(|(path, _)| kept(context, path).is_some())
                && downloads::missing_for_files(context).is_empty() =>
        {
            context.report.warn(format!("keeping the proxy as it is: {error}"));
            if proxy.for_packages {
                context.package_proxy = Err(error.to_string());
            }
            Lookup::Pending
        }
        url => url?,
    };
    let url = url.try_map(|url| ProxyUrl::parse(&url).map_err(|invalid| at("proxy.url", invalid)))?;
    if let Some((path, no_proxy)) = environments.next() {
        let content = match &url {
            Lookup::Known(url) => Lookup::Known(url.environment_file(no_proxy).into_bytes()),
            Lookup::Pending => kept(context, path).map_or(Lookup::Pending, Lookup::Known),
            Lookup::Skipped => kept(context, path).map_or(Lookup::Skipped, Lookup::Known),
        };
        context.resolved.contents.insert(path.clone(), content);
    }
    if let Some(url) = url.known().filter(|_| proxy.for_packages) {
        context.package_proxy = Ok(url.variables(&plan.no_proxy));
    }
    if let Some(url) = url.known().filter(|_| proxy.for_downloads) {
        context.fetcher = context.fetcher.with_options(|options| options.proxy = Some(url.expose().into()));
        context.command_proxy = url.variables(&plan.no_proxy);
    }
    Ok(())
}

/// A source that has gone, or that a dry run may not read, leaves its file as it is.
async fn read(context: &Context<'_>, path: &NodePath) -> Reading {
    if let Some(bytes) = context.intent.keeps_sources().then(|| recorded(context, path)).flatten() {
        return Ok(Lookup::Known(bytes));
    }
    let source = match context.plan.files.get(path).map(|file| &file.content) {
        Some(Content::Sourced { source, .. }) => source,
        Some(Content::Template(template)) => {
            return or_kept(context, path, "what its secrets come from", fill(context, template).await);
        }
        Some(Content::Text(text)) => return Ok(Lookup::Known(text.clone().into_bytes())),
        Some(Content::Binary(bytes)) => return Ok(Lookup::Known(bytes.0.clone())),
        _ => return Ok(Lookup::Skipped),
    };
    let (key, is_pem) = if context.plan.trusted_cas.contains(path) {
        ("trust.ca".into(), true)
    } else if is_of_registry(path) {
        ("containerd.registries".into(), true)
    } else {
        (format!("files[{path}].content"), false)
    };
    let read = async {
        let content = match is_pem {
            true => sources::read(context, source, &key, context.intent.reach).await?.map(|pem| mend_pem(&pem)),
            false => sources::read_exactly(context, source, &key, context.intent.reach).await?,
        };
        if content.known().is_some_and(|bytes| bytes.trim_ascii().is_empty()) && context.planned().is_secret(path) {
            return Err(Error::Failed(format!("`{key}`: {source} is empty, and a secret cannot be")));
        }
        Ok(content)
    };
    if let Source::Urls { sha256, .. } = sources::as_planned(context, source) {
        return match find(context, path, sha256) {
            Some(bytes) => Ok(Lookup::Known(bytes)),
            None => read.await,
        };
    }
    or_kept(context, path, &source.to_string(), read.await)
}

fn is_of_registry(path: &NodePath) -> bool {
    path.beneath(HOSTS_DIRECTORY).is_some()
}

async fn fill(context: &Context<'_>, template: &Template) -> Reading {
    let mut text = String::new();
    for piece in template.pieces() {
        match piece {
            Piece::Text(part) => text += part,
            Piece::Secret { source, key } => match sources::read(context, source, key, context.intent.reach).await? {
                Lookup::Known(value) => text += &Template::quote(&value).map_err(|invalid| at(key, invalid))?,
                unknown => return Ok(unknown),
            },
        }
    }
    Ok(Lookup::Known(text.into_bytes()))
}

fn or_kept(context: &Context<'_>, path: &NodePath, source: &str, outcome: Reading) -> Reading {
    match (outcome, kept(context, path)) {
        (Err(error), Some(bytes)) => {
            context.report.warn(format!("keeping {path} as it is: {error}"));
            Ok(Lookup::Known(bytes))
        }
        (Ok(Lookup::Pending | Lookup::Skipped), Some(bytes)) => Ok(Lookup::Known(bytes)),
        (Ok(Lookup::Skipped), None) => {
            context.report.warn(format!("{path} is left to the first boot, when {source} is at hand"));
            Ok(Lookup::Skipped)
        }
        (outcome, _) => outcome,
    }
}

/// What an earlier run wrote from the same source. In a rollback, the disk has another generation's.
fn kept(context: &Context<'_>, path: &NodePath) -> Option<Vec<u8>> {
    if context.intent.purpose == Purpose::Rollback {
        return recorded(context, path);
    }
    let (was, is) = (context.state.plan.as_ref()?.files.get(path)?, context.plan.files.get(path)?);
    (was.content == is.content).then(|| recorded(context, path).or_else(|| context.root.read(path).ok()?))?
}

/// What the file had in the current generation or, in a rollback, in the previous one.
fn recorded(context: &Context<'_>, path: &NodePath) -> Option<Vec<u8>> {
    let sourced = match &context.state.history.previous {
        Some(previous) if context.intent.purpose == Purpose::Rollback => &previous.sourced,
        _ => &context.state.sourced,
    };
    find(context, path, *sourced.get(path)?)
}

/// A file's content with this hash, from its place or from a copy.
fn find(context: &Context<'_>, path: &NodePath, digest: Sha256Digest) -> Option<Vec<u8>> {
    let places = [context.root.locate(path).ok(), context.original(digest), Some(context.engine.cache.blob(digest))];
    let files = places.into_iter().flatten().filter(|place| place.is_file());
    files.filter_map(|file| std::fs::read(file).ok()).find(|bytes| Sha256Digest::of(bytes) == digest)
}

/// This is no refusal, since the source may be corrected while the config stays the same.
fn at(key: &str, invalid: Invalid) -> Error {
    Error::Failed(format!("`{key}`: {invalid}"))
}
