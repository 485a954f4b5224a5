//! Reads the sources that a config names on the node.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;

use nodeup_host::Root;
use nodeup_host::program::{LARGEST_OUTPUT, Program};
use nodeup_plan::{Checksum, Content, OS_BUNDLES, Source, split_words};
use nodeup_types::{Mode, NodePath, Secret};

use crate::context::Context;
use crate::membership::Reach;
use crate::{Error, scrub};

pub(crate) const AGENT_ENVIRONMENT: &str = "/etc/nodeup/env";
const LARGEST: usize = 8 << 20;

/// The OS's roots and the config's, for commands that run before the OS's store has been rebuilt.
const BUNDLE: &str = "/run/nodeup/ca-bundle.pem";
/// What Go and OpenSSL, curl, the AWS CLI and Python's requests read.
const BUNDLE_VARIABLES: [&str; 4] = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];

/// A source's command reaches the network as nodeup's own downloads do.
#[derive(Default)]
pub(crate) struct CommandRoute {
    pub(crate) proxy: Vec<(String, String)>,
    pub(crate) roots: Vec<u8>,
}

impl CommandRoute {
    /// A bundle that the unit's environment names is left in force.
    fn variables(&self, root: &Root) -> Result<Vec<(String, String)>, nodeup_host::Error> {
        let mut variables = self.proxy.clone();
        if !self.roots.is_empty() {
            let usual = OS_BUNDLES.iter().find_map(|path| root.text(&NodePath::fixed(path))).unwrap_or_default();
            root.write(&NodePath::fixed(BUNDLE), &[usual.as_bytes(), b"\n", &self.roots].concat(), Mode::PUBLIC)?;
            let unset = BUNDLE_VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_none());
            variables.extend(unset.map(|name| (name.into(), BUNDLE.into())));
        }
        Ok(variables)
    }
}

/// A value that a run may not have.
#[derive(Clone, Debug, Default)]
pub(crate) enum Knowledge<T> {
    Known(T),
    /// A real run will learn it; a preview does not.
    Pending,
    /// This run does without it, and leaves what depends on it alone.
    #[default]
    Withheld,
}

impl<T> Knowledge<T> {
    pub(crate) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Knowledge<U> {
        match self {
            Self::Known(value) => Knowledge::Known(convert(value)),
            Self::Pending => Knowledge::Pending,
            Self::Withheld => Knowledge::Withheld,
        }
    }

    pub(crate) fn and_then<U>(
        self,
        convert: impl FnOnce(T) -> Result<Knowledge<U>, Error>,
    ) -> Result<Knowledge<U>, Error> {
        match self {
            Self::Known(value) => convert(value),
            Self::Pending => Ok(Knowledge::Pending),
            Self::Withheld => Ok(Knowledge::Withheld),
        }
    }
}

/// For a source of text, such as a password or a certificate, which an editor may have put a byte order mark before.
pub(crate) async fn read(
    context: &Context<'_>,
    source: &Source,
    key: &str,
    reach: Reach,
) -> Result<Knowledge<Vec<u8>>, Error> {
    let content = read_exactly(context, source, key, reach).await?;
    Ok(content.map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()))
}

/// Beneath `--root` no command is run, and what is not there yet is left to the first boot.
pub(crate) async fn read_exactly(
    context: &Context<'_>,
    source: &Source,
    key: &str,
    reach: Reach,
) -> Result<Knowledge<Vec<u8>>, Error> {
    let (is_machine, source) = (context.root.is_machine(), &as_planned(context, source));
    let absent = |remedy: &str| match reach {
        _ if !is_machine => Ok(Knowledge::Withheld),
        Reach::Disk => Ok(Knowledge::Pending),
        Reach::Everything => Err(Error::Failed(format!("`{key}` names {source}, which does not exist; {remedy}"))),
    };
    Ok(Knowledge::Known(match source {
        Source::Inline(content) => content.expose().to_vec(),
        Source::File(path) => match context.root.read_at_most(path, LARGEST_OUTPUT)? {
            Some(content) => content,
            None => return absent("put it in place before nodeup runs"),
        },
        Source::Env(name) => match std::env::var_os(name).or_else(|| of_unit(context, name).map(Into::into)) {
            Some(value) => value.into_vec(),
            None => return absent("for the unit, set it in /etc/nodeup/env"),
        },
        Source::Exec(_) if !is_machine => return Ok(Knowledge::Withheld),
        Source::Exec(_) | Source::Urls { .. } if reach == Reach::Disk => return Ok(Knowledge::Pending),
        Source::Exec(command) => {
            output(context, command).await.map_err(|cause| Error::Failed(format!("`{key}`: {cause}")))?
        }
        Source::Urls { urls, sha256 } => {
            let fetched = context.fetcher.document(urls, Some(*sha256), LARGEST).await;
            fetched.map_err(|cause| Error::Download { what: format!("`{key}`"), is_pinned: true, cause })?
        }
    }))
}

