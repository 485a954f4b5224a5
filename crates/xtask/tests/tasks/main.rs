//! The tasks that start a cluster, run through the command line.
#![cfg(target_os = "linux")]
#![cfg(test)]

mod clean_up;
mod demo;
