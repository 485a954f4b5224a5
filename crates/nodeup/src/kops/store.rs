//! The state store, or a directory that stands for it.

use futures_util::future::join_all;
use nodeup_config::{Input, LARGEST_CONFIG};
use nodeup_fetch::{Fetcher, Retryable};
use nodeup_kops::{Boot, Config, Object};
use nodeup_types::redact_url;

use super::Places;
use crate::dialect::Reach;
use crate::failure::Failure;
use crate::load::{self, Error};

const OFFLINE_REMEDY: &str = "or give a copy with --store DIR";

pub(super) struct Store {
    /// The cluster's folder, if it is known.
    pub(super) base: Option<String>,
    fetcher: Fetcher,
    applies: bool,
}

pub(super) struct Unread {
    cause: String,
    /// No login would help.
    is_missing: bool,
    heals: bool,
}

impl Store {
    /// A worker's user data names no store, so on a workstation kOps' own variable does.
    pub(super) fn new(boot: &Boot, places: &Places, reach: Reach<'_>) -> Self {
        let stated = places.store.as_deref().map(|store| store.trim_end_matches('/')).or(boot.config_base());
        let usual = std::env::var("KOPS_STATE_STORE").ok().filter(|store| !store.is_empty());
        let usual = usual.map(|store| format!("{}/{}", store.trim_end_matches('/'), boot.cluster_name()));
        Self { base: stated.map(str::to_owned).or(usual), fetcher: reach.fetcher(), applies: reach.applies }
    }

    pub(super) async fn read(&self, location: &str) -> Result<Input, Unread> {
        let name = redact_url(location);
        let path = location.strip_prefix("file://").or(Some(location).filter(|location| !location.contains("://")));
        let bytes =
            match path {
                Some(path) => load::read_bounded(std::fs::File::open(path)).map_err(|error| Unread {
                    cause: format!("{name}: {error}"),
                    is_missing: true,
                    heals: false,
                }),
                None => self.fetcher.document(&[location.to_owned()], None, LARGEST_CONFIG).await.map_err(|error| {
                    Unread { cause: error.to_string(), is_missing: error.is_not_found(), heals: error.is_retryable() }
                }),
            };
        Ok(Input { bytes: bytes?, name })
    }

    /// On a node the object may yet appear, or the node's permissions may.
    pub(super) fn unavailable(&self, unread: &Unread) -> Error {
        Error::Unavailable(match (self.applies, unread.is_missing) {
            (true, _) => Failure::Failed(format!("cannot read {}", unread.cause)),
            (false, true) => {
                Failure::Refused(format!("cannot read {}; check the path, {OFFLINE_REMEDY}", unread.cause))
            }
            (false, false) => {
                Failure::Failed(format!("cannot read {}; log in to the cloud, {OFFLINE_REMEDY}", unread.cause))
            }
        })
    }

    /// Reads all that the config needs, at once.
    pub(super) async fn supply(&self, config: &mut Config, reads_secrets: bool, reach: Reach<'_>) -> Result<(), Error> {
        let mut objects = config.objects(self.base.as_deref());
        objects.retain(|(object, urls)| (reads_secrets || !object.is_secret()) && !urls.is_empty());
        if reads_secrets && self.base.is_some() {
            config.supplies.secrets.get_or_insert_default();
        }
        let results = join_all(objects.iter().map(|(_, urls)| self.first_of(urls))).await;
        for ((object, _), result) in objects.iter().zip(results) {
            match result {
                Ok(input) => config.supplies.add(object, input).map_err(|invalid| Error::Invalid(invalid.into()))?,
                // A store answers 403 for what is missing too, unless the reader may list it.
                Err(unread) if object.is_optional() && !unread.heals => {
                    tracing::debug!("going without {}", unread.cause)
                }
                Err(unread) if !reach.applies && !matches!(object, Object::Manifest(_)) => {
                    reach.report.warn(format!("a secret is left out of the comparison: {}", unread.cause));
                }
                Err(unread) => return Err(self.unavailable(&unread)),
            }
        }
        Ok(())
    }

    async fn first_of(&self, urls: &[String]) -> Result<Input, Unread> {
        let mut result = self.read(urls.first().map_or("", String::as_str)).await;
        for url in urls.iter().skip(1) {
            if result.as_ref().is_err_and(|unread| !unread.heals) {
                result = self.read(url).await.or(result);
            }
        }
        result
    }
}

impl Unread {
    /// For a file that someone named.
    pub(super) fn refusal(&self) -> Failure {
        Failure::Refused(format!("cannot read {}; check the path", self.cause))
    }
}
