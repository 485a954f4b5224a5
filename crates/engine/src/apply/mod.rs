//! Carries out the steps of a changeset. `run.rs` has their order.

mod control_plane;
mod daemon_set_images;
mod early_containerd;
mod early_units;
mod effects;
mod files;
mod images;
mod jobs;
mod kernel;
pub(crate) mod kubelet_data;
mod originals;
mod packages;
mod pods;
mod prerequisites;
mod scripts;
mod selinux;
mod staging;
mod take_over;
mod units;
mod volumes;

pub(crate) use control_plane::KubeadmSteps;
pub(crate) use daemon_set_images::pull_daemon_set_images;
pub(crate) use early_containerd::{distrust_early_containerd, start_containerd_early};
pub(crate) use early_units::{remove_early_links, write_units_early};
pub(crate) use effects::{ask_cloud, remove_checkpoints, run_commands, set_host};
pub(crate) use files::{begin_generation, commit, record_pending_writes, write_paths_ahead};
pub(crate) use images::{place_images, place_images_in_new_runtime};
pub(crate) use jobs::{reload, run_job};
pub(crate) use kernel::{set_kernel, try_sysctls};
pub(crate) use originals::tidy_cache;
pub(crate) use pods::{remove_pods, restart_static_pods};
pub(crate) use prerequisites::{install_prerequisites, prefetch};
pub(crate) use scripts::{queue_last_scripts, run_first_scripts, run_script, script_output};
pub(crate) use selinux::restore_selinux_labels;
pub(crate) use staging::stage;
pub(crate) use units::{Starter, stop_unwanted};
