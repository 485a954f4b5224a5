//! The manifest's sections for what is not a path.

use std::fmt::Write;

use nodeup_plan::{Bootstrap, ControlPlane, Image, Leaf, Mount, MountSource, Plan, Script, Source, Usage, Wanted};
use nodeup_types::{Account, redact_url};

use crate::show;

pub(super) fn sections(plan: &Plan) -> String {
    let mut text = String::from("\n[units]\n");
    for (name, unit) in &plan.units {
        let state = match unit.wanted {
            Wanted::Running => "running",
            Wanted::Defined => "defined",
            Wanted::Disabled => "disabled",
            Wanted::Masked => "masked",
        };
        _ = writeln!(text, "{state:8} {name}");
    }
    text += "\n[downloads]\n";
    plan.downloads.iter().for_each(|(name, download)| text += &show::download(name, download));
    text.extend(plan.agent.as_ref().map(|agent| show::download("nodeup", agent)));
    if let Some(join) = &plan.join {
        let credential = match &join.bootstrap {
            Bootstrap::Token { server, token, .. } => format!("{server}, with the token from {token}"),
            Bootstrap::Kubeconfig(source) => format!("by the kubeconfig from {source}"),
            Bootstrap::Direct(source) => format!("directly, as the user of the kubeconfig from {source}"),
            Bootstrap::Kubeadm => "when kubeadm is run".into(),
            Bootstrap::Founder { server } => format!("{server}, as its founder"),
            Bootstrap::Iam { .. } => "as the instance's IAM role".into(),
            Bootstrap::Enrolled => "with a certificate from kops-controller".into(),
        };
        let goal = if join.wait_for_ready { "Ready" } else { "registered" };
        let node = if join.awaits_kubeadm() { "a node that has joined" } else { &join.node_name };
        _ = writeln!(text, "\n[cluster]\njoin {credential}\nwait up to {} until {node} is {goal}", plan.timeout);
        _ = writeln!(text, "kubelet {}{}", join.kubelet_version, if join.allow_skew { ", skew allowed" } else { "" });
    }
    if let Some(proxy) = &plan.proxy {
        let url = match &proxy.url {
            Source::Inline(url) => redact_url(String::from_utf8_lossy(url.expose()).trim()),
            source => format!("the URL in {source}"),
        };
        let users = [proxy.for_downloads.then_some("downloads"), proxy.for_packages.then_some("packages")];
        users.iter().flatten().for_each(|user| _ = writeln!(text, "proxy {user} through {url}"));
    }
    plan.no_proxy.iter().for_each(|network| _ = writeln!(text, "never proxy {network}"));
    for (title, lines) in optional(plan).into_iter().filter(|(_, lines)| !lines.is_empty()) {
        _ = writeln!(text, "\n[{title}]\n{}", lines.join("\n"));
    }
    text
}

