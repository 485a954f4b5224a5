//! `nodeup bundle`: gathers what a config downloads, its images and the agent, for a node that can reach no server.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use futures_util::future::try_join_all;
use nodeup_fetch::{Bundle, BundleWriter, Cache, Fetcher};
use nodeup_host::Root;
use nodeup_host::program::{Program, SHORT_TIMEOUT};
use nodeup_plan::{Architecture, Checksum, Content, ControlPlane, Download, Facts, Packing, Plan, api_host};
use nodeup_render::parts::full_image_name;
use nodeup_render::settings::Settings;
use nodeup_types::{Secret, Sha256Digest};
use serde::Serialize;

use crate::Failure;
use crate::config::{Access, Config, Source, read_source, use_route};
use crate::run::unless_stopped;

pub struct Request<'a> {
    pub source: Source,
    /// What `--facts` names.
    pub facts: Option<&'a str>,
    pub architecture: Option<Architecture>,
    /// Beside those that the config names.
    pub images: &'a [String],
    pub left_out: &'a [String],
    pub agent: Option<&'a Path>,
    /// None only lists what it would hold.
    pub out: Option<&'a Path>,
}

#[derive(Serialize)]
pub struct Contents {
    pub architecture: Architecture,
    pub downloads: BTreeSet<String>,
    pub images: BTreeSet<String>,
}

fn failed(what: &str, error: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot {what}: {error}"))
}

impl Request<'_> {
    /// A signal leaves no scratch file behind.
    pub async fn run(&self, access: Access<'_>) -> Result<Contents, Failure> {
        if let Some(out) =
            self.out.filter(|out| out.metadata().is_ok_and(|it| it.len() > 0) && Bundle::open(out).is_err())
        {
            return Err(Failure::Refused(format!(
                "{} exists, and is no bundle; give --out another name",
                out.display()
            )));
        }
        let config = Config::load(&self.source, access).await?;
        unless_stopped(Box::pin(self.gather(config, access))).await?
    }

    async fn gather(&self, config: Config, access: Access<'_>) -> Result<Contents, Failure> {
        let mut facts = config.offline_facts(self.facts)?;
        facts.architecture = self.architecture.unwrap_or(facts.architecture);
        let (plan, architecture, no_settings) = (config.plan(&facts, access)?, facts.architecture, Settings::default());
        let settings = config.settings().unwrap_or(&no_settings);
        let agent =
            self.agent.map(Path::to_owned).or_else(|| std::env::current_exe().ok().filter(|_| plan.agent.is_none()));
        agent.iter().try_for_each(|path| check_agent(path, architecture))?;
        if let Some(packages) = plan.packages.as_ref().filter(|packages| !packages.names.is_empty()) {
            let names = Vec::from_iter(packages.names.iter().map(String::as_str)).join(", ");
            access.report.warn(format!("a bundle holds no package, so the machine has to have these already: {names}"));
        }
        let downloads = downloads(&plan, settings);
        let mut contents = Contents {
            architecture,
            downloads: downloads.iter().map(|it| it.0.clone()).collect(),
            images: config.needed_images(&plan),
        };
        for image in self.images {
            contents.images.insert(full_image_name(image)?);
        }
        let left_out = self.left_out.iter().map(|name| full_image_name(name)).collect::<Result<BTreeSet<_>, _>>()?;
        contents.images = &contents.images - &left_out;
        let Some(out) = self.out else {
            plan.control_plane.inspect(|_| access.report.warn("a dry run does not list the images of kubeadm"));
            return Ok(contents);
        };

        let writing = format!("write {}", out.display());
        let directory = out.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let scratch = tempfile::Builder::new()
            .prefix(".nodeup-bundle-")
            .tempdir_in(directory)
            .map_err(|error| failed(&writing, error))?;
        let cache = &Cache::new(|part| Ok::<_, Failure>(scratch.path().join(part)))?;
        let (fetcher, mut bundle) = (&fetcher(settings, access), BundleWriter::new(architecture));
        let digests =
            try_join_all(downloads.iter().map(|(name, download)| fetch(fetcher, cache, name, download))).await?;
        downloads.iter().zip(digests).for_each(|((_, download), digest)| bundle.add_download(download, digest));
        if let Some(control_plane) = &plan.control_plane {
            let own = Facts { architecture: std::env::consts::ARCH.parse()?, ..facts.clone() };
            let kubeadm = config.render(&own).0.and_then(|mut plan| plan.downloads.remove("kubeadm"));
            contents.images.extend(images_of_kubeadm(control_plane, kubeadm, fetcher, cache, scratch.path()).await?);
            contents.images = &contents.images - &left_out;
        }
        for name in &contents.images {
            let archive = fetcher.image(cache, name, architecture).await;
            bundle.add_image(
                name,
                archive.map_err(|error| failed("pull", format!("{error}\n--without-image leaves an image out")))?,
            );
        }
        let agent = match (agent, &plan.agent) {
            (None, Some(download)) => cache.blob(fetch(fetcher, cache, "nodeup", download).await?),
            (agent, _) => agent.unwrap_or_default(),
        };
        let file = tempfile::NamedTempFile::new_in(scratch.path()).map_err(|error| failed(&writing, error))?;
        bundle.write(cache, &agent, file.as_file()).map_err(|error| failed(&writing, error))?;
        file.persist(out).map_err(|error| failed(&writing, error.error))?;
        Ok(contents)
    }
}

