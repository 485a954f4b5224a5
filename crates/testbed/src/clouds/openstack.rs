//! Nova's metadata service and config drive.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::machine::{Machine, or_empty};
use crate::host_tools::{self, CONFIG_DRIVE_TOOLS};
use crate::http::{Request, Response};
use crate::program::{Run, SYSTEM_PATH};

#[derive(Clone, Copy, Debug)]
pub enum DriveFormat {
    Iso9660,
    Vfat,
}

fn documents(machine: &Machine) -> [(&'static str, Value); 2] {
    let server = json!({
        "uuid": machine.id, "name": machine.name, "hostname": format!("{}.novalocal", machine.name),
        "availability_zone": machine.zone, "launch_index": 0, "meta": {"KubernetesCluster": "example.com"},
        "project_id": "f7ac731cc11f40efbc03a9f9e1d1d21f", "devices": [],
    });
    let ipv6 = machine.ipv6.map(|address| json!({"link": "tap0", "type": "ipv6_slaac", "ip_address": address}));
    let networks: Vec<_> = [json!({"link": "tap0", "type": "ipv4_dhcp"})].into_iter().chain(ipv6).collect();
    let links = json!([{"id": "tap0", "type": "ovs", "ethernet_mac_address": machine.mac}]);
    let network = json!({"links": links, "networks": networks, "services": []});
    [("openstack/latest/meta_data.json", server), ("openstack/latest/network_data.json", network)]
}

fn like_ec2(machine: &Machine) -> Value {
    json!({
        "instance-id": "i-0000002a", "instance-type": machine.kind,
        "local-ipv4": or_empty(machine.private_ipv4), "public-ipv4": or_empty(machine.public_ipv4),
    })
}

pub(super) fn answer(machine: &Machine, request: &Request) -> Response {
    if let Some(key) = request.path.strip_prefix("/latest/meta-data/") {
        return Response::found(like_ec2(machine)[key].as_str());
    }
    let document = documents(machine).into_iter().find(|(path, _)| request.path.strip_prefix('/') == Some(path));
    Response::found(document.map(|(_, document)| document))
}

pub(super) fn make_drive(machine: &Machine, format: DriveFormat, image: &Path) -> Result<()> {
    host_tools::require(&CONFIG_DRIVE_TOOLS)?;
    let tree = TempDir::new()?;
    let write = |path: &str, document: &Value| {
        let path = tree.path().join(path);
        fs::create_dir_all(path.parent().context("no directory")?)?;
        anyhow::Ok(fs::write(path, document.to_string())?)
    };
    // Nova writes a folder for each version of the format. This many make a directory span several sectors.
    for year in 1970..2030 {
        write(&format!("openstack/{year}-01-01/meta_data.json"), &json!({}))?;
    }
    documents(machine).iter().try_for_each(|(path, document)| write(path, document))?;
    write("ec2/latest/meta-data.json", &like_ec2(machine))?;
    let run = |program: &str, before: &str, after: &[&str]| {
        let mut command = Command::new(program);
        command.env("PATH", SYSTEM_PATH).current_dir(&tree).args(before.split(' ')).arg(image).args(after).text()
    };
    match format {
        DriveFormat::Iso9660 => {
            run("genisoimage", "-ldots -allow-lowercase -allow-multidot -l -J -r -V config-2 -o", &["."])?
        }
        DriveFormat::Vfat => {
            File::create(image)?.set_len(64 << 20)?;
            run("mkfs.vfat", "-n config-2", &[])?;
            run("mcopy", "-s -i", &["openstack", "ec2", "::"])?
        }
    };
    Ok(())
}
