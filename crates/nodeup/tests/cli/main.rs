//! The binary as a workstation and a CI job use it: no root, no systemd, and only loopback.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod archives;
mod bundles;
mod cases;
mod direct_kubeconfig;
mod downloads;
mod dry_run;
mod eks;
mod every_key;
mod files;
mod first_config;
mod golden_files;
mod import;
mod install;
mod joined_by_kubeadm;
mod kops;
mod kubeconfigs;
mod kubelet_files;
mod limits;
mod loading;
mod machines;
mod os_files;
mod prepare;
mod proxy;
mod releases;
mod rollback;
mod rollout;
mod root;
mod secrets;
mod signatures;
mod spegel;
mod status_and_reset;
mod userdata;
mod versions;
mod workspace;