/// The config's CAs and logins count here. Its proxy is for the nodes.
fn fetcher(settings: &Settings, access: Access<'_>) -> Fetcher {
    access.fetcher().with_options(|options| {
        use_route(&Settings { proxy: None, ..settings.clone() }, options);
        options.watcher = access.console.downloads();
        for (host, registry) in &settings.containerd.registries {
            options
                .extra_roots
                .extend(registry.ca.iter().filter_map(read_source).flat_map(|pem| pem.into_iter().chain(*b"\n")));
            let parts = registry
                .login
                .as_ref()
                .and_then(|login| read_source(&login.username).zip(read_source(&login.password)));
            let login = parts.map(|(name, password)| {
                (String::from_utf8_lossy(name.trim_ascii()).into(), Secret::new(password.trim_ascii()))
            });
            options.registry_logins.extend(login.map(|login| (api_host(host).into(), login)));
        }
    })
}

/// As it is served, whatever its packing.
async fn fetch(fetcher: &Fetcher, cache: &Cache, name: &str, download: &Download) -> Result<Sha256Digest, Failure> {
    let asset = fetcher.download(cache, &Download { packing: Packing::Plain, ..download.clone() }, None).await;
    Ok(asset.map_err(|error| failed(&format!("download {name}"), error))?.sha256)
}

fn downloads(plan: &Plan, settings: &Settings) -> Vec<(String, Download)> {
    let of_source = |source: &nodeup_plan::Source| {
        let nodeup_plan::Source::Urls { urls, sha256 } = source else { return None };
        let (urls, checksum) = (urls.clone(), Checksum::Pinned(*sha256));
        Some((source.to_string(), Download { version: None, urls, checksum, packing: Packing::Plain }))
    };
    let of_files = plan.files.values().filter_map(|file| match &file.content {
        Content::Sourced { source, .. } => Some(source),
        _ => None,
    });
    let agent = plan.agent.clone().map(|agent| ("nodeup".into(), agent));
    plan.downloads
        .clone()
        .into_iter()
        .chain(agent)
        .chain(settings.sources().into_iter().chain(of_files).filter_map(of_source))
        .collect()
}

/// Only kubeadm knows which etcd and CoreDNS go with its release, so this machine's build of it is asked.
async fn images_of_kubeadm(
    control_plane: &ControlPlane,
    kubeadm: Option<Download>,
    fetcher: &Fetcher,
    cache: &Cache,
    scratch: &Path,
) -> Result<Vec<String>, Failure> {
    let Some(kubeadm) = kubeadm.filter(|it| it.packing == Packing::Plain && cfg!(target_os = "linux")) else {
        let cause = "a control plane's images are listed by its kubeadm, and the config has none that runs here";
        return Err(Failure::Refused(format!(
            "{cause}; make the bundle on Linux, and pin kubeadm for this architecture too"
        )));
    };
    let (root, digest) = (Root::beneath(scratch), fetch(fetcher, cache, "kubeadm", &kubeadm).await?);
    root.copy_program(&cache.blob(digest), digest, &"/kubeadm".parse()?)?;
    let document = control_plane.configuration.clone().unwrap_or_default().document(&control_plane.version, None);
    root.write(&"/kubeadm.json".parse()?, document.to_string().as_bytes(), nodeup_types::Mode::PRIVATE)?;
    let [program, config] = ["kubeadm", "kubeadm.json"].map(|name| scratch.join(name).display().to_string());
    let ran = Program::new(&program, ["config", "images", "list", "--config", &config]).run(SHORT_TIMEOUT).await?;
    let names = ran.success().map_err(|cause| failed("list the control plane's images", cause))?.lines();
    Ok(names.map(full_image_name).collect::<Result<_, _>>()?)
}

/// By the machine that its ELF header names.
fn check_agent(path: &Path, architecture: Architecture) -> Result<(), Failure> {
    let (mut head, machine) = ([0; 20], if architecture == Architecture::Amd64 { 0x3e } else { 0xb7 });
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut head));
    let cause = match read {
        Ok(()) if head.starts_with(b"\x7fELF") && head[18] == machine => return Ok(()),
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => format!("cannot be read: {error}"),
        _ => format!("is no program for linux/{architecture}"),
    };
    Err(Failure::Refused(format!(
        "{} {cause}; give the node's nodeup with --agent, or set `agent.download`",
        path.display()
    )))
}
