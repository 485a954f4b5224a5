//! What a config says, whatever its dialect. The doc comment of a key is its text in the schema and the reference.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use derive_more::Display;
use nodeup_plan::{Architecture, Bootstrap, Cloud, Content, File, KubeContext, Mount, Source, Stage, Taint, When};
use nodeup_types::{Date, GoDuration, Located, NodePath, Origin, Sha256Digest, UnitName, Version};

pub use crate::data::{Data, Fields};
use crate::keys::settings;
use crate::os::Os;

/// Names with their values. An origin points at the name.
pub type Pairs = Vec<Located<(String, String)>>;

settings! {
    Settings {
        pub cluster: Cluster,
        pub node: Node,
        pub kubelet: Kubelet,
        pub containerd: Containerd,
        pub runc: Program,
        pub cni: Program,
        /// None unless the config asks for it.
        pub crictl: Option<Program>,
        /// None unless the config asks for it, or for something that needs it.
        pub kubeadm: Option<Program>,
        pub control_plane: Option<Located<ControlPlane>>,
        pub hooks: Vec<Hook>,
        pub files: Vec<UserFile>,
        pub proxy: Option<Proxy>,
        pub trusted_cas: Vec<Source>,
        pub config_keys: Option<Vec<String>>,
        pub volumes: Vec<Located<Mount>>,
        pub images: Vec<Image>,
        pub rollout: Option<Located<nodeup_plan::Rollout>>,
        /// The script of the rollout's gate.
        pub gate: Option<Located<String>>,
        /// nodeup itself.
        pub agent: Program,
        pub downloads: Downloads,
        /// The settings that a take-over may lose, each as a key or the start of some.
        pub discarded: Vec<Located<String>>,
        pub wait_for_ready: bool,
        /// The unit that runs nodeup, if that is not its own.
        pub agent_unit: Option<&'static str>,
        pub timeout: Option<GoDuration>,
        keys {
            /// Kernel parameters, set now and at each boot. Forwarding and bridge filtering are on by default.
            "sysctls" sysctls: Pairs,
            /// Modules to load now and at each boot, besides `overlay` and `br_netfilter`.
            "kernelModules" kernel_modules: Vec<Located<String>>,
            /// The OS's packages, by apt or dnf. They are installed if missing, and never upgraded or removed.
            "packages" packages: Vec<Located<String>>,
        }
    }
}

impl Settings {
    /// The deadline of each wait.
    pub fn timeout(&self) -> GoDuration {
        self.timeout.unwrap_or(GoDuration(Duration::from_secs(300)))
    }

    /// Whether someone else runs kubeadm to join the node.
    pub fn is_joined_by_kubeadm(&self) -> bool {
        self.cluster.bootstrap == Some(Bootstrap::Kubeadm)
    }

    /// Whether a hook's text contains this name, in which case the hook may write that file.
    pub(crate) fn a_hook_mentions(&self, name: &str) -> bool {
        self.hooks.iter().any(|hook| match &hook.form {
            HookForm::Manifest(text) | HookForm::RawManifest(text) => text.contains(name),
            HookForm::Script(script) => script.run.contains(name),
            HookForm::Container(container) => container.command.iter().any(|word| word.contains(name)),
            HookForm::Disabled | HookForm::Masked => false,
        })
    }

    /// Returns every source of a value that a run may read.
    pub fn sources(&self) -> Vec<&Source> {
        let mut sources: Vec<&Source> = self.cluster.bootstrap.iter().flat_map(Bootstrap::sources).collect();
        sources.extend(self.proxy.iter().map(|proxy| &proxy.url.value).chain(&self.trusted_cas));
        sources.extend(self.rollout.iter().map(|rollout| &rollout.kubeconfig));
        for control_plane in self.control_plane.iter().map(|located| &located.value) {
            sources.extend(control_plane.ca_files.values().chain(&control_plane.certificate_key));
            sources.extend(&control_plane.token);
        }
        for file in &self.files {
            if let Content::Sourced { source, .. } = &file.file.content {
                sources.push(source);
            }
        }
        for registry in self.containerd.registries.values() {
            sources.extend(registry.ca.iter().chain(registry.headers.iter().map(|(_, value)| value)));
            sources.extend(registry.client.iter().flat_map(|(certificate, key)| [certificate, key]));
            sources.extend(registry.login.iter().flat_map(|login| [&login.username, &login.password]));
        }
        let variables = self.kubelet.credential_providers.iter().flat_map(|provider| &provider.env);
        sources.into_iter().chain(variables.map(|(_, value)| value)).collect()
    }
}