/// Those that most plans are without.
fn optional(plan: &Plan) -> [(&'static str, Vec<String>); 10] {
    let image = |(name, image): (&String, &Image)| {
        let how = if *image == Image::Pull { "pull" } else { "import" };
        format!("{how} {name}{}", if plan.pinned_images.contains(name) { ", pinned" } else { "" })
    };
    let user = |(name, Account { uid, shell, home }): (_, &Account)| {
        format!("{name} {uid} {shell}{}", home.as_ref().map(|home| format!(" {home}")).unwrap_or_default())
    };
    let hosts = plan
        .hosts
        .iter()
        .flat_map(|(name, addresses)| addresses.iter().map(move |address| format!("{address} {name}")));
    let name = plan.hostname.iter().map(|name| format!("set the host name to {name}"));
    let swap = plan.disables_swap.then(|| "turn swap off".to_owned());
    let reboots = plan.read_at_boot.iter().map(|path| format!("reboot for a change of {path}"));
    [
        ("scripts", plan.scripts.iter().map(script).collect()),
        ("packages", plan.packages.iter().flat_map(|packages| packages.names.clone()).collect()),
        ("mounts", plan.mounts.iter().map(mount).collect()),
        ("images", plan.images.iter().map(image).collect()),
        ("users", plan.accounts.iter().map(user).collect()),
        ("hosts", hosts.collect()),
        ("certificates", certificates(plan)),
        ("control plane", plan.control_plane.iter().flat_map(control_plane).collect()),
        ("rollout", plan.rollout.iter().flat_map(rollout).collect()),
        ("machine", name.chain(swap).chain(reboots).chain(plan.cloud_tasks.iter().map(ToString::to_string)).collect()),
    ]
}

fn script(Script { unit, stage, when, required, reboots, timeout }: &Script) -> String {
    let (optional, reboot) = (if *required { "" } else { ", optional" }, if *reboots { ", then a reboot" } else { "" });
    format!("{stage} {unit}: {when}, within {timeout}{optional}{reboot}")
}

fn mount(Mount { path, source, options }: &Mount) -> String {
    let source = match source {
        MountSource::Prepared { what, filesystem, .. } => format!("{what} {}", filesystem.as_deref().unwrap_or("bind")),
        MountSource::Bind(directory) => format!("{directory} bind"),
        MountSource::Device { device, filesystem, format_options } if format_options.is_empty() => {
            format!("{device} {filesystem}")
        }
        MountSource::Device { device, filesystem, format_options } => {
            format!("{device} {filesystem} ({})", format_options.join(" "))
        }
    };
    format!("{path} {source} {}", options.join(",")).trim_end().to_owned()
}

fn control_plane(wanted: &ControlPlane) -> Vec<String> {
    let address = wanted.address.map_or("the default route's address".into(), |address| address.to_string());
    let mut lines = vec![format!("version {}, on port {} of {address}", wanted.version, wanted.port)];
    if let Some(founding) = &wanted.founding {
        lines.push(format!("found the cluster, unless one answers at {}", founding.endpoint));
        lines.extend(founding.until.map(|day| format!("found no cluster after {day}")));
        lines.extend(founding.token_lifetime.map(|lifetime| format!("the bootstrap token lasts {lifetime}")));
        lines.extend(founding.kube_proxy.as_ref().map(|fields| format!("kube-proxy {fields}")));
    }
    lines.extend(wanted.certificate_key.iter().map(|source| format!("the certificate key from {source}")));
    lines.extend(wanted.ca_files.iter().map(|(name, source)| format!("{name} from {source}")));
    lines.extend(wanted.ignored_preflight_errors.iter().map(|check| format!("ignore the check {check}")));
    lines
}

fn rollout(rollout: &nodeup_plan::Rollout) -> Vec<String> {
    let mut lines = vec![
        format!("config {}", rollout.config),
        format!(
            "at most {} of the pool {} at a time, by the kubeconfig from {}",
            rollout.max_unavailable, rollout.pool, rollout.kubeconfig
        ),
    ];
    if let Some(drain) = &rollout.drain {
        let when = if drain.is_on_demand { ", where pods would not survive" } else { "" };
        lines.push(format!("drain for up to {}{when}", drain.timeout));
        lines.extend(drain.grace_period.map(|period| format!("give each pod {period}")));
        lines.extend(drain.taint.as_ref().map(|taint| format!("taint with {taint}")));
    }
    lines.extend(rollout.canary.map(|canary| format!("{} first, with a soak of {}", canary.nodes, canary.soak)));
    lines
        .extend(rollout.gate.map(|gate| format!("pass the gate within {}, trying every {}", gate.timeout, gate.every)));
    lines.extend(rollout.window.as_ref().map(|window| format!("begin only {window}")));
    lines.extend(rollout.reboots.then(|| "reboot when asked to".into()));
    lines
}

fn certificates(plan: &Plan) -> Vec<String> {
    let asked = plan.enrolment.iter().flat_map(|enrolment| {
        let line = |(name, signer): (_, &nodeup_plan::Signer)| {
            format!("{name}: by {} {}, from {}", signer.name, signer.keypair_id, enrolment.server)
        };
        enrolment.certificates.iter().map(line)
    });
    let issued = |(name, leaf): (_, &Leaf)| {
        let usage = if leaf.usage == Usage::Client { "client" } else { "server" };
        let groups: String = leaf.organizations.iter().map(|group| format!(" in {group}")).collect();
        let names: String = leaf.alternate_names.iter().map(|name| format!("\n  for {name}")).collect();
        format!("{name}: by {} {}, {usage} {}{groups}{names}", leaf.signer, leaf.keypair_id, leaf.common_name)
    };
    let own = plan.issuance.iter().flat_map(|issuance| issuance.certificates.iter().map(issued));
    let published = plan.issuance.iter().filter_map(|issuance| issuance.registration.as_ref());
    asked.chain(own).chain(published.map(|to| format!("publish the service accounts' keys to {}", to.url))).collect()
}
