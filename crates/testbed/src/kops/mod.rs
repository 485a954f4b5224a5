//! Mocks of the servers of a kOps cluster that a node calls. They make the checks that the real ones make.

mod callback;
mod controller;
mod discovery;
mod documents;
mod names;
mod settings;

pub use self::controller::{Call, Controller};
pub use self::discovery::DiscoveryService;
pub use self::documents::node_config;
pub use self::names::{CLUSTER_NAME, CONTROLLER_HOST, CONTROLLER_PORT};
pub use self::settings::Settings;
