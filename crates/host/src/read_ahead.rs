//! Reads a node's large programs into the page cache before they start.
//!
//! A program that starts from a cold disk is read a few pages at a time, each after the last. That is slow on a cloud's
//! new volume, whose blocks come from a snapshot as they are first asked for.

use std::fs::File;
use std::io::{self, BufReader};
use std::thread;

use nodeup_plan::KUBELET_UNIT;

use crate::{Root, facts};

const PROGRAMS: [&str; 4] = ["kubelet", "containerd", "containerd-shim-runc-v2", "runc"];
const CHUNK: usize = 256 << 10;

/// Returns at once. A program that is not there, or cannot be read, is left out.
pub fn read_ahead(root: &Root) {
    if !root.is_machine() || facts::is_running(root, KUBELET_UNIT) {
        return;
    }
    for path in PROGRAMS.into_iter().filter_map(|name| facts::find_program(root, name, &|_| false)) {
        let read = move || io::copy(&mut BufReader::with_capacity(CHUNK, File::open(path.as_str())?), &mut io::sink());
        _ = thread::Builder::new().spawn(read);
    }
}