settings! {
    Cluster {
        /// None only in a config that has errors.
        pub bootstrap: Option<Bootstrap>,
        pub networks: Vec<String>,
        keys {
            /// The addresses of the cluster's DNS. Default: from kubeadm's `kubelet-config` ConfigMap.
            "dns" dns: Vec<IpAddr>,
            /// The cluster's domain. Default: from that ConfigMap too, or else `cluster.local`.
            "domain" domain: Option<Located<String>>,
        }
    }
}

impl Cluster {
    /// Whether the kubelet is known to log in by a token or a plugin. Only the node can tell for a kubeconfig that is
    /// not in the config.
    pub(crate) fn lacks_certificate(&self) -> bool {
        let Some(Bootstrap::Direct(Source::Inline(text))) = &self.bootstrap else { return false };
        KubeContext::of_node(text.expose()).is_ok_and(|context| !KubeContext::has_certificate(&context.user))
    }
}

#[derive(Clone, Debug)]
pub struct ControlPlane {
    /// It may found the cluster.
    pub init: bool,
    pub init_until: Option<Date>,
    /// The bootstrap token that it then creates.
    pub token: Option<Source>,
    pub token_lifetime: Option<GoDuration>,
    pub configuration: Option<Fields>,
    pub kube_proxy: Option<Fields>,
    /// The text of each patch, by its file's name.
    pub patches: Pairs,
    pub certificate_key: Option<Source>,
    pub ca_files: BTreeMap<String, Source>,
    pub port: u16,
    pub ignored_preflight_errors: Vec<String>,
}

settings! {
    Node {
        keys {
            /// A name of your choice, which the `roles` of hooks and files are matched against.
            /// Default: `worker`, or `control-plane`.
            "role" role: Option<String>,
            /// Turns on the external cloud provider, and gives the cloud's facts and the defaults of `name` and
            /// `providerID`. Default: `none`, which `metal` also means.
            "cloud" cloud: Option<Cloud>,
            /// The Node's name, put in lower case. May hold facts, as `$(hostname)`.
            /// Default: the cloud's name for the machine, or else the host name.
            "name" name: Option<Located<String>>,
            /// The Node's `spec.providerID`. May hold facts. Default: the cloud's.
            "providerID" provider_id: Option<Located<String>>,
            /// The interface whose address the node uses: its first of each family in `cluster.networks`.
            /// Without those, its first IPv4 address, or else its first.
            "interface" interface: Option<Located<String>>,
            /// The node's address, or one of each family. Without it or `interface`, the kubelet picks one.
            "address" address: Option<Located<OneOrMore<IpAddr>>>,
            /// The distribution, in place of what `/etc/os-release` says.
            "os" os: Option<Os>,
            /// `false` turns swap off, now and in `/etc/fstab`. `true` lets the kubelet run with it.
            /// Default: swap is left alone, and a machine that has it on is refused.
            "swap" swap: Option<Located<bool>>,
            /// Labels, kept up to date after the join. Values may hold facts.
            "labels" labels: Pairs,
            /// Taints to register with, as `key=value:Effect`. After the join, a change prints a `kubectl` command.
            "taints" taints: Vec<Located<Taint>>,
        }
    }
}

impl Node {
    /// The addresses that the config gives.
    pub fn addresses(&self) -> &[IpAddr] {
        self.address.as_ref().map_or(&[], |address| &address.0)
    }
}

settings! {
    Downloads {
        keys {
            /// A URL that stands in for the publishers' sites: `https://dl.k8s.io/PATH` becomes `MIRROR/dl.k8s.io/PATH`,
            /// and so does a URL of `github.com` or `artifacts.k8s.io`.
            "mirror" mirror: Option<Located<String>>,
        }
    }
}

