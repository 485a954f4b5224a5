//! The mock's AWS account, and the credentials of its nodes' role.

pub(super) const ACCOUNT: &str = "123456789012";
pub(super) const ROLE: &str = "nodes.example.com";
pub(super) const INTERFACE: &str = "eni-0f1e2d3c4b5a69788";
pub(super) const ACCESS_KEY: &str = "ASIAMOCKMOCKMOCKMOCK";
pub(super) const SECRET_KEY: &str = "mock/secret+key";
pub(super) const SESSION_TOKEN: &str = "mock//role+secret==";
