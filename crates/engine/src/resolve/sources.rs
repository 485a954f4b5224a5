//! Reads the sources that a config names on the node.

use std::os::unix::ffi::OsStringExt;

use futures_util::TryFutureExt;
use futures_util::future::LocalBoxFuture;
use nodeup_host::Root;
use nodeup_host::program::{LARGEST_OUTPUT, Program};
use nodeup_identity::{Request, Sources};
use nodeup_kubeadm::Role;
use nodeup_plan::{AGENT_ENVIRONMENT, Checksum, Content, Lookup, OS_BUNDLES, Reach, Source, environment_variables};
use nodeup_types::{Mode, NodePath, Secret};

use crate::secrets::quote_output;
use crate::{Context, Error};

const LARGEST: usize = 8 << 20;

/// The OS's roots and the config's, for commands that run before the OS's store has been rebuilt.
const BUNDLE: &str = "/run/nodeup/ca-bundle.pem";
/// What Go and OpenSSL, curl, the AWS CLI and Python's requests read.
const BUNDLE_VARIABLES: [&str; 4] = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];

pub(super) type Reading = Result<Lookup<Vec<u8>>, Error>;

/// What the crate `identity` needs of a run.
pub fn identity_request<'a>(context: &'a Context<'a>) -> Request<'a> {
    Request {
        root: context.root,
        plan: context.plan,
        previous: context.state.plan.as_ref(),
        known_ca: context.state.cluster.ca.as_ref(),
        known_dns: context.state.cluster.dns.as_ref(),
        is_own_issuer: matches!(context.resolved.role, Some(Role::Member | Role::Founder)),
        reach: context.intent.reach,
        sources: context,
        warn: Box::new(|warning| context.report.warn(warning)),
    }
}

impl Sources for Context<'_> {
    fn read<'a>(
        &'a self,
        source: &'a Source,
        key: &'a str,
        reach: Reach,
    ) -> LocalBoxFuture<'a, Result<Lookup<Vec<u8>>, nodeup_identity::Error>> {
        Box::pin(read(self, source, key, reach).map_err(|error| match error {
            Error::Refused(cause) => nodeup_identity::Error::Refused(cause),
            error => nodeup_identity::Error::Failed(error.to_string()),
        }))
    }
}

/// For a source of text, such as a password or a certificate, which an editor may have put a byte order mark before.
pub async fn read(context: &Context<'_>, source: &Source, key: &str, reach: Reach) -> Reading {
    let content = read_exactly(context, source, key, reach).await?;
    Ok(content.map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()))
}

/// Beneath `--root` no command is run, and what is not there yet is left to the first boot.
pub(super) async fn read_exactly(context: &Context<'_>, source: &Source, key: &str, reach: Reach) -> Reading {
    let (is_machine, source) = (context.root.is_machine(), &as_planned(context, source));
    let absent = |remedy: &str| match reach {
        _ if !is_machine => Ok(Lookup::Skipped),
        Reach::Disk => Ok(Lookup::Pending),
        Reach::Network => Err(Error::Failed(format!("`{key}` names {source}, which does not exist; {remedy}"))),
    };
    Ok(Lookup::Known(match source {
        Source::Inline(content) => content.expose().to_vec(),
        Source::File(path) => match context.root.read_at_most(path, LARGEST_OUTPUT)? {
            Some(content) => content,
            None => return absent("put it in place before nodeup runs"),
        },
        Source::Env(name) => match std::env::var_os(name).or_else(|| of_unit(context, name).map(Into::into)) {
            Some(value) => value.into_vec(),
            None => return absent("for the unit, set it in /etc/nodeup/env"),
        },
        Source::Exec(_) if !is_machine => return Ok(Lookup::Skipped),
        Source::Exec(_) | Source::Urls { .. } if reach == Reach::Disk => return Ok(Lookup::Pending),
        Source::Exec(command) => {
            output(context, command).await.map_err(|cause| Error::Failed(format!("`{key}`: {cause}")))?
        }
        Source::Urls { urls, sha256 } => {
            let fetched = context.fetcher.document(urls, Some(*sha256), LARGEST).await;
            fetched.map_err(|cause| Error::download(&format!("`{key}`"), true, &cause))?
        }
    }))
}

/// A file that the plan itself writes stands for what will be in it, since sources are read before any write.
pub(super) fn as_planned(context: &Context<'_>, source: &Source) -> Source {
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

/// A variable of the unit's, so that a run by hand sees what the unit's runs see.
fn of_unit(context: &Context<'_>, name: &str) -> Option<String> {
    environment_variables(&context.root.text(&NodePath::fixed(AGENT_ENVIRONMENT))?).remove(name)
}

/// Has a command trust the config's CAs, as nodeup's own downloads do. A bundle that the unit's environment names is
/// left in force.
fn trust_variables(root: &Root, cas: &[u8]) -> Result<Vec<(String, String)>, nodeup_host::Error> {
    if cas.is_empty() {
        return Ok(Vec::new());
    }
    let usual = OS_BUNDLES.iter().find_map(|path| root.text(&NodePath::fixed(path))).unwrap_or_default();
    root.write(&NodePath::fixed(BUNDLE), &[usual.as_bytes(), b"\n", cas].concat(), Mode::PUBLIC)?;
    let unset = BUNDLE_VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_none());
    Ok(unset.map(|name| (name.into(), BUNDLE.into())).collect())
}

/// The arguments may hold a secret, so errors name only the program.
async fn output(context: &Context<'_>, command: &[String]) -> Result<Vec<u8>, String> {
    if let Some(output) = context.engine.outputs.borrow().get(command) {
        return Ok(output.clone());
    }
    let (program, arguments) = command.split_first().ok_or("the command is empty")?;
    let trust = trust_variables(context.root, &context.command_cas).map_err(|error| error.to_string())?;
    let variables = [context.command_proxy.clone(), trust].concat();
    let running = Program::user_defined(program, arguments).environment(&variables).run(context.plan.timeout.0);
    let ran = running.await.map_err(|error| error.to_string())?;
    if !ran.status.success() {
        let printed = String::from_utf8_lossy(&ran.output);
        return Err(format!("{program} failed with {}{}", ran.status, quote_output(context, &ran.stderr, &printed)));
    }
    context.engine.outputs.borrow_mut().insert(command.to_vec(), ran.output.clone());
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
            trust_variables(&root, b"ours").unwrap();
            assert_eq!(root.text(&NodePath::fixed(BUNDLE)).unwrap(), "public\nours", "{bundle}");
        }
    }
}
