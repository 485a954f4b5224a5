//! The CRI's messages, with only the fields that nodeup uses. The numbers are those of
//! <https://github.com/kubernetes/cri-api/blob/master/pkg/apis/runtime/v1/api.proto>.
//!
//! A nested message that is marked `required` is always sent, and has its default value if a reply leaves it out.
//!
//! prost encodes a `String`, a `bool` or an `i32` as a message that has it as field 1. So a `String` stands for
//! `ImageSpec`, for a new container's metadata, and for each request or response that is only an ID, such as
//! `StopPodSandboxRequest`.

use std::collections::BTreeMap;
use std::fmt::Debug;

use prost::Message;

pub(crate) const NAMESPACE_MODE_POD: i32 = 0;
pub(crate) const NAMESPACE_MODE_NODE: i32 = 2;
pub(crate) const SANDBOX_READY: i32 = 0;
pub(crate) const CONTAINER_RUNNING: i32 = 1;

/// Any message that has another as field 1, such as `ImageStatusResponse`.
#[derive(Message)]
pub(crate) struct One<T: Message + Default + Debug> {
    #[prost(message, optional, tag = "1")]
    pub(crate) item: Option<T>,
}

/// Any message that has a list as field 1, such as `ListImagesResponse`.
#[derive(Message)]
pub(crate) struct List<T: Message + Default + Debug> {
    #[prost(message, repeated, tag = "1")]
    pub(crate) items: Vec<T>,
}

#[derive(Message)]
pub(crate) struct StatusResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) conditions: List<RuntimeCondition>,
    #[prost(btree_map = "string, string", tag = "2")]
    pub(crate) info: BTreeMap<String, String>,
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
    #[prost(string, tag = "3")]
    pub(crate) log_directory: String,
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
    /// A `NamespaceOption` with only its first field.
    #[prost(message, required, tag = "1")]
    pub(crate) network_namespace: i32,
    /// An empty `SecurityProfile` selects the runtime's default profile, which the kubelet asks for too.
    #[prost(message, required, tag = "9")]
    pub(crate) seccomp: (),
}

#[derive(Message)]
pub(crate) struct PodSandboxStatus {
    #[prost(int32, tag = "3")]
    pub(crate) state: i32,
}

#[derive(Message)]
pub(crate) struct PodSandbox {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(message, required, tag = "2")]
    pub(crate) metadata: PodSandboxMetadata,
    #[prost(int32, tag = "3")]
    pub(crate) state: i32,
    #[prost(btree_map = "string, string", tag = "5")]
    pub(crate) labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub(crate) annotations: BTreeMap<String, String>,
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
    pub(crate) name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) image: String,
    /// Relative to the sandbox's `log_directory`.
    #[prost(string, tag = "11")]
    pub(crate) log_path: String,
}

#[derive(Message)]
pub(crate) struct StopContainerRequest {
    #[prost(string, tag = "1")]
    pub(crate) container_id: String,
    #[prost(int64, tag = "2")]
    pub(crate) timeout: i64,
}

#[derive(Message)]
pub(crate) struct ContainerFilter {
    /// A `ContainerStateValue`.
    #[prost(message, optional, tag = "2")]
    pub(crate) state: Option<i32>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub(crate) label_selector: BTreeMap<String, String>,
}

#[derive(Message)]
pub(crate) struct Container {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(message, required, tag = "3")]
    pub(crate) metadata: ContainerMetadata,
    #[prost(message, required, tag = "4")]
    pub(crate) image: String,
    /// In nanoseconds since 1970.
    #[prost(int64, tag = "7")]
    pub(crate) created_at: i64,
}

#[derive(Message)]
pub(crate) struct ContainerMetadata {
    /// How often the kubelet has restarted it in its pod.
    #[prost(uint32, tag = "2")]
    pub(crate) attempt: u32,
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
    pub(crate) image: String,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_value_is_encoded_as_a_message_with_one_field() {
        assert_eq!("id".to_owned().encode_to_vec(), b"\x0a\x02id");
        let config = ContainerConfig { name: "n".into(), image: "i".into(), log_path: "l".into() };
        assert_eq!(config.encode_to_vec(), b"\x0a\x03\x0a\x01n\x12\x03\x0a\x01i\x5a\x01l");
        let filter = ContainerFilter { state: Some(CONTAINER_RUNNING), label_selector: BTreeMap::new() };
        assert_eq!(filter.encode_to_vec(), b"\x12\x02\x08\x01");
        let context = |network_namespace| LinuxSandboxSecurityContext { network_namespace, seccomp: () };
        assert_eq!(context(NAMESPACE_MODE_NODE).encode_to_vec(), b"\x0a\x02\x08\x02\x4a\x00");
        assert_eq!(context(NAMESPACE_MODE_POD).encode_to_vec(), b"\x0a\x00\x4a\x00");
        assert_eq!(true.encode_to_vec(), b"\x08\x01");
        assert_eq!(One { item: Some("i".to_owned()) }.encode_to_vec(), b"\x0a\x03\x0a\x01i");
        // The image's other fields are skipped.
        assert_eq!(Container::decode(&b"\x22\x05\x0a\x01i\x12\x00"[..]).unwrap().image, "i");
    }
}
