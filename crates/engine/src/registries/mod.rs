//! How a pull reaches a registry, read from the files that containerd and the kubelet read.

mod config;
mod image_name;
pub mod manifest;
pub mod providers;
mod pull;
pub mod route;

pub use config::ImageConfig;
pub use image_name::split_image;
pub(crate) use pull::{pull, recipients};
