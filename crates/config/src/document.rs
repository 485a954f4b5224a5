//! The dialect's sections, and the keys that `lower` turns into settings. A key that is a setting as written is declared
//! in `nodeup_render::settings`. The doc comments become the schema's descriptions and the reference.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use nodeup_plan::{Source, Stage, When};
use nodeup_render::settings::{self, Mirror, OneOrMore, Pairs, ProxyUser};
use nodeup_types::{GoDuration, Located, Mode, NodePath, Origin, Sha256Digest, UnitName, Version};

use crate::control_plane::ControlPlane;
use crate::download::Download;
use crate::field::{Field, read_at};
use crate::findings::Findings;
use crate::registries::{CredentialProvider, Registry};
use crate::rollout::Rollout;
use crate::section::sections;
use crate::shape::Shape;
use crate::source::Content;
use crate::values::{ApiVersion, Exclusion, JoinBy, Kind, Named, Network, Toml};
use crate::yaml::Node as YamlNode;

pub(crate) static DOCUMENT: LazyLock<Shape> = LazyLock::new(Document::shape);

/// The name of every key, wherever it belongs.
pub(crate) static KEY_NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| DOCUMENT.key_names().into_iter().collect());

/// Every key of the dialect.
pub fn shape() -> Shape {
    DOCUMENT.clone()
}

