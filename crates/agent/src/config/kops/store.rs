//! The state store, or a directory that stands for it.

use futures_util::future::join_all;
use nodeup_config::{Input, LARGEST_CONFIG};
use nodeup_fetch::{Fetcher, Retryable};
use nodeup_kops::{Boot, Config, Object};
use nodeup_types::redact_url;

use crate::config::location::read_bounded;
use crate::config::{Access, KopsPlaces};
use crate::{Failure, Status};

const OR_COPY: &str = "or give a copy with --store DIR";

pub(super) struct Store<'a> {
    /// The cluster's folder, if it is known.
    pub(super) base: Option<String>,
    fetcher: Fetcher,
    access: Access<'a>,
}

pub(super) struct ReadError {
    pub(super) cause: String,
    /// No login would help.
    is_missing: bool,
    is_retryable: bool,
}

impl<'a> Store<'a> {
    /// A worker's user data names no store, so on a workstation kOps' own variable does.
    pub(super) fn new(boot: &Boot, places: &KopsPlaces, access: Access<'a>) -> Self {
        let stated = places.store.as_deref().map(|store| store.trim_end_matches('/')).or(boot.config_base());
        let usual = std::env::var("KOPS_STATE_STORE").ok().filter(|store| !store.is_empty());
        let usual = usual.map(|store| format!("{}/{}", store.trim_end_matches('/'), boot.cluster_name()));
        Self { base: stated.map(str::to_owned).or(usual), fetcher: access.fetcher(), access }
    }

    pub(super) async fn read(&self, location: &str) -> Result<Input, ReadError> {
        let name = redact_url(location);
        let path = location.strip_prefix("file://").or(Some(location).filter(|location| !location.contains("://")));
        let bytes = match path {
            Some(path) => read_bounded(std::fs::File::open(path)).map_err(|error| ReadError {
                cause: format!("{name}: {error}"),
                is_missing: true,
                is_retryable: false,
            }),
            None => {
                self.fetcher.document(&[location.to_owned()], None, LARGEST_CONFIG).await.map_err(|error| ReadError {
                    cause: error.to_string(),
                    is_missing: error.is_not_found(),
                    is_retryable: error.is_retryable(),
                })
            }
        };
        Ok(Input { bytes: bytes?, name })
    }

    /// On a node the object may yet appear, or the node's permissions may.
    pub(super) fn unavailable(&self, error: &ReadError) -> Failure {
        let cause = format!("cannot read {}", error.cause);
        match (self.access.applies, error.is_missing) {
            (true, _) => Failure::Unavailable(Status::Failed, cause),
            (false, true) => Failure::Unavailable(Status::Refused, format!("{cause}; check the path, {OR_COPY}")),
            (false, false) => Failure::Unavailable(Status::Failed, format!("{cause}; log in to the cloud, {OR_COPY}")),
        }
    }

    /// Reads all that the config needs, at once.
    pub(super) async fn supply(&self, config: &mut Config, reads_secrets: bool) -> Result<(), Failure> {
        let mut objects = config.objects(self.base.as_deref());
        objects.retain(|(object, urls)| (reads_secrets || !object.is_secret()) && !urls.is_empty());
        if reads_secrets && self.base.is_some() {
            config.store_objects.secrets.get_or_insert_default();
        }
        let results = join_all(objects.iter().map(|(_, urls)| self.first_of(urls))).await;
        for ((object, _), result) in objects.iter().zip(results) {
            match result {
                Ok(input) => config.store_objects.add(object, input)?,
                // A store answers 403 for what is missing too, unless the reader may list it.
                Err(error) if object.is_optional() && !error.is_retryable => {
                    tracing::debug!("going without {}", error.cause)
                }
                Err(error) if !self.access.applies && !matches!(object, Object::Manifest(_)) => {
                    self.access.report.warn(format!("a secret is left out of the comparison: {}", error.cause));
                }
                Err(error) => return Err(self.unavailable(&error)),
            }
        }
        Ok(())
    }

    async fn first_of(&self, urls: &[String]) -> Result<Input, ReadError> {
        let mut result = self.read(urls.first().map_or("", String::as_str)).await;
        for url in urls.iter().skip(1) {
            if result.as_ref().is_err_and(|error| !error.is_retryable) {
                result = self.read(url).await.or(result);
            }
        }
        result
    }
}
