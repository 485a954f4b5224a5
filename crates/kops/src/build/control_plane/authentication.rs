//! How the API server learns who a user is: OIDC, or a webhook on the same node.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_plan::File;
use nodeup_types::Mode;
use serde_json::{Value, json};

use crate::build::builder::Builder;
use crate::build::certificates::Request;
use crate::node::Oidc;
use crate::options::Settings;
use crate::store::CLUSTER_CA;

pub(super) const WEBHOOK_CONFIG: &str = "/etc/kubernetes/authn.config";
const AWS: &str = "aws-iam-authenticator";
const AWS_HOME: &str = "/srv/kubernetes/aws-iam-authenticator";
const AWS_UID: u32 = 10000;

pub(super) fn build(builder: &mut Builder<'_>, settings: &mut Settings) {
    let authentication = &builder.node.api_server.authentication;
    if let Some(oidc) = &authentication.oidc {
        use_oidc(oidc, settings);
    }
    if authentication.kopeio.is_some() {
        let config = builder.yaml(&webhook(json!({"server": "http://127.0.0.1:9001/hooks/authn"})));
        builder.file(WEBHOOK_CONFIG, config.reworded());
    } else if authentication.aws.is_some() {
        use_aws(builder);
        settings.set("authenticationTokenWebhookConfigFile", WEBHOOK_CONFIG);
    }
}

fn use_oidc(oidc: &Oidc, settings: &mut Settings) {
    settings.set("oidcClientID", oidc.client_id.as_str());
    settings.set("oidcIssuerURL", oidc.issuer.as_str());
    settings.set("oidcUsernameClaim", oidc.username_claim.as_str());
    settings.set("oidcUsernamePrefix", oidc.username_prefix.as_str());
    settings.set("oidcGroupsPrefix", oidc.groups_prefix.as_str());
    if !oidc.groups_claims.is_empty() {
        settings.set("oidcGroupsClaim", oidc.groups_claims.join(","));
    }
    if !oidc.required_claims.is_empty() {
        settings.set(
            "oidcRequiredClaim",
            oidc.required_claims.iter().map(|(name, value)| format!("{name}={value}")).collect::<Value>(),
        );
    }
}

fn use_aws(builder: &mut Builder<'_>) {
    let ca = STANDARD.encode(builder.bundle(CLUSTER_CA));
    let config = webhook(json!({"server": "https://127.0.0.1:21362/authenticate", "certificate-authority-data": ca}));
    let config = builder.yaml(&config);
    builder.file(WEBHOOK_CONFIG, config.mode(Mode::PRIVATE).reworded());

    builder.account(AWS, AWS_UID, Some(AWS_HOME));
    let pair = builder.certificate(AWS, Request::server(AWS, ["localhost", "127.0.0.1"].map(String::from)));
    let pair = pair.map(|file| File { owner: AWS.into(), group: AWS.into(), mode: Mode::PRIVATE, ..file });
    builder.file(format!("{AWS_HOME}/cert.pem"), pair.certificate);
    builder.file(format!("{AWS_HOME}/key.pem"), pair.key);
}

fn webhook(cluster: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "webhook", "cluster": cluster}],
        "users": [{"name": "kube-apiserver", "user": {}}],
        "contexts": [{"name": "webhook", "context": {"cluster": "webhook", "user": "kube-apiserver"}}],
        "current-context": "webhook",
    })
}
