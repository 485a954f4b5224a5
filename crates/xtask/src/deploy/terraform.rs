//! Applies the module in `deploy/terraform` with conda-forge's OpenTofu, which needs no registry then.

use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use nodeup_testbed::cargo::workspace;
use nodeup_testbed::program::Run;
use serde_json::json;

use crate::conda;

const PACKAGES: [&str; 2] = ["opentofu=1.11.5", "terraform-provider-external=2.4.0"];

pub(super) fn check() -> Result<()> {
    let (tools, scratch) = (workspace().join("target/opentofu"), tempfile::tempdir()?);
    conda::install(&tools, &PACKAGES.map(String::from))?;
    let module = json!({
        "source": workspace().join("deploy/terraform"),
        "configs": [workspace().join("examples/kubeadm-worker/node.yaml")],
        "set": {"node.labels.rack": "1.10"},
        "agent_urls": ["https://files.example.net/%p/nodeup"],
        "agent_sha256": {"amd64": "ab".repeat(32)},
    });
    let prepared = json!({"source": module["source"], "configs": module["configs"], "agent_path": "/bin/nodeup",
                          "bundle": "/var/node.bundle", "start_early": true, "set_files": {"node.name": "name"}});
    fs::write(scratch.path().join("name"), "worker-1\n")?;
    let output = json!({"value": "${module.node.user_data}${module.prepared.user_data}", "sensitive": true});
    let root = json!({"module": {"node": module, "prepared": prepared}, "output": {"text": output}});
    fs::write(scratch.path().join("main.tf.json"), root.to_string())?;
    // The package has the provider under the name of Terraform's registry.
    fs::create_dir(scratch.path().join("plugins"))?;
    let providers = tools.join("plugins/registry.terraform.io");
    Command::new("cp").arg("-R").arg(providers).arg(scratch.path().join("plugins/registry.opentofu.org")).text()?;

    let path = format!("{}:/usr/bin:/bin", env::current_exe()?.with_file_name("").display());
    let tofu = |arguments: &str| {
        let mut command = Command::new(tools.join("bin/tofu"));
        command.args(arguments.split(' ')).env("PATH", &path).current_dir(scratch.path()).text()
    };
    tofu("init -plugin-dir=plugins")?;
    tofu("apply -auto-approve")?;
    let text = tofu("output -raw text")?;
    let expected =
        ["#cloud-config", r#""rack": "1.10""#, r#""name": "worker-1""#, "--bundle /var/node.bundle", "bootcmd"];
    ensure!(expected.iter().all(|part| text.contains(part)), "the module has made:\n{text}");
    Ok(())
}
