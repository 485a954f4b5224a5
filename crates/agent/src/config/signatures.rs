//! With `--conf-key`, each layer needs a signature beside it, and none may be older than the last.
//!
//! What the node has learnt from signed configs is no part of its state, so neither a rollback nor a reset undoes it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodeup_config::{Config, Input};
use nodeup_engine::SIGNATURES;
use nodeup_fetch::{Fetcher, Retryable};
use nodeup_host::Root;
use nodeup_types::{Invalid, Mode, NodePath};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::keys::{Signed, nothing_beside, unsigned};
use super::{Access, INSTALLED_KEYS, Keys, Location, Place, SIGNATURE, Source, USER_DATA};
use crate::status::now;
use crate::{Failure, Status};

const FORMAT: u64 = 1;
const LARGEST_SIGNATURE: usize = 1 << 20;
/// A layer and its signature are uploaded one after the other, so a pair that does not match is fetched again.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    format: u64,
    /// When each layer that the node has last accepted was signed, in seconds since 1970.
    layers: BTreeMap<String, u64>,
    /// The keys of `--conf-key`, and those that a config has put in their place. Other keys of `--conf-key` end that.
    given_keys: Vec<String>,
    trusted_keys: Vec<String>,
}

pub(super) struct Verifier<'a> {
    keys: Keys,
    allows_older: bool,
    /// Where the record is to be kept up.
    root: Option<&'a Root>,
    before: Record,
    after: RefCell<Record>,
    signers: RefCell<BTreeSet<String>>,
}

impl<'a> Verifier<'a> {
    /// None without `--conf-key`.
    pub(super) fn new(source: &Source, access: Access<'a>) -> Result<Option<Self>, Failure> {
        if source.keys.is_empty() {
            return Ok(None);
        }
        let (root, path) = (access.engine.map(|engine| engine.root()), NodePath::fixed(SIGNATURES));
        // An offline command on a node has no engine, and perhaps no right to the record.
        let of_machine = || Root::machine().read(&path).ok().flatten();
        let stored = root.map_or_else(|| Ok(of_machine()), |root| root.read(&path))?;
        let before: Record = stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let given_keys = Keys::read(&source.keys)?.0;
        let trusted_keys =
            if before.given_keys == given_keys { before.trusted_keys.clone() } else { given_keys.clone() };
        let (keys, root) = (Keys(trusted_keys.clone()), root.filter(|_| access.applies));
        let after = Record { format: FORMAT, layers: before.layers.clone(), given_keys, trusted_keys }.into();
        Ok(Some(Self { keys, allows_older: source.allows_older, root, before, after, signers: RefCell::default() }))
    }

    pub(super) async fn read(
        &self,
        location: &Location,
        fetcher: &Fetcher,
        follows: bool,
    ) -> Result<Vec<Input>, Failure> {
        match &location.place {
            Place::Url(url) if url != USER_DATA => {
                let mut pauses = PAUSES.into_iter().filter(|_| self.root.is_some());
                loop {
                    match (self.read_url(location, url, fetcher, follows).await, pauses.next()) {
                        (Err(Failure::Refused(_)), Some(pause)) => tokio::time::sleep(pause).await,
                        (read, _) => return read,
                    }
                }
            }
            Place::Path(path) => {
                let layers = location.read_local()?;
                for layer in &layers {
                    // In a directory, the name gives a layer its rank.
                    let name = layer.name.rsplit('/').next().filter(|_| path.is_dir());
                    self.accept(layer, self.keys.check_file(layer)?.1, name)?;
                }
                Ok(layers)
            }
            _ => Err(nothing_beside().into()),
        }
    }

    async fn read_url(
        &self,
        location: &Location,
        url: &str,
        fetcher: &Fetcher,
        follows: bool,
    ) -> Result<Vec<Input>, Failure> {
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let beside = [format!("{address}{SIGNATURE}{query}")];
        let layers = location.read(fetcher, follows).await?;
        let Some(layer) = layers.first() else { return Ok(layers) };
        let signature =
            fetcher.document(&beside, None, LARGEST_SIGNATURE).await.map_err(|error| match error.is_retryable() {
                true => Failure::Unavailable(Status::Failed, format!("cannot load the signature {error}")),
                false => unsigned(layer, &error.to_string()).into(),
            })?;
        // Whoever can write to the store could otherwise give this pool the signed config of another.
        let name = percent_decode_str(address.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy();
        self.accept(layer, self.keys.check(layer, &signature)?, Some(&name))?;
        Ok(layers)
    }

    /// With a `name`, the layer has to have been signed under that.
    fn accept(&self, layer: &Input, signed: Signed, name: Option<&str>) -> Result<(), Invalid> {
        let refuse = |cause: String, remedy| Err(Invalid::new(format!("the config {} {cause}", layer.name), remedy));
        if let Some((other, _)) = signed.file.as_deref().zip(name).filter(|(file, name)| file != name) {
            return refuse(
                format!("has the signature of a file named {other:?}"),
                "sign it under the name that it has",
            );
        }
        let last = self.before.layers.get(&layer.name).copied().filter(|_| !self.allows_older).unwrap_or_default();
        if signed.at < last {
            let cause = format!("was signed {} s before the one that this node has seen", last - signed.at);
            return refuse(cause, "to go back to it, sign it again");
        }
        // A signer whose clock is ahead must not lock out the signatures that follow.
        self.after.borrow_mut().layers.insert(layer.name.clone(), signed.at.min(now().unsigned_abs()).max(last));
        self.signers.borrow_mut().insert(signed.key);
        Ok(())
    }

    /// Comes once every layer has passed, with the native ones.
    pub(super) fn remember(self, layers: &[Input]) -> Result<(), Failure> {
        let (mut after, config) = (self.after.into_inner(), Config::read(layers));
        if config.settings().files.iter().any(|entry| entry.path.as_str() == INSTALLED_KEYS) {
            let cause = format!("`files` has {INSTALLED_KEYS}, so a rollback would bring back an old key");
            return Err(Invalid::new(cause, "use `trust.configKeys`").into());
        }
        if let Some(keys) = &config.settings().config_keys {
            if !self.signers.into_inner().iter().all(|signer| keys.contains(signer)) {
                let cause =
                    "`trust.configKeys` lacks a key that this config is signed with, so the node would lock itself out";
                return Err(Invalid::new(cause, "list that key too, until every layer is signed with another").into());
            }
            after.trusted_keys.clone_from(keys);
            after.trusted_keys.retain(|key| minisign_verify::PublicKey::from_base64(key).is_ok());
        }
        if let Some(root) = self.root.filter(|_| after != self.before) {
            let text = format!("{:#}\n", serde_json::json!(after));
            root.write(&NodePath::fixed(SIGNATURES), text.as_bytes(), Mode::PRIVATE)?;
        }
        Ok(())
    }
}
