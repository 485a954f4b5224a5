use nodeup_fetch::{Environment, Fetcher};
use nodeup_plan::Cloud;

/// What each cloud's module needs to make its requests.
pub(crate) struct Context {
    pub(crate) cloud: Cloud,
    pub(crate) environment: Environment,
    pub(crate) fetcher: Fetcher,
}
