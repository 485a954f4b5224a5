//! Chooses the version, the URLs and the checksum of each download.

use nodeup_plan::{Architecture, Checksum, Content, Download, File, Packing, Plan};
use nodeup_types::{Invalid, Located, Mode, NodePath, Origin, Problems, Scheme, Version, redact_url};

use crate::component::Component;
use crate::renderer::Renderer;
use crate::settings::{PinnedDownload, Settings};

const PUBLISHERS: [&str; 3] = ["artifacts.k8s.io", "dl.k8s.io", "github.com"];

/// Adds the component's download and returns its version. Returns None if the OS's own is to be used.
pub(crate) fn install(renderer: &mut Renderer<'_>, component: Component) -> Option<Version> {
    let program = component.program(renderer.settings);
    if !component.is_installed(renderer.settings, renderer.facts) {
        if let Some(download) = &program.download {
            renderer.problems.error(
                &download.origin,
                "nothing is downloaded with `install: false`",
                "remove one of them",
            );
        }
        return None;
    }
    let given = component.stated_version(renderer.settings).map(|version| version.value.clone());
    let pinned_for = program.download.as_ref().and_then(|download| download.pinned_for.as_ref());
    let kept = || renderer.facts.installed_versions.get(component.name()).cloned();
    let version = given.or(pinned_for.map(|pinned| pinned.value.clone())).or_else(kept);
    let version = version.or_else(|| unstated_version(renderer, component))?;
    let mut download = component.published(&version, renderer.facts);
    if let Some(pinned) = &program.download {
        pin(renderer, &mut download, pinned, &pinned.origin);
    }
    renderer.plan.downloads.insert(component.name().into(), download);
    Some(version)
}

/// Like [`install`], for a component that is one program. Puts that in `directory`, and returns its path.
pub(crate) fn install_program(
    renderer: &mut Renderer<'_>,
    component: Component,
    directory: NodePath,
) -> Option<NodePath> {
    install(renderer, component)?;
    let (name, path) = (component.name(), directory.join(component.name()));
    let member = (component == Component::Crictl).then(|| name.into());
    renderer.plan.files.insert(path.clone(), program(name, member));
    Some(path)
}

/// Returns the version for a node that does not have the component yet, when the config names none.
fn unstated_version(renderer: &Renderer<'_>, component: Component) -> Option<Version> {
    let (default, download) = (component.default_version()?, &component.program(renderer.settings).download);
    Some(match component.assumed_version() {
        Some(assumed) if download.as_ref().is_some_and(|download| !download.sha256.is_empty()) => assumed,
        _ if component == Component::Crictl => {
            let (major, minor) = renderer.release;
            default.min(Version::new(major, minor, 0))
        }
        _ => default,
    })
}

/// Returns the download for a file that has no publisher of its own, from the config's URLs and hashes.
pub(crate) fn from_urls(
    renderer: &mut Renderer<'_>,
    pinned: &PinnedDownload,
    origin: &Origin,
    packing: Packing,
) -> Download {
    let mut download = Download { version: None, urls: Vec::new(), checksum: Checksum::Unpinned, packing };
    pin(renderer, &mut download, pinned, origin);
    download
}

/// The same for a program that has a version.
pub(crate) fn pinned_download(
    renderer: &mut Renderer<'_>,
    version: &Version,
    pinned: &Located<PinnedDownload>,
    packing: Packing,
) -> Download {
    let version = Some(version.clone());
    let mut download = Download { version, urls: Vec::new(), checksum: Checksum::Unpinned, packing };
    pin(renderer, &mut download, pinned, &pinned.origin);
    download
}

