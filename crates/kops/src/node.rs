//! The NodeupConfig, `nodeupconfig.yaml`, in the types of kOps' internal API.

use std::collections::BTreeMap;

use nodeup_types::Located;

use crate::go::{Duration, Ignored, go_struct};
use crate::options::{ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};

go_struct! {
    NodeConfig {
        "Assets" assets: Located<BTreeMap<String, Vec<Located<String>>>>,
        "images" images: BTreeMap<String, Vec<Located<SideLoad>>>,
        "ClusterName" cluster_name: String,
        "KubernetesVersion" kubernetes_version: Located<String>,
        "configStore" store: Store,
        "CAs" authorities: BTreeMap<String, String>,
        "KeypairIDs" keypair_ids: BTreeMap<String, String>,
        "usesNoneDNS" uses_no_dns: bool,

        "KubeletConfig" kubelet: Kubelet,
        "KubeProxy" proxy: Option<Proxy>,
        "containerdConfig" containerd: Containerd,
        "NvidiaGPU" nvidia: Nvidia,
        "GVisor" gvisor: GVisor,
        "Hooks" hooks: Vec<Vec<Located<Hook>>>,
        "FileAssets" files: Vec<Located<FileAsset>>,

        "packages" packages: Vec<Located<String>>,
        "NTPUnmanaged" is_ntp_unmanaged: bool,
        "UpdatePolicy" update_policy: String,
        "SysctlParameters" sysctls: Vec<String>,
        "VolumeMounts" volumes: Vec<Located<Volume>>,

        "Networking" networking: Networking,
        "InstallCNIAssets" installs_cni: bool,
        "UseCiliumEtcd" uses_cilium_etcd: bool,
        "UsesKubenet" uses_kubenet: bool,
        "ServiceNodePortRange" node_ports: String,

        "ApiserverAdditionalIPs" api_addresses: Vec<String>,
        "APIServerConfig" api_server: Api,
        "ControlPlaneConfig" control_plane: ControlPlane,
        "EtcdClusterNames" etcd_clusters: Vec<String>,
        "etcdManifests" etcd_manifests: Vec<String>,
        "channelsManifest" channels_manifest: String,
        "staticManifests" static_manifests: Vec<StaticManifest>,
        "discoveryServiceWithUniverse" discovery: Option<Discovery>,

        "EnableLifecycleHook" has_lifecycle_hook: bool,
        "warmPoolImages" warm_pool_images: Vec<Located<String>>,
        "useIPBasedNodeNames" names_by_address: bool,
        "disableSecurityGroupIngress" disables_ingress: Option<bool>,
        "elbSecurityGroup" elb_security_group: Option<String>,
        "nlbSecurityGroupMode" nlb_security_group_mode: Option<String>,
        "nodeIPFamilies" ip_families: Vec<String>,
        "AzureAdminUser" azure_admin: String,
        "multizone" multizone: Option<bool>,
        "nodeTags" node_tags: Option<String>,
        "nodeInstancePrefix" instance_prefix: Option<String>,
        "Openstack" openstack: OpenStack,

        "usesLegacyGossip" uses_gossip: Option<Located<bool>>,
        "channels" channels: Option<Located<Ignored>>,
        "AzureLocation" azure_location: Option<Located<Ignored>>,
    }
    ignores "DefaultMachineType DNSZone GossipConfig"
}

go_struct! { SideLoad { "sources" sources: Vec<String>, "hash" hash: String, } ignores "name" }
go_struct! { Store { "keypairs" keypairs: String, "secrets" secrets: String, } ignores "base" }
go_struct! { StaticManifest { "key" key: String, "path" path: String, } }
go_struct! { Discovery { "url" url: String, } }
go_struct! { Nvidia { "enabled" is_enabled: bool, "package" driver: Located<String>, } ignores "image dcgmExporter" }
go_struct! { GVisor { "enabled" is_enabled: bool, "platform" platform: String, } }

go_struct! {
    Containerd {
        "version" version: Located<String>,
        "address" address: Option<Located<String>>,
        "logLevel" log_level: String,
        "root" root: String,
        "state" state: String,
        "configAdditions" additions: BTreeMap<String, Located<toml_edit::Item>>,
        "configOverride" config_override: Option<Located<String>>,
        "registryMirrors" mirrors: BTreeMap<String, Located<Vec<Located<String>>>>,
        "useECRCredentialsForMirrors" uses_ecr_for_mirrors: bool,
        "sandboxImage" sandbox_image: Option<String>,
        "selinuxEnabled" uses_selinux: bool,
        "nri" nri: Option<Nri>,
        "nvidiaGPU" nvidia: Nvidia,
        "packages" packages: Packages,
        "skipInstall" skips_install: bool,
        "installCriCtl" installs_crictl: bool,
        "installNerdCtl" installs_nerdctl: bool,
    }
    ignores "gvisor runc"
}

go_struct! { Packages { "hashAmd64" amd64_hash: String, "hashArm64" arm64_hash: String, } ignores "urlAmd64 urlArm64" }

go_struct! {
    Nri {
        "enabled" is_enabled: Option<bool>,
        "pluginRegistrationTimeout" registration_timeout: Option<Duration>,
        "pluginRequestTimeout" request_timeout: Option<Duration>,
    }
}

go_struct! {
    Hook {
        "name" name: String,
        "enabled" is_enabled: Option<bool>,
        "requires" requires: Vec<Located<String>>,
        "before" before: Vec<Located<String>>,
        "execContainer" container: Option<Container>,
        "manifest" manifest: Located<String>,
        "useRawManifest" is_raw: bool,
    }
    ignores "roles"
}

