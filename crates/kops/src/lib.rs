//! The kOps dialect: its documents, and the builders that only it needs. No I/O.
//!
//! A [`Boot`] says where the node's config is. With that it becomes a [`Config`], which says what else it needs from
//! the store and the cloud, and then renders.

mod agent;
mod assets;
mod boot;
mod build;
mod config;
mod distribution;
mod go;
mod node;
mod options;
mod store;

pub use agent::{AGENT_ENVIRONMENT, AGENT_UNIT, unit_directory};
pub use boot::{Boot, ConfigServer};
pub use build::Audience;
pub use config::Config;
pub use store::{Object, StoreObjects};