sections! {
    Document {
        /// Always `nodeup/v1`. Required in at least one layer.
        "apiVersion" api_version: ApiVersion,
        /// Always `NodeConfig`. Required in at least one layer.
        "kind" kind: Kind,
        /// The cluster to join.
        "cluster" cluster: Cluster,
        /// The node's name, addresses, labels and taints.
        "node" node: Node,
        /// Makes the node a control plane, which kubeadm builds. `{}` joins, or keeps, one that has its keys on disk.
        "controlPlane" control_plane: ControlPlane,
        /// The kubelet.
        "kubelet" kubelet: Kubelet,
        /// containerd and its mirrors.
        "containerd" containerd: Containerd,
        /// runc. Where `/usr` is read-only, the default is the OS's own.
        "runc" runc: Program,
        /// The standard CNI plugins, in `/opt/cni/bin`. A network add-on may replace them.
        "cni" cni: Program,
        /// crictl, and an `/etc/crictl.yaml` for this node. `{}` asks for the release of the kubelet's minor version.
        "crictl" crictl: Program,
        /// kubeadm, for a node that needs it. `{}` installs it on any node. Its version is a control plane's version,
        /// and defaults to the kubelet's.
        "kubeadm" kubeadm: Program,
        /// nodeup itself.
        "agent" agent: Agent,
        /// Where programs are downloaded from.
        "downloads" downloads: Downloads,
        /// Scripts and systemd units of your own, and units of the OS to turn off. Layers merge them by `name`.
        "hooks" hooks: Vec<Located<Hook>>,
        /// Files of your own. Layers merge them by `path`.
        "files" files: Vec<Located<File>>,
        /// A forward proxy, for the programs that are to use it.
        "proxy" proxy: Proxy,
        /// Private CAs.
        "trust" trust: Trust,
        ..plain: settings::Settings,
        /// Disks to mount, now and at each boot.
        "volumes" volumes: Vec<Located<Volume>>,
        /// Images to have in containerd before the kubelet starts.
        "images" images: Vec<Located<Image>>,
        /// What a run waits for, and for how long.
        "wait" wait: Wait,
        /// How a running fleet takes a changed config. Without it, a worker takes one at once.
        /// A control plane is always in the pool `control-plane`, and needs none of these keys.
        "rollout" rollout: Rollout,
        /// What the first run may do to a node that another tool set up.
        "takeOver" take_over: TakeOver,
    }

    Cluster {
        /// The API server's address, such as `https://api.example.com:6443`.
        "apiServer" api_server: String,
        /// The hash of the CA's public key, as `kubeadm token create --print-join-command` prints it.
        /// The CA itself is then read from the cluster's `cluster-info`.
        "caHash" ca_hash: OneOrMore<Sha256Digest>,
        /// The CA, or a bundle, in PEM. In place of `caHash`.
        "ca" ca: Source,
        /// The bootstrap token. It is read only while the node has no valid client certificate.
        "bootstrapToken" bootstrap_token: Source,
        /// A kubeconfig, or k0s' join token, in place of `apiServer`, `caHash` or `ca`, and `bootstrapToken`.
        "kubeconfig" kubeconfig: Source,
        /// `bootstrap`: the kubelet exchanges the token or `kubeconfig` for a certificate. `kubeconfig`: it logs in
        /// with `kubeconfig` itself. `kubeadm`: you run kubeadm, after nodeup. Default: `bootstrap`.
        "joinBy" join_by: JoinBy,
        ..plain: settings::Cluster,
        /// The networks of services and pods. nodeup never sends a request for them through a proxy.
        /// Their families, in order, are those of the addresses that `node.interface` gives.
        "networks" networks: Vec<Network>,
    }

    Node {
        ..plain: settings::Node,
    }

    Kubelet {
        /// The release, such as `1.34.3`. Required.
        "version" version: Version,
        /// Where to download it from. Default: the publisher's release, checked against the publisher's checksum file.
        "download" download: Download,
        /// `false` installs nothing, and uses the program that the machine already has.
        "install" install: bool,
        ..plain: settings::Kubelet,
        /// Programs that give the kubelet, and nodeup's own pulls, a registry's login. Layers merge them by `name`.
        "credentialProviders" credential_providers: Vec<Located<CredentialProvider>>,
    }

    Containerd {
        /// The release. Default: what the node already has, or else nodeup's default.
        "version" version: Version,
        /// Where to download it from. Default: the publisher's release, checked against the publisher's checksum file.
        "download" download: Download,
        /// `false` uses the OS's own, which is the default where `/usr` is read-only.
        "install" install: bool,
        ..plain: settings::Containerd,
        /// Merged over the default `config.toml`, in the keys of the `version` that it states, or else this containerd's.
        "config" config: Toml,
        /// Runtimes beside runc, each by the name that a RuntimeClass has as its handler.
        "runtimes" runtimes: Named<ContainerRuntime>,
        /// For each registry, its mirrors in the order to try them. `"*"` is every other registry.
        "registryMirrors" registry_mirrors: Named<Vec<Mirror>>,
        /// What a registry or a mirror needs, by its host and port. `"*"` takes only `fallback`.
        "registries" registries: Named<Registry>,
    }

    ContainerRuntime {
        ..plain: settings::ContainerRuntime,
    }

    Program {
        /// The release. Default: for kubeadm and crictl it follows the kubelet's. Otherwise it is what the node already
        /// has, or else nodeup's default.
        "version" version: Version,
        /// Where to download it from. Default: the publisher's release, checked against the publisher's checksum file.
        "download" download: Download,
        /// `false` installs nothing, and uses the program that the machine already has.
        "install" install: bool,
    }

    Agent {
        /// The release of nodeup. With `download`, a node updates itself to it. Without, an older nodeup refuses the config.
        "version" version: Version,
        /// Where to download its binary from. `urls` is required.
        "download" download: Download,
    }

    Downloads {
        ..plain: settings::Downloads,
    }

    MirrorKeys {
        /// The mirror's URL. Required.
        "endpoint" endpoint: String,
        /// Whether its path is the root of the registry API, with no `/v2` added. Default: if it has a path.
        "overridePath" override_path: bool,
        /// With `[pull]`, the mirror serves content by digest and resolves no tags. Use that if you do not trust it. Default: `[pull, resolve]`.
        "capabilities" capabilities: Vec<Located<String>>,
        /// How long containerd 2.1 or later tries to connect to it. Default: containerd's, `30s`.
        "dialTimeout" dial_timeout: GoDuration,
    }

    Hook {
        /// The unit's name; `.service` is added if it has no unit suffix. Required.
        "name" name: UnitName,
        /// The body of the unit's `[Service]` section.
        "manifest" manifest: String,
        /// `true` makes `manifest` the whole unit file, to which nodeup adds nothing.
        "useRawManifest" use_raw_manifest: bool,
        /// A container to run once in each boot, in place of `manifest`.
        "execContainer" exec_container: ExecContainer,
        /// A script, in place of `manifest`. Without a `#!` line, `/bin/sh -e` runs it.
        "run" run: String,
        /// The stage at which the script runs. Default: `before-kubelet`.
        "stage" stage: Stage,
        /// How often the script runs. Default: `every-boot`, and again when it changes.
        "when" when: When,
        /// `false` makes the script's failure a warning. Default: a failure keeps the kubelet off.
        "required" required: bool,
        /// How long the hook may take. Default: `10m` for a script, and `wait.timeout` for any other.
        "timeout" timeout: GoDuration,
        /// `true` reboots the machine once after the script, before the kubelet starts. A node in service asks for a reboot.
        "reboot" reboot: bool,
        /// The script's environment variables.
        "environment" environment: Pairs,
        /// Units that it needs and starts after. It restarts when one of them does.
        "requires" requires: Vec<Located<UnitName>>,
        /// Units that wait for it.
        "before" before: Vec<Located<UnitName>>,
        /// Only nodes with one of these roles get it. Default: all.
        "roles" roles: Vec<String>,
        /// `false` stops and disables the unit, which may be one of the OS's.
        "enabled" enabled: bool,
        /// `true` stops the unit, and lets nothing start it.
        "masked" masked: bool,
        /// `true` drops an earlier layer's hook of this name.
        "remove" remove: bool,
    }

    ExecContainer {
        /// The image, pulled through the mirrors. Required.
        /// It runs privileged, with the host's network and `/` at `/rootfs`.
        "image" image: String,
        ..plain: settings::Container,
    }

    File {
        /// The file's absolute path. Missing directories are created. Required.
        "path" path: NodePath,
        /// The file's content, or a source for it. Required.
        "content" content: Content,
        /// `true`: the content is a tar archive (plain, gzip, xz or zstd) at `urls`, and `path` a directory.
        "unpack" unpack: bool,
        /// In octal. Default: `"0644"`, or `"0600"` for a secret.
        /// With `unpack`, it limits each member's permissions, and the default is `"0755"`.
        "mode" mode: Mode,
        /// The user that owns the file, by name or ID. Default: `root`.
        "owner" owner: String,
        /// The file's group, by name or ID. Default: `root`.
        "group" group: String,
        /// `true`: the content is never shown, and the mode is 0600 or tighter. Without this key, a private key,
        /// a variable, a copy of a private file and whatever `mode` hides from others are secrets too.
        "secret" secret: bool,
        /// Only nodes with one of these roles get it. Default: all.
        "roles" roles: Vec<String>,
        /// Units to restart, if they run, when its content changes.
        "restarts" restarts: Vec<UnitName>,
        /// `true`: a change of it takes effect only at a boot, so a node in service asks for a reboot.
        "reboot" reboot: bool,
        /// `true` drops an earlier layer's file of this path.
        "remove" remove: bool,
    }

    Proxy {
        /// The proxy's URL, such as `http://proxy.example.com:3128`, with a login if it needs one. Required.
        "url" url: Source,
        /// Domains, addresses and networks to reach directly,
        /// beside loopback, metadata services, the API server and `cluster.networks`.
        "noProxy" no_proxy: Vec<Exclusion>,
        /// The programs that use the proxy. Default: all of them.
        "for" users: Vec<ProxyUser>,
    }

    Trust {
        /// Certificates in PEM, for nodeup's own requests and for the OS's trust store.
        "ca" ca: Vec<Located<Source>>,
        /// minisign's public keys, each as its line that starts with `RW`. On a node with `--conf-key`, they take the
        /// place of its keys for good.
        "configKeys" config_keys: Vec<String>,
    }

    Volume {
        /// The disk or partition. A name in `/dev/disk/by-id` stays the same across boots. Required.
        "device" device: NodePath,
        /// Where to mount it. Required.
        "path" path: NodePath,
        /// The file system. A blank device is formatted with it, and any other device must already have it. Default: `ext4`.
        "filesystem" filesystem: String,
        /// Mount options, such as `noatime`.
        "options" options: Vec<String>,
        /// Arguments for `mkfs`, one word each.
        "formatOptions" format_options: Vec<String>,
    }

    Image {
        /// An image to pull, through the mirrors, unless the node has it.
        "name" name: String,
        /// In place of `name`: a Docker or OCI archive, plain or gzipped, as `file` or `urls`.
        /// It is imported again when its content changes.
        "archive" archive: Content,
        /// `true` stops the kubelet's garbage collection from removing the image. The sandbox image is always pinned.
        "pinned" pinned: bool,
    }

    Wait {
        /// `true` also waits until the Node is Ready, which needs a network add-on.
        /// Default: until the kubelet is healthy and registered.
        "ready" ready: bool,
        /// The deadline of each wait: for a server, for systemd's jobs, and for the node. Default: `5m`.
        "timeout" timeout: GoDuration,
    }

    TakeOver {
        /// The node's settings that may be lost, each as a key or its first parts, such as `kubelet.flags`.
        /// A take-over that would lose any other setting, which the config does not state, is refused.
        /// So is an upgrade of a control plane that would undo an edit to its `manifests`.
        "discard" discard: Vec<Located<String>>,
    }
}

