//! The binary on real nodes: systemd, containerd, the kubelet, an API server and a registry.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod availability;
mod avoided_work;
mod boot;
mod deadlines;
mod debian_11;
mod doctor;
mod effects;
mod files;
mod hooks;
mod hosts;
mod identity;
mod images;
mod import;
mod inheritance;
mod joining;
mod kills;
mod kops;
mod kops_control_plane;
mod kops_verification;
mod kops_worker;
mod kubeconfigs;
mod membership;
mod networkd;
mod packages;
mod pool;
mod prepare;
mod proxy;
mod refusals;
mod registries;
mod release;
mod restarts;
mod rollback;
mod rollback_target;
mod rollout;
mod running_pods;
mod scripts;
mod secrets;
mod status_and_reset;
mod stores;
mod turns;
mod verification;
mod vm;
mod world;
