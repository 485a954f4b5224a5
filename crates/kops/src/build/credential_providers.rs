//! The plugin that logs the kubelet in to its cloud's registry.

use nodeup_plan::{Cloud, CredentialProviders};
use nodeup_types::NodePath;
use serde_json::{Value, json};

use super::builder::{Builder, restarts_kubelet};
use super::logins::{self, ECR};

const CONFIG: &str = "/var/lib/kubelet/credential-provider.conf";
const GOOGLE: [&str; 4] = ["gcr.io", "*.gcr.io", "container.cloud.google.com", "*.pkg.dev"];

/// Adds the provider and its config, and returns the kubelet's flags for them.
pub(super) fn build(builder: &mut Builder<'_>) -> Vec<String> {
    let (name, asset, patterns, mut provider) = match builder.boot.cloud {
        Cloud::Aws => {
            let asset = format!("ecr-credential-provider-linux-{}", builder.facts.architecture);
            ("ecr-credential-provider", asset, &ECR[..], ecr(builder))
        }
        Cloud::Gce => {
            let provider =
                json!({"matchImages": GOOGLE, "defaultCacheDuration": "1m", "args": ["get-credentials", "--v=3"]});
            ("gcp-credential-provider", "auth-provider-gcp".into(), &GOOGLE[..], provider)
        }
        _ => return Vec::new(),
    };
    let directory = builder.os.kubelet_bin();
    builder.install(&asset, directory.join(name), None);
    provider["apiVersion"] = "credentialprovider.kubelet.k8s.io/v1".into();
    provider["name"] = logins::wrap(builder, &directory.join(name), patterns).unwrap_or(name.into()).into();
    let config =
        json!({"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [provider]});
    let config = builder.yaml(&config);
    builder.file(CONFIG, restarts_kubelet(config));
    let config = NodePath::fixed(CONFIG);
    builder.plan.credential_providers = Some(CredentialProviders { config, directory: directory.clone() });
    vec![
        format!("--image-credential-provider-config={CONFIG}"),
        format!("--image-credential-provider-bin-dir={directory}"),
    ]
}

fn ecr(builder: &Builder<'_>) -> Value {
    json!({
        "matchImages": ECR.into_iter().chain(logins::mirrored_with_ecr(builder)).collect::<Value>(),
        "defaultCacheDuration": "12h",
        "args": ["get-credentials"],
        "env": [{"name": "AWS_REGION", "value": builder.facts.instance.region}],
    })
}