/// An endpoint alone, or with its options.
impl Field for Mirror {
    fn read(node: &YamlNode, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        if node.is_absent() {
            return Some(Self::at(Located { value: String::new(), origin: origin.clone() }));
        } else if node.text().is_some() {
            return read_at(node, origin.key.clone(), problems).map(Self::at);
        }
        let keys = MirrorKeys::read(node, origin, problems)?;
        let endpoint = keys.endpoint.required("endpoint", origin, "add the mirror's URL", problems)?;
        let capabilities = keys.capabilities.located();
        let has = |name: &str| capabilities.as_ref().is_none_or(|list| list.iter().any(|it| it.value == name));
        if let Some(list) =
            capabilities.as_ref().filter(|list| !has("pull") || list.len() != 1 + usize::from(has("resolve")))
        {
            problems.error(&list.origin, "a mirror pulls, and may resolve", "write [pull] or [pull, resolve]");
        }
        let (override_path, dial_timeout) = (keys.override_path.value(), keys.dial_timeout.value());
        Some(Self { endpoint, override_path, only_pulls: !has("resolve"), dial_timeout })
    }

    fn shape() -> Shape {
        Shape::Named("mirror", Box::new(Shape::Either(vec![Shape::Text("URL"), MirrorKeys::shape()])))
    }
}