/// A list that may be written as its only item.
#[derive(Clone, Debug)]
pub struct OneOrMore<T>(pub Vec<T>);

/// Which release of a program to install, and from where.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub version: Option<Located<Version>>,
    pub download: Option<Located<PinnedDownload>>,
    pub install: Option<Located<bool>>,
}

#[derive(Clone, Debug, Default)]
pub struct PinnedDownload {
    /// These may contain `%v` and `%p`. If there are none, the publisher's URL is used.
    pub urls: Vec<Located<String>>,
    pub sha256: BTreeMap<Architecture, Sha256Digest>,
    pub pinned_for: Option<Located<Version>>,
}

settings! {
    Kubelet {
        pub program: Program,
        pub credential_providers: Vec<CredentialProvider>,
        pub own: Option<OwnKubelet>,
        keys {
            /// Allows a version outside Kubernetes' skew policy, and a new minor on a node that is not drained.
            "allowSkew" allow_skew: bool,
            /// The kubelet's `--root-dir`. Default: `/var/lib/kubelet`.
            "rootDir" root_dir: Option<NodePath>,
            /// Any field of `KubeletConfiguration`, merged over the defaults and the cluster's. `null` removes one.
            "config" config: Fields,
            /// More flags, without their dashes.
            "flags" flags: Pairs,
            /// Environment variables.
            "environment" environment: Pairs,
        }
    }
}

/// For a dialect that writes the kubelet's config, flags and credentials itself, at paths of its own. They are still
/// checked here.
#[derive(Clone, Debug)]
pub struct OwnKubelet {
    /// The fields that `config` is merged over, in place of nodeup's.
    pub defaults: serde_json::Map<String, serde_json::Value>,
    /// Gives the unit that runs a program. Without it, the OS's unit is used.
    pub unit: Option<fn(&NodePath) -> String>,
    pub kubeconfig: NodePath,
    /// Where the credential providers' config goes, as JSON.
    pub providers: NodePath,
}

#[derive(Clone, Debug)]
pub struct CredentialProvider {
    pub name: Located<String>,
    pub download: Option<Located<PinnedDownload>>,
    pub match_images: Vec<String>,
    pub default_cache_duration: GoDuration,
    pub api_version: String,
    pub args: Vec<String>,
    pub env: Vec<(Located<String>, Source)>,
    pub token_attributes: Option<Located<serde_json::Value>>,
}

impl Kubelet {
    /// Finds a flag, however its dashes are written.
    pub(crate) fn find_flag(&self, name: &str) -> Option<&Located<(String, String)>> {
        self.flags.iter().find(|pair| pair.0.trim_start_matches('-').replace('_', "-") == name)
    }

    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        self.find_flag(name).map(|pair| &*pair.1)
    }

    /// The flag wins over the field, as it does in the kubelet.
    pub(crate) fn uses_systemd_cgroups(&self) -> bool {
        self.flag("cgroup-driver").or_else(|| self.config.get("cgroupDriver")?.text()) != Some("cgroupfs")
    }
}

settings! {
    Containerd {
        pub program: Program,
        /// TOML, merged in order over the defaults.
        pub config: Vec<Located<String>>,
        /// TOML of config version 2, for a dialect that has other defaults than nodeup.
        pub defaults: Option<String>,
        pub runtimes: Vec<ContainerRuntime>,
        /// By registry.
        pub mirrors: BTreeMap<String, RegistryMirrors>,
        /// By host.
        pub registries: BTreeMap<String, Registry>,
        keys {
            /// The image of each pod's sandbox. Default: `pause` from the cluster's `imageRepository`,
            /// or else `registry.k8s.io/pause` in the tag that the node has, or else nodeup's default.
            "sandboxImage" sandbox_image: Option<Located<String>>,
        }
    }
}

settings! {
    ContainerRuntime {
        pub name: Located<String>,
        keys {
            /// Its shim, such as `io.containerd.kata.v2`. Default: runc's, `io.containerd.runc.v2`.
            "type" kind: Option<String>,
            /// The program that takes runc's place or, with another `type`, the shim. Default: found in `PATH`.
            "binary" binary: Option<NodePath>,
            /// The shim's own config, for another `type`.
            "configFile" config_file: Option<NodePath>,
            /// `true` makes it the runtime of pods that name none.
            "default" is_default: bool,
        }
    }
}

