//! The keys for reaching registries: `containerd.registries` and `kubelet.credentialProviders`.

use nodeup_plan::Source;
use nodeup_types::{GoDuration, Located};

use crate::download::{Hashes, Url};
use crate::field::section;
use crate::values::Named;

section! {
    Registry {
        /// A CA to trust for this host beside the OS's, or a bundle, in PEM.
        "ca" ca: Source,
        /// The certificate to show this host.
        "client" client: Client,
        /// The login for this host, basic or for its token service. A change restarts containerd.
        "auth" auth: Auth,
        /// Sent with each request to this host. Values are sources.
        "headers" headers: Named<Source>,
        /// `true` checks no certificate and, for a registry, also tries plain http.
        "insecure" insecure: bool,
        /// `false`: only its mirrors are asked, and never the registry itself. Default: that of `"*"`, or `true`.
        "fallback" fallback: bool,
    }
}

section! {
    Client {
        /// In PEM, with any chain. Required.
        "cert" cert: Source,
        /// Its private key, in PEM. Required.
        "key" key: Source,
    }
}

section! {
    Auth {
        /// Required.
        "username" username: Source,
        /// A password or an access token. Required.
        "password" password: Source,
    }
}

section! {
    CredentialProvider {
        /// The name of its program. Required.
        "name" name: String,
        /// Where to get the program. Without it, the program must be beside the kubelet.
        "download" download: ProviderDownload,
        /// The images that it is asked for, by their own registry and not by a mirror. Required.
        /// `*` stands for a part of one label of the host.
        "matchImages" match_images: Vec<Located<String>>,
        /// How long the kubelet keeps a login, unless the program says. Default: `1m`.
        "defaultCacheDuration" default_cache_duration: GoDuration,
        /// What the program speaks. Default: `credentialprovider.kubelet.k8s.io/v1`.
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
}

section! {
    ProviderDownload {
        /// Tried in order. `%p` is the architecture and `%%` a percent sign. Required.
        "urls" urls: Vec<Located<Url>>,
        /// One hash, or one for each architecture. Required.
        "sha256" sha256: Hashes,
    }
}

section! {
    Variable {
        /// Required.
        "name" name: String,
        /// Required.
        "value" value: Source,
    }
}

section! {
    TokenAttributes {
        /// The token's audience. Required.
        "serviceAccountTokenAudience" audience: String,
        /// What a login is kept for: `Token` or `ServiceAccount`. Required.
        "cacheType" cache_type: String,
        /// `true`: it is not asked without a service account, and so not for nodeup's own pulls. Default: `false`.
        "requireServiceAccount" requires_account: bool,
        /// Annotations that the service account must have, and that are passed on.
        "requiredServiceAccountAnnotationKeys" required_keys: Vec<String>,
        /// Annotations that are passed on if it has them.
        "optionalServiceAccountAnnotationKeys" optional_keys: Vec<String>,
    }
}
