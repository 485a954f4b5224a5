//! The architectures that are released.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use nodeup_testbed::host_tools::{self, Tool};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub(super) const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// As Debian and kOps name it.
    pub(super) fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }

    /// As compilers and QEMU name it.
    pub(super) fn machine(self) -> &'static str {
        if self == Self::Amd64 { "x86_64" } else { "aarch64" }
    }

    /// A command for a binary of this architecture.
    pub(super) fn command(self, binary: &Path) -> Result<Command> {
        if self == Self::NATIVE {
            return Ok(Command::new(binary));
        }
        host_tools::require(&[Tool { file: "qemu-aarch64", package: "qemu-user" }])?;
        let mut qemu = Command::new(format!("qemu-{}", self.machine()));
        qemu.arg(binary);
        Ok(qemu)
    }
}