settings! {
    Registry {
        /// The host with its port, or `*`.
        pub host: Located<String>,
        pub ca: Option<Source>,
        /// A certificate and its key.
        pub client: Option<(Source, Source)>,
        pub login: Option<Located<Login>>,
        pub headers: Vec<(Located<String>, Source)>,
        keys {
            /// `true` checks no certificate and, for a registry, also tries plain http.
            "insecure" is_insecure: bool,
            /// `false`: only its mirrors are asked, and never the registry itself. Default: that of `"*"`, or `true`.
            "fallback" fallback: Option<Located<bool>>,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Login {
    pub username: Source,
    pub password: Source,
}

#[derive(Clone, Debug)]
pub struct RegistryMirrors {
    pub registry: Located<String>,
    pub mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug)]
pub struct Mirror {
    pub endpoint: Located<String>,
    /// If this is None, it is true when the endpoint has a path.
    pub override_path: Option<bool>,
    /// The mirror is asked for content by digest, and never to resolve a tag.
    pub only_pulls: bool,
    pub dial_timeout: Option<GoDuration>,
}

impl Mirror {
    pub fn at(endpoint: Located<String>) -> Self {
        Self { endpoint, override_path: None, only_pulls: false, dial_timeout: None }
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub name: Located<UnitName>,
    pub roles: Vec<String>,
    pub requires: Vec<Located<UnitName>>,
    pub before: Vec<Located<UnitName>>,
    pub form: HookForm,
    /// How long a service or a container may take to start.
    pub timeout: Option<GoDuration>,
}

impl Hook {
    pub(crate) fn script(&self) -> Option<&Script> {
        if let HookForm::Script(script) = &self.form { Some(script) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum HookForm {
    /// The body of a `[Service]` section.
    Manifest(Located<String>),
    /// A whole unit file.
    RawManifest(Located<String>),
    Container(Container),
    Script(Script),
    Disabled,
    Masked,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub run: Located<String>,
    pub stage: Stage,
    pub when: When,
    pub required: bool,
    pub reboots: bool,
    pub timeout: GoDuration,
    pub environment: Pairs,
}

settings! {
    Container {
        pub image: Located<String>,
        keys {
            /// The command and its arguments. systemd expands `$` and `%` in them.
            "command" command: Vec<String>,
            /// Environment variables. systemd expands `$` and `%` in them.
            "environment" environment: Pairs,
        }
    }
}

#[derive(Clone, Debug)]
pub struct UserFile {
    pub path: NodePath,
    pub origin: Origin,
    pub roles: Vec<String>,
    pub file: File,
    pub is_read_at_boot: bool,
    /// What `file` comes from, if that is fetched. It depends on the architecture.
    pub download: Option<Located<PinnedDownload>>,
}

impl UserFile {
    /// The directory that an archive is unpacked into, whose members are not known here.
    pub(crate) fn unpacked_into(&self) -> Option<NodePath> {
        if self.path.name().ends_with('*') { self.path.parent() } else { None }
    }

    /// Its text, if the config holds that. It may be a secret, so no message may quote it.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.file.content {
            Content::Text(text) => Some(text),
            Content::Secret(secret) => std::str::from_utf8(secret.expose()).ok(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Proxy {
    pub url: Located<Source>,
    pub no_proxy: Vec<String>,
    pub users: Vec<ProxyUser>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum ProxyUser {
    Downloads,
    Packages,
    Containerd,
    Kubelet,
}

impl ProxyUser {
    pub const ALL: [Self; 4] = [Self::Downloads, Self::Packages, Self::Containerd, Self::Kubelet];
}

#[derive(Clone, Debug)]
pub struct Image {
    pub source: Located<ImageSource>,
    pub is_pinned: bool,
}

#[derive(Clone, Debug)]
pub enum ImageSource {
    Registry(String),
    /// An archive on the node.
    File(NodePath),
    /// An archive to download, with `%p`.
    Urls(PinnedDownload),
}
