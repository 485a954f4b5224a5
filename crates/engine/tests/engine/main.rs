//! The engine's decisions as tables, its state's transitions, and whole runs beneath a directory.
#![cfg(test)]

mod beneath_root;
mod files;
mod issuance;
mod plans;
mod pods;
mod prerequisites;
mod properties;
mod restarts;
mod simulation;
mod stored;
mod transitions;
mod tree;
