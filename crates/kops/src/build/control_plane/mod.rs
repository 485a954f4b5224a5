//! What a node with an API server has beyond a worker's parts.

mod admin;
mod api_server;
mod api_server_pod;
mod authentication;
mod controllers;
mod etcd;
mod kops;

use super::builder::Builder;

pub(super) fn build(builder: &mut Builder<'_>) {
    if builder.has_api_server() {
        admin::build(builder);
        api_server::build(builder);
    }
    if builder.is_control_plane() {
        controllers::build(builder);
        etcd::build(builder);
        kops::build(builder);
    }
}
