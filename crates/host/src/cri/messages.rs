//! The CRI's messages, with only the fields that nodeup uses. The numbers are those of
//! <https://github.com/kubernetes/cri-api/blob/master/pkg/apis/runtime/v1/api.proto>.
//!
//! A nested message that is marked `required` is always sent, and has its default value if a reply leaves it out.

use std::collections::BTreeMap;

use prost::{Enumeration, Message};

/// Any request or response that only names a sandbox or a container, such as `StopPodSandboxRequest`.
#[derive(Message)]
pub(crate) struct Id {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
}

#[derive(Message)]
pub(crate) struct StatusRequest {
    #[prost(bool, tag = "1")]
    pub(crate) verbose: bool,
}

#[derive(Message)]
pub(crate) struct StatusResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) status: RuntimeStatus,
    #[prost(btree_map = "string, string", tag = "2")]
    pub(crate) info: BTreeMap<String, String>,
}

#[derive(Message)]
pub(crate) struct RuntimeStatus {
    #[prost(message, repeated, tag = "1")]
    pub(crate) conditions: Vec<RuntimeCondition>,
}

#[derive(Message)]
pub(crate) struct RuntimeCondition {
    #[prost(string, tag = "1")]
    pub(crate) r#type: String,
    #[prost(bool, tag = "2")]
    pub(crate) status: bool,
}

#[derive(Message)]
pub(crate) struct RunPodSandboxRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) config: PodSandboxConfig,
    #[prost(string, tag = "2")]
    pub(crate) runtime_handler: String,
}

#[derive(Clone, Message)]
pub(crate) struct PodSandboxConfig {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: PodSandboxMetadata,
    #[prost(message, required, tag = "8")]
    pub(crate) linux: LinuxPodSandboxConfig,
}

#[derive(Clone, Message)]
pub(crate) struct PodSandboxMetadata {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) uid: String,
    #[prost(string, tag = "3")]
    pub(crate) namespace: String,
}

#[derive(Clone, Message)]
pub(crate) struct LinuxPodSandboxConfig {
    #[prost(string, tag = "1")]
    pub(crate) cgroup_parent: String,
    #[prost(message, required, tag = "2")]
    pub(crate) security_context: LinuxSandboxSecurityContext,
}

#[derive(Clone, Message)]
pub(crate) struct LinuxSandboxSecurityContext {
    #[prost(message, required, tag = "1")]
    pub(crate) namespace_options: NamespaceOption,
    /// An empty `SecurityProfile` selects the runtime's default profile, which the kubelet asks for too.
    #[prost(message, required, tag = "9")]
    pub(crate) seccomp: (),
}

#[derive(Clone, Message)]
pub(crate) struct NamespaceOption {
    #[prost(enumeration = "NamespaceMode", tag = "1")]
    pub(crate) network: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum NamespaceMode {
    Pod = 0,
    Container = 1,
    Node = 2,
}

#[derive(Message)]
pub(crate) struct PodSandboxStatusResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) status: PodSandboxStatus,
}

#[derive(Message)]
pub(crate) struct PodSandboxStatus {
    #[prost(enumeration = "PodSandboxState", tag = "3")]
    pub(crate) state: i32,
}

#[derive(Message)]
pub(crate) struct ListPodSandboxResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) items: Vec<PodSandbox>,
}

#[derive(Message)]
pub(crate) struct PodSandbox {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(message, required, tag = "2")]
    pub(crate) metadata: PodSandboxMetadata,
    #[prost(enumeration = "PodSandboxState", tag = "3")]
    pub(crate) state: i32,
    #[prost(btree_map = "string, string", tag = "5")]
    pub(crate) labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum PodSandboxState {
    Ready = 0,
    NotReady = 1,
}

#[derive(Message)]
pub(crate) struct CreateContainerRequest {
    #[prost(string, tag = "1")]
    pub(crate) pod_sandbox_id: String,
    #[prost(message, required, tag = "2")]
    pub(crate) config: ContainerConfig,
    #[prost(message, required, tag = "3")]
    pub(crate) sandbox_config: PodSandboxConfig,
}

#[derive(Message)]
pub(crate) struct ContainerConfig {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: ContainerMetadata,
    #[prost(message, required, tag = "2")]
    pub(crate) image: ImageSpec,
}

#[derive(Message)]
pub(crate) struct ContainerMetadata {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
}

#[derive(Message)]
pub(crate) struct StopContainerRequest {
    #[prost(string, tag = "1")]
    pub(crate) container_id: String,
    #[prost(int64, tag = "2")]
    pub(crate) timeout: i64,
}

#[derive(Message)]
pub(crate) struct ListContainersRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) filter: Option<ContainerFilter>,
}

#[derive(Message)]
pub(crate) struct ContainerFilter {
    #[prost(message, required, tag = "2")]
    pub(crate) state: ContainerStateValue,
    #[prost(btree_map = "string, string", tag = "4")]
    pub(crate) label_selector: BTreeMap<String, String>,
}

#[derive(Message)]
pub(crate) struct ContainerStateValue {
    #[prost(enumeration = "ContainerState", tag = "1")]
    pub(crate) state: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum ContainerState {
    Created = 0,
    Running = 1,
}

#[derive(Message)]
pub(crate) struct ListContainersResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) containers: Vec<Container>,
}

#[derive(Message)]
pub(crate) struct Container {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(message, required, tag = "4")]
    pub(crate) image: ImageSpec,
}

#[derive(Message)]
pub(crate) struct ImageSpec {
    #[prost(string, tag = "1")]
    pub(crate) image: String,
}

#[derive(Message)]
pub(crate) struct ImageStatusRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) image: ImageSpec,
}

#[derive(Message)]
pub(crate) struct ImageStatusResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) image: Option<Image>,
}

#[derive(Message)]
pub(crate) struct ListImagesResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) images: Vec<Image>,
}

#[derive(Message)]
pub(crate) struct Image {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(string, repeated, tag = "2")]
    pub(crate) repo_tags: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub(crate) repo_digests: Vec<String>,
    #[prost(bool, tag = "8")]
    pub(crate) pinned: bool,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct PullImageRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) image: ImageSpec,
    #[prost(message, optional, tag = "2")]
    pub(crate) auth: Option<AuthConfig>,
}

/// It has no `Debug`, so that the password cannot reach a log.
#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct AuthConfig {
    #[prost(string, tag = "1")]
    pub(crate) username: String,
    #[prost(bytes, tag = "2")]
    pub(crate) password: Vec<u8>,
    #[prost(string, tag = "4")]
    pub(crate) server_address: String,
}
