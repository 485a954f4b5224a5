use std::path::{Path, PathBuf};
use std::process::Command;

use nodeup_testbed::program::Run;

#[test]
#[ignore = "needs root on Linux"]
fn the_demo_runs() {
    let xtask = Path::new(env!("CARGO_BIN_EXE_xtask"));
    // `cargo test --workspace` builds nodeup into the same directory.
    let agent = option_env!("NODEUP_BINARY").map_or_else(|| xtask.with_file_name("nodeup"), PathBuf::from);
    Command::new(xtask).args(["demo", "--agent"]).arg(agent).text().unwrap();
}
