//! The testbed's tests of itself. Each starts a cluster, so they are few and each shows several things.
#![cfg(target_os = "linux")]
#![cfg(test)]

mod cluster;
mod kubeadm;
mod node;
