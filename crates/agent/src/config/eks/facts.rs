//! The facts that only an EKS node needs, from the machine and from AWS.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use nodeup_cloud::Provider;
use nodeup_eks::{ECR_PROVIDER, Needs, PAUSE_ARCHIVE, RUN_MARKER};
use nodeup_engine::Error;
use nodeup_fetch::{Options, retry};
use nodeup_host::{Root, facts, mounts};
use nodeup_plan::{Cloud, Facts, Instance, InstanceNeeds};
use nodeup_types::{NodePath, Version};

use super::Config;
use crate::config::Access;
use crate::{Failure, Memory, units};

const NVIDIA_VENDOR: &str = "0x10de";
/// A node can do without its type's limits, so it does not wait long for them.
const TIME_LIMIT_FOR_LIMITS: Duration = Duration::from_secs(30);

impl Config {
    pub(in crate::config) async fn measure(
        &self,
        root: &Root,
        memory: &Memory,
        access: Access<'_>,
    ) -> Result<Facts, Failure> {
        let problems = self.merged.check();
        if problems.errors > 0 {
            return Err(problems.into());
        }
        let mut facts = crate::config::facts::measure(root, memory, Some(self.merged.native_settings()))?;
        // A machine on which nodeadm has run is an instance, so a dry run there may ask too.
        if access.is_on_node() || (root.is_machine() && root.exists(&NodePath::fixed(RUN_MARKER))) {
            let needs = self.merged.needs();
            facts.instance = access.report.step("ask the cloud", Box::pin(self.ask_aws(&needs, access))).await?;
            if let Some(host) = needs.api_server_host {
                facts.eks.api_server_addresses = retry(access.time_limit, async || look_up(host).await).await?;
            }
        }
        add_machine_facts(&mut facts, root, memory);
        if !access.applies && root.is_machine() {
            facts.eks.agent_path.get_or_insert(nodeup_render::bin_directory(&facts).join("nodeup"));
        }
        if let Some(settings) = self.merged.settings(&facts) {
            crate::config::facts::look_up_files(&mut facts, &settings, root, memory);
        }
        Ok(facts)
    }

    async fn ask_aws(&self, needs: &Needs<'_>, access: Access<'_>) -> Result<Instance, Failure> {
        let provider = |time_limit| {
            let mut options = Options::new(time_limit);
            crate::config::route::apply(self.merged.native_settings(), &mut options);
            options.environment.extend(needs.environment.clone());
            Provider::with_options(Cloud::Aws, options)
        };
        let (aws, failed) =
            (provider(access.time_limit), |error: nodeup_cloud::Error| Failure::Failed(error.to_string()));
        let asked = tokio::try_join!(aws.instance(InstanceNeeds::default()), aws.primary_interface(needs.ipv6));
        let (mut instance, (mac, ipv6)) = asked.map_err(failed)?;
        instance.mac = mac;
        if needs.ipv6 {
            instance.ipv6 = ipv6;
        }
        let cached = self.cache.as_ref().and_then(|cache| cache.private_dns_name(&instance.instance_id));
        instance.private_dns_name = match cached {
            Some(name) => name.into(),
            None if needs.private_dns_name => aws.private_dns_name(&instance).await.map_err(failed)?,
            None => String::new(),
        };
        if !nodeup_eks::is_known_instance_type(&instance.instance_type) {
            match provider(access.time_limit.min(TIME_LIMIT_FOR_LIMITS)).network_limits(&instance).await {
                Ok(limits) => (instance.max_enis, instance.ipv4_per_eni) = limits,
                Err(error) => access.report.warn(error.to_string()),
            }
        }
        Ok(instance)
    }
}

async fn look_up(host: &str) -> Result<Vec<IpAddr>, Error> {
    let found = tokio::net::lookup_host((host, 0)).await;
    let found = found.map_err(|error| Error::Transient(format!("cannot look up the API server {host}: {error}")))?;
    Ok(Vec::from_iter(BTreeSet::from_iter(found.map(|address| address.ip()))))
}

/// Adds what the image has, and the hardware of a running machine.
pub fn add_machine_facts(facts: &mut Facts, root: &Root, memory: &Memory) {
    let (exists, text) = (|path| root.exists(&NodePath::fixed(path)), |path| root.text(&NodePath::fixed(path)));
    // The image has the versions in files, since its programs take seconds to load from a cold disk.
    let version = |program: &Option<NodePath>, file| {
        let stated = text(file).and_then(|text| Version::find_in(&text));
        program.as_ref().and_then(|program| stated.or_else(|| root.is_machine().then(|| facts::version_of(program))?))
    };
    let own_version = || version(&facts.containerd_path, "/etc/eks/containerd-version.txt");
    facts.containerd_version = facts.containerd_version.take().or_else(own_version);

    let eks = &mut facts.eks;
    eks.kubelet_version = version(&facts.kubelet_path, "/etc/eks/kubelet-version.txt");
    eks.eks_image = Some(exists(PAUSE_ARCHIVE) && facts.kubelet_path.is_some());
    eks.nvidia_runtime = exists("/usr/bin/nvidia-container-runtime");
    let named = std::env::var("ECR_CREDENTIAL_PROVIDER_BIN_PATH").ok().and_then(|path| path.parse().ok());
    let usual = Some(NodePath::fixed(ECR_PROVIDER)).filter(|path| root.exists(path) && !memory.owns(path));
    eks.ecr_provider = named.or(usual);
    if !root.is_machine() {
        return;
    }
    eks.agent_path = units::lasting_binary().or_else(|| facts::find_program(root, "nodeup", &|_| false));
    let cpus = text("/proc/stat").unwrap_or_default();
    eks.cpus = cpus.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count() as u32;
    let memory = text("/proc/meminfo").and_then(|text| text.split_whitespace().nth(1)?.parse::<u64>().ok());
    eks.memory_mib = memory.unwrap_or_default() >> 10;
    let links = root.list(&NodePath::fixed("/dev/disk/by-id")).into_iter();
    let disks = links.filter(|link| link.name().contains("NVMe_Instance_Storage_") && !link.name().contains("-part"));
    eks.instance_store_disks = Vec::from_iter(BTreeSet::from_iter(disks.filter_map(|link| root.follow(&link))));
    let mounts = mounts::table(root);
    let mount_of = |disk: &NodePath| {
        let is_of_disk = |source: &str| source == disk.as_str() || source.starts_with(&format!("{disk}p"));
        Some((disk.clone(), mounts.iter().find(|mount| is_of_disk(&mount.source))?.path.clone()))
    };
    eks.mounted_disks = eks.instance_store_disks.iter().filter_map(mount_of).collect();
    let holders = |disk: &NodePath| root.list(&NodePath::fixed("/sys/class/block").join(disk.name()).join("holders"));
    let level = |array: NodePath| root.text(&array.join("md/level"))?.trim().strip_prefix("raid")?.parse().ok();
    eks.array_level = eks.instance_store_disks.iter().flat_map(holders).find_map(level);
    let devices = root.list(&NodePath::fixed("/sys/bus/pci/devices"));
    let is_nvidia = |device: &NodePath| root.text(&device.join("vendor")).is_some_and(|it| it.trim() == NVIDIA_VENDOR);
    facts.instance.gpu |= devices.iter().any(is_nvidia);
}
