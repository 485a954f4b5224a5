//! The keys for reaching registries: `containerd.registries` and `kubelet.credentialProviders`.

use nodeup_plan::Source;
use nodeup_render::settings;
use nodeup_types::{GoDuration, Located};

use crate::download::{Hashes, Url};
use crate::section::sections;
use crate::values::Named;

sections! {
    Registry {
        /// A CA to trust for this host beside the OS's, or a bundle, in PEM.
        "ca" ca: Source,
        /// The client certificate to present to this host.
        "client" client: Client,
        /// The login for this host, for basic authentication or for its token service. A change restarts containerd.
        "auth" auth: Auth,
        /// HTTP headers to send with each request to this host. Values are sources.
        "headers" headers: Named<Source>,
        ..plain: settings::Registry,
    }

    Client {
        /// The certificate in PEM, with its chain if it has one. Required.
        "cert" cert: Source,
        /// Its private key, in PEM. Required.
        "key" key: Source,
    }

    Auth {
        /// The user name. Required.
        "username" username: Source,
        /// A password or an access token. Required.
        "password" password: Source,
    }

    CredentialProvider {
        /// The name of its program. Required.
        "name" name: String,
        /// Where to get the program. Without it, the program must be beside the kubelet.
        "download" download: ProviderDownload,
        /// Patterns for the images that it has logins for. Name their own registry, and not a mirror. Required.
        /// `*` stands for a part of one label of the host.
        "matchImages" match_images: Vec<Located<String>>,
        /// How long the kubelet keeps a login, unless the program says. Default: `1m`.
        "defaultCacheDuration" default_cache_duration: GoDuration,
        /// The API version that the program implements. Default: `credentialprovider.kubelet.k8s.io/v1`.
        "apiVersion" api_version: String,
        /// Its arguments.
        "args" args: Vec<String>,
        /// Its environment variables.
        "env" env: Vec<Located<Variable>>,
        /// Has the kubelet pass a token of the pod's service account. From kubelet 1.34.
        "tokenAttributes" token_attributes: TokenAttributes,
        /// `true` drops an earlier layer's provider of this name.
        "remove" remove: bool,
    }

    ProviderDownload {
        /// URLs to try in order. `%p` is the architecture and `%%` a percent sign. Required.
        "urls" urls: Vec<Located<Url>>,
        /// One hash, or one for each architecture. Required.
        "sha256" sha256: Hashes,
    }

    Variable {
        /// The variable's name. Required.
        "name" name: String,
        /// Its value, or a source for it. Required.
        "value" value: Source,
    }

    TokenAttributes {
        /// The token's audience. Required.
        "serviceAccountTokenAudience" audience: String,
        /// Whether the kubelet caches a login for each `Token` or for each `ServiceAccount`. Required.
        "cacheType" cache_type: String,
        /// `true`: it is not asked without a service account, and so not for nodeup's own pulls. Default: `false`.
        "requireServiceAccount" requires_account: bool,
        /// Annotations that the service account must have, and that are passed on.
        "requiredServiceAccountAnnotationKeys" required_keys: Vec<String>,
        /// Annotations that are passed on if it has them.
        "optionalServiceAccountAnnotationKeys" optional_keys: Vec<String>,
    }
}