/// Sends every download from a publisher's site to `downloads.mirror`. A URL that is already there stays as it is.
pub fn use_mirror(settings: &Settings, plan: &mut Plan, problems: &mut Problems) {
    let Some(Located { value: mirror, origin }) = &settings.downloads.mirror else { return };
    let scheme = match Scheme::of_file(&format!("{}/file", mirror.trim_end_matches('/'))) {
        Ok(scheme) if scheme != Scheme::Oci && !mirror.contains(['?', '#']) => scheme,
        Ok(_) => return problems.error(origin, "a publisher's path cannot follow this", "give a directory's URL"),
        Err(invalid) => return problems.error(origin, invalid.cause, invalid.remedy),
    };
    let redirect = |url: &mut String| {
        let is_published = |rest: &&str| rest.split_once('/').is_some_and(|(host, _)| PUBLISHERS.contains(&host));
        let Some(rest) = url.strip_prefix("https://").filter(is_published) else { return false };
        *url = format!("{}/{rest}", mirror.trim_end_matches('/'));
        true
    };
    let mut unpinned = Vec::new();
    for (name, download) in plan.downloads.iter_mut() {
        download.urls.iter_mut().for_each(|url| _ = redirect(url));
        if let Checksum::Published { url, .. } = &mut download.checksum
            && redirect(url)
        {
            unpinned.push(name.as_str());
        }
    }
    plan.agent.iter_mut().flat_map(|agent| &mut agent.urls).for_each(|url| _ = redirect(url));
    if !scheme.is_authenticated() && !unpinned.is_empty() {
        let cause = format!("the hashes of {} would come over plain http", unpinned.join(", "));
        problems.error(origin, cause, "use https, or run `nodeup pin`");
    }
}

/// Puts the config's URLs and hash in the place of the publisher's.
fn pin(renderer: &mut Renderer<'_>, download: &mut Download, pinned: &PinnedDownload, origin: &Origin) {
    let (architecture, version) = (renderer.facts.architecture, download.version.as_ref());
    if let Some((pinned_for, version)) = pinned.pinned_for.as_ref().zip(version).filter(|(it, own)| it.value != **own) {
        let cause = format!("the hashes are for {}, but the version is {version}", pinned_for.value);
        renderer.problems.error(&pinned_for.origin, cause, "run `nodeup pin` to update them");
    }
    match pinned.sha256.get(&architecture) {
        Some(digest) => download.checksum = Checksum::Pinned(*digest),
        None if pinned.sha256.is_empty() => {}
        None => renderer.problems.error(
            origin,
            format!("there is no sha256 for {architecture}, the machine's architecture"),
            "add one; or, offline, name the machine with --facts",
        ),
    }
    if !pinned.urls.is_empty() {
        let expanded = pinned
            .urls
            .iter()
            .filter_map(|url| renderer.problems.check(&url.origin, expand_url(url, version, architecture)));
        download.urls = expanded.collect();
    }
}

/// Replaces `%v`, `%p` and `%%`. A percent escape such as `%2F` is left as it is.
pub fn expand_url(url: &str, version: Option<&Version>, architecture: Architecture) -> Result<String, Invalid> {
    let mut expanded = String::new();
    let mut rest = url;
    while let Some((before, after)) = rest.split_once('%') {
        let (replacement, length) = match (after.as_bytes(), version) {
            ([b'v', ..], Some(version)) => (version.to_string(), 1),
            ([b'p', ..], _) => (architecture.to_string(), 1),
            ([b'%', ..], _) => ("%".into(), 1),
            ([high, low, ..], _) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => ("%".into(), 0),
            _ => {
                let known = if version.is_some() { "%v for the version, " } else { "" };
                let remedy = format!("write {known}%p for the architecture, or %% for a percent sign");
                return Err(Invalid::new(format!("{} holds a `%` that means nothing", redact_url(url)), remedy));
            }
        };
        expanded.extend([before, &replacement]);
        rest = &after[length..];
    }
    Ok(expanded + rest)
}

/// A program that is a download, or one member of it.
pub fn program(download: &str, member: Option<String>) -> File {
    File::new(Content::Download { name: download.into(), member }).mode(Mode::EXECUTABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_takes_the_version_and_the_architecture() {
        let expand = |url| expand_url(url, Some(&Version::new(1, 2, 3)), Architecture::Arm64);
        assert_eq!(expand("https://h/v%v/%p/100%%v/a%2Fb").unwrap(), "https://h/v1.2.3/arm64/100%v/a%2Fb");
        assert!(expand("https://h/%x").is_err());
        assert!(expand("https://h/%").is_err());
    }
}
