//! Sends each request to the module of the machine's cloud, and retries it.

use std::time::Duration;

use nodeup_fetch::{Fetcher, Options, retry};
use nodeup_plan::{Cloud, CloudTask, Instance, InstanceNeeds};

use crate::{Context, Error, TokenForm, aws, azure, digitalocean, gce, hetzner, linode, metal, openstack, scaleway};

/// The cloud that this machine runs in. Each call retries transient failures for as long as `time_limit` allows.
pub struct Provider {
    pub(crate) context: Context,
    pub(crate) time_limit: Duration,
}

impl Provider {
    pub fn new(cloud: Cloud, time_limit: Duration) -> Self {
        Self::with_options(cloud, Options::new(time_limit))
    }

    pub fn with_options(cloud: Cloud, options: Options) -> Self {
        let (time_limit, environment) = (options.time_limit, options.environment.clone());
        let fetcher = Fetcher::new(Options { may_ask_metadata: true, ..options });
        Self { context: Context { cloud, environment, fetcher }, time_limit }
    }

    pub fn cloud(&self) -> Cloud {
        self.context.cloud
    }

    pub async fn instance(&self, needs: InstanceNeeds) -> Result<Instance, Error> {
        let context = &self.context;
        retry(self.time_limit, || async move {
            match context.cloud {
                Cloud::Aws => aws::instance(context, needs).await,
                Cloud::Azure => azure::instance(context).await,
                Cloud::DigitalOcean => digitalocean::instance(context).await,
                Cloud::Gce => gce::instance(context).await,
                Cloud::Hetzner => hetzner::instance(context).await,
                Cloud::Linode => linode::instance(context).await,
                Cloud::Metal => Ok(Instance::default()),
                Cloud::OpenStack => openstack::instance(context).await,
                Cloud::Scaleway => scaleway::instance(context).await,
            }
        })
        .await
    }

    /// The forms to try in turn while kops-controller answers 403.
    pub fn token_forms(&self) -> &'static [TokenForm] {
        match self.context.cloud {
            Cloud::Azure => &[TokenForm::Current, TokenForm::Kops136],
            _ => &[TokenForm::Current],
        }
    }

    /// Returns the value of the `Authorization` header for a request to kops-controller with this body.
    pub async fn token(&self, form: TokenForm, body: &[u8]) -> Result<String, Error> {
        let context = &self.context;
        retry(self.time_limit, || async move {
            match context.cloud {
                Cloud::Aws => aws::token(context, body).await,
                Cloud::Azure => azure::token(context, form, body).await,
                Cloud::DigitalOcean => digitalocean::token(context).await,
                Cloud::Gce => gce::token(context, body).await,
                Cloud::Hetzner => hetzner::token(context).await,
                Cloud::Linode => linode::token(context).await,
                Cloud::Metal => metal::token(&context.environment, body),
                Cloud::OpenStack => openstack::token(context).await,
                Cloud::Scaleway => scaleway::token(context).await,
            }
        })
        .await
    }

    /// Whether kops-controller calls the node back, because the token alone proves too little.
    pub fn needs_challenge(&self) -> bool {
        matches!(
            self.context.cloud,
            Cloud::Azure | Cloud::DigitalOcean | Cloud::Hetzner | Cloud::Linode | Cloud::Scaleway
        )
    }

    pub async fn perform(&self, task: &CloudTask) -> Result<(), Error> {
        if self.context.cloud != Cloud::Aws {
            return Err(Error::permanent(format!("cannot {task} on {}: only AWS has that", self.context.cloud)));
        }
        retry(self.time_limit, || aws::perform(&self.context, task)).await
    }
}