go_struct! {
    Container {
        "image" image: Located<String>,
        "command" command: Vec<String>,
        "environment" environment: BTreeMap<String, String>,
    }
}

go_struct! {
    FileAsset {
        "name" name: String,
        "path" path: String,
        "content" content: String,
        "isBase64" is_base64: bool,
        "mode" mode: Located<String>,
    }
    ignores "roles"
}

go_struct! {
    Volume {
        "device" device: String,
        "path" path: String,
        "filesystem" filesystem: String,
        "formatOptions" format_options: Vec<String>,
        "mountOptions" mount_options: Vec<String>,
    }
}

go_struct! {
    Networking {
        "nonMasqueradeCIDR" non_masquerade_cidr: Located<String>,
        "serviceClusterIPRange" service_cidr: Located<String>,
        "egressProxy" egress_proxy: Option<EgressProxy>,
        "amazonVPC" amazon_vpc: Option<Ignored>,
        "calico" calico: Option<Calico>,
        "cilium" cilium: Option<Cilium>,
        "cni" cni: Cni,
        "kindnet" kindnet: Option<Ignored>,
        "kubeRouter" kube_router: Option<Ignored>,
    }
    ignores "networkID networkCIDR additionalNetworkCIDRs subnets tagSubnets topology podCIDR isolateControlPlane \
             classic kubenet external kopeio weave flannel canal romana lyftvpc gcp"
}

go_struct! { Calico { "wireguardEnabled" uses_wireguard: Option<bool>, } ignores ".." }
go_struct! { Cilium { "ipam" ipam: String, } ignores ".." }
go_struct! { Cni { "usesSecondaryIP" uses_secondary_address: bool, } }
go_struct! { EgressProxy { "httpProxy" server: HttpProxy, "excludes" excludes: String, } }
go_struct! { HttpProxy { "host" host: String, "port" port: i64, } }

go_struct! {
    Api {
        "ClusterDNSDomain" dns_domain: String,
        "KubeAPIServer" options: ApiServer,
        "API" access: ApiAccess,
        "Authentication" authentication: Authentication,
        "EncryptionConfigSecretHash" encryption_hash: String,
        "ServiceAccountPublicKeys" service_account_keys: String,
    }
}

go_struct! {
    ApiAccess {
        "dns" dns: Option<Ignored>,
        "loadBalancer" load_balancer: LoadBalancer,
        "publicName" public_name: String,
        "additionalSANs" alternate_names: Vec<String>,
    }
    ignores "access"
}

go_struct! { LoadBalancer { "useForInternalAPI" is_for_internal_api: bool, } ignores ".." }
go_struct! { Authentication { "kopeio" kopeio: Option<Ignored>, "aws" aws: Option<Ignored>, "oidc" oidc: Option<Oidc>, } }

go_struct! {
    Oidc {
        "clientID" client_id: String,
        "issuerURL" issuer: String,
        "usernameClaim" username_claim: String,
        "usernamePrefix" username_prefix: String,
        "groupsClaims" groups_claims: Vec<String>,
        "groupsPrefix" groups_prefix: String,
        "requiredClaims" required_claims: BTreeMap<String, String>,
    }
}

go_struct! {
    ControlPlane {
        "KubeControllerManager" controller_manager: ControllerManager,
        "KubeScheduler" scheduler: Scheduler,
    }
}

go_struct! {
    OpenStack {
        "loadbalancer" load_balancer: Option<OpenStackLoadBalancer>,
        "monitor" monitor: Option<OpenStackMonitor>,
        "blockStorage" block_storage: Option<OpenStackBlockStorage>,
        "network" network: OpenStackNetwork,
    }
    ignores "router insecureSkipVerify metadata"
}

go_struct! {
    OpenStackLoadBalancer {
        "floatingNetworkID" floating_network_id: String,
        "method" method: String,
        "provider" provider: String,
        "useOctavia" uses_octavia: bool,
        "manageSecurityGroups" manages_security_groups: bool,
        "enableIngressHostname" has_ingress_hostname: bool,
        "ingressHostnameSuffix" ingress_suffix: String,
    }
    ignores "floatingNetwork floatingSubnet subnetID flavorID"
}

go_struct! { OpenStackMonitor { "delay" delay: String, "timeout" timeout: String, "maxRetries" retries: i64, } }

go_struct! {
    OpenStackBlockStorage {
        "bs-version" version: String,
        "ignore-volume-az" ignores_zone: bool,
        "ignore-volume-microversion" ignores_microversion: bool,
    }
    ignores "override-volume-az metricsEnabled createStorageClass csiPluginImage csiTopologySupport clusterName"
}

go_struct! {
    OpenStackNetwork {
        "ipv6SupportDisabled" disables_ipv6: Option<bool>,
        "publicNetworkNames" public_names: Vec<String>,
        "internalNetworkNames" internal_names: Vec<String>,
        "addressSortOrder" address_order: Option<String>,
    }
    ignores "availabilityZoneHints"
}

impl Networking {
    pub(crate) fn is_ipv6(&self) -> bool {
        self.non_masquerade_cidr.contains(':')
    }

    /// Pods get their addresses from the instance's own network interfaces.
    pub(crate) fn uses_enis(&self) -> bool {
        self.amazon_vpc.is_some() || self.cilium.as_ref().is_some_and(|cilium| cilium.ipam == "eni")
    }
}