/// A file that the plan itself writes stands for what will be in it, since sources are read before any write.
pub(crate) fn as_planned(context: &Context<'_>, source: &Source) -> Source {
    let content_of = |source: &Source| {
        let Source::File(path) = source else { return None };
        let pinned = |urls: &[String], sha256| {
            (context.root.digest(path) != Some(sha256)).then(|| Source::Urls { urls: urls.to_vec(), sha256 })
        };
        match &context.plan.files.get(path)?.content {
            Content::Text(text) => Some(Source::Inline(Secret::new(text.clone()))),
            Content::Binary(bytes) => Some(Source::Inline(Secret::new(bytes.0.clone()))),
            Content::Secret(secret) => Some(Source::Inline(secret.clone())),
            Content::Sourced { source: Source::Urls { urls, sha256 }, .. } => pinned(urls, *sha256),
            Content::Sourced { source, .. } => Some(source.clone()),
            Content::Download { name, member: None } => {
                let download = context.plan.downloads.get(name)?;
                let Checksum::Pinned(sha256) = download.checksum else { return None };
                pinned(&download.urls, sha256).filter(|_| download.version.is_none())
            }
            _ => None,
        }
    };
    // Files may name each other in a circle.
    let chain = std::iter::successors(content_of(source), content_of).take(context.plan.files.len());
    chain.last().unwrap_or_else(|| source.clone())
}

/// So that a run by hand sees what the unit does.
fn of_unit(context: &Context<'_>, name: &str) -> Option<String> {
    variables(&context.root.text(&NodePath::fixed(AGENT_ENVIRONMENT))?).remove(name)
}

/// Those of an `EnvironmentFile=`. Between quotes, a value may have several lines.
pub(crate) fn variables(text: &str) -> BTreeMap<String, String> {
    let (mut lines, mut variables) = (text.lines(), BTreeMap::new());
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) else { continue };
        let mut value = value.trim_start().to_owned();
        while value.starts_with(['"', '\'']) {
            if let Some(words) = split_words(&value.replace("\\$", "$").replace("\\`", "`")) {
                value = words.join(" ");
                break;
            }
            let Some(next) = lines.next() else { break };
            value = format!("{value}\n{next}");
        }
        variables.insert(name.trim().to_owned(), value);
    }
    variables
}

/// The arguments may hold a secret, so errors name only the program.
async fn output(context: &Context<'_>, command: &[String]) -> Result<Vec<u8>, String> {
    if let Some(output) = context.learned.outputs.borrow().get(command) {
        return Ok(output.clone());
    }
    let (program, arguments) = command.split_first().ok_or("the command is empty")?;
    let variables = context.command_route.variables(context.root).map_err(|error| error.to_string())?;
    let running = Program::foreign(program, arguments).environment(&variables).run(context.plan.timeout.0);
    let ran = running.await.map_err(|error| error.to_string())?;
    if !ran.status.success() {
        let printed = String::from_utf8_lossy(&ran.output);
        return Err(format!(
            "{program} failed with {}{}",
            ran.status,
            scrub::quote_beside(context, &ran.stderr, &printed)
        ));
    }
    context.learned.outputs.borrow_mut().insert(command.to_vec(), ran.output.clone());
    Ok(ran.output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_gets_the_public_roots_of_fedora_and_suse_beside_the_configs() {
        for bundle in ["/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem"] {
            let directory = tempfile::tempdir().unwrap();
            let root = Root::beneath(directory.path());
            root.write(&NodePath::fixed(bundle), b"public", Mode::PUBLIC).unwrap();
            CommandRoute { proxy: Vec::new(), roots: b"ours".to_vec() }.variables(&root).unwrap();
            assert_eq!(root.text(&NodePath::fixed(BUNDLE)).unwrap(), "public\nours", "{bundle}");
        }
    }
}
