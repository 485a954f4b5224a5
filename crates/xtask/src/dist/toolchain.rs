//! Builds against musl with conda-forge's Rust, and Debian's musl and gcc. It needs no rustup.
//!
//! conda-forge has no standard library for musl, so that is built from source, and is optimised with the rest.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::debian::{self, Archive};
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::Run;

use super::Architecture;
use crate::conda;

const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

fn directory() -> PathBuf {
    workspace().join("target/dist")
}

/// Where Debian's musl packages are unpacked.
pub(super) fn musl(architecture: Architecture) -> PathBuf {
    directory().join(format!("musl-{}", architecture.name()))
}

pub(super) fn target(architecture: Architecture) -> String {
    format!("{}-unknown-linux-musl", architecture.machine())
}

pub(super) fn build(architecture: Architecture) -> Result<PathBuf> {
    fs::create_dir_all(directory())?;
    let (rust, target) = (directory().canonicalize()?.join("rust"), target(architecture));
    let host = format!("rust-std-{}-unknown-linux-gnu", Architecture::NATIVE.machine());
    conda::install(&rust, &["rust", "rust-src", &host].map(|name| format!("{name}={RUST_VERSION}")))?;
    let (compiler, specs) = (c_compiler(architecture)?, specs(architecture)?);

    let mut flags = vec![
        format!("-Clinker={compiler}"),
        format!("-Clink-arg=-specs={}", specs.display()),
        "-Clink-self-contained=no".into(),
        "-Crelocation-model=static".into(),
        "-Cforce-unwind-tables=no".into(),
        format!("-Lnative={}", specs.with_file_name("").display()),
    ];
    // The binary is to say nothing of the machine that built it.
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir()).unwrap_or_default();
    flags.extend([&home, &rust].map(|path| format!("--remap-path-prefix={}=", path.display())));

    let (mut build, suffix) = (cargo(), target.replace('-', "_"));
    build.args(["build", "--release", "--locked", "-Zbuild-std=std,panic_abort"]);
    build.arg("-Zbuild-std-features=optimize_for_size");
    build.args(["--target", &target, "--target-dir"]).arg(directory());
    build.env("RUSTC", rust.join("bin/rustc")).env("RUSTC_BOOTSTRAP", "1");
    build.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).env(format!("CC_{suffix}"), compiler);
    build.env(format!("CFLAGS_{suffix}"), format!("-specs={} -ffile-prefix-map={}=", specs.display(), home.display()));
    build.show()?;
    Ok(directory().join(target).join("release/nodeup"))
}

fn c_compiler(architecture: Architecture) -> Result<&'static str> {
    let tool = match architecture {
        _ if architecture == Architecture::NATIVE => Tool { file: "gcc", package: "gcc" },
        Architecture::Amd64 => Tool { file: "x86_64-linux-gnu-gcc", package: "gcc-x86-64-linux-gnu" },
        Architecture::Arm64 => Tool { file: "aarch64-linux-gnu-gcc", package: "gcc-aarch64-linux-gnu" },
    };
    let compiler = tool.file;
    host_tools::require(&[tool, Tool { file: debian::KEYRING, package: "debian-archive-keyring" }])?;
    Ok(compiler)
}

/// The file that points gcc at musl in place of glibc. It is written last, so it marks a whole directory.
fn specs(architecture: Architecture) -> Result<PathBuf> {
    fs::create_dir_all(musl(architecture))?;
    let root = musl(architecture).canonicalize()?;
    let specs = root.join("gcc.specs");
    // A linker script stands in for this library. With `panic = "abort"` and no backtraces, nothing in it is called.
    fs::write(root.join("libunwind.a"), "_Unwind_Backtrace = abort;\n_Unwind_GetIP = abort;\n")?;
    if !specs.exists() {
        let scratch = tempfile::tempdir()?;
        let archive = Archive::open(scratch.path(), &["trixie"], architecture.name())?;
        archive.unpack("musl-dev", &root)?;
        let packaged = Path::new("usr/lib").join(format!("{}-linux-musl/musl-gcc.specs", architecture.machine()));
        fs::write(
            &specs,
            fs::read_to_string(root.join(packaged))?.replace("/usr/", &format!("{}/usr/", root.display())),
        )?;
    }
    Ok(specs)
}
