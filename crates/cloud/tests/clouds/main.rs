//! Every cloud against its mock. No test reads this process's environment, or reaches a real metadata address.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod aws;
mod facts;
mod faults;
mod openstack;
mod tokens;

use std::time::Duration;

use nodeup_cloud::{Error, Provider, TokenForm};
use nodeup_fetch::{Options, Retryable};
use nodeup_plan::{Cloud, Instance, InstanceNeeds};
use nodeup_testbed::clouds::MockCloud;

const BODY: &[u8] = br#"{"apiVersion":"bootstrap.kops.k8s.io/v1alpha1"}"#;
const TIMEOUT: Duration = Duration::from_secs(60);

struct World {
    cloud: Cloud,
    mock: MockCloud,
    variables: Vec<(String, String)>,
    time_limit: Duration,
    silence: Duration,
}

impl World {
    fn new(cloud: Cloud) -> Self {
        let mock = MockCloud::start(cloud).unwrap();
        Self { cloud, variables: mock.environment(), mock, time_limit: TIMEOUT, silence: TIMEOUT }
    }

    fn with_metadata() -> impl Iterator<Item = Self> {
        Cloud::ALL.into_iter().filter(|cloud| *cloud != Cloud::Metal).map(Self::new)
    }

    fn variable(&self, name: &str) -> String {
        self.variables.iter().rfind(|variable| variable.0 == name).unwrap().1.clone()
    }

    fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    fn provider(&self) -> Provider {
        let environment = self.variables.iter().cloned().collect();
        Provider::with_options(
            self.cloud,
            Options { environment, silence: self.silence, ..Options::new(self.time_limit) },
        )
    }

    async fn instance(&self) -> Result<Instance, Error> {
        self.provider().instance(InstanceNeeds::default()).await
    }

    async fn token(&self) -> Result<String, Error> {
        self.provider().token(TokenForm::Current, BODY).await
    }

    /// The name that kops-controller gives the node for a new token.
    async fn verified_name(&self) -> String {
        self.mock.verify(&self.token().await.unwrap(), BODY).unwrap().node_name
    }
}

#[track_caller]
fn assert_permanent(error: &Error, words: &str) {
    assert!(!error.is_retryable() && error.to_string().contains(words), "{error:?}");
    assert!(!error.to_string().contains("secret"), "{error}");
}
