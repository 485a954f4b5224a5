//! A plan as `render --output json` prints it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_plan::{
    Body, Checksum, Content, Download, File, Image, Issued, Mount, Plan, Script, StoredKind, Unit, UnitSource, Wanted,
};
use nodeup_types::{Access, Account, Mode, NodePath, UnitName, redact_url};
use serde_json::{Map, Value, json};

/// Unit files are under `units` alone, and the links that enable them are left out. So is a unit of the OS's that the
/// plan only depends on.
pub(crate) fn document(plan: &Plan) -> Value {
    let files = plan.files.iter().map(|(path, entry)| file(plan, path, entry));
    let directories = plan.directories.iter().map(|path| directory(path, plan.directory_access.get(path)));
    let links = plan.links.iter().map(|(path, target)| json!({"path": path, "kind": "symlink", "target": target}));
    let scripts = plan.scripts_by_unit();
    let unit = |name: &UnitName, entry: &Unit| {
        let mut entry = unit(name, entry);
        if let Some(Script { stage, when, required, reboots, timeout, .. }) = scripts.get(name) {
            entry["hook"] = json!({"stage": stage.to_string(), "when": when, "required": required, "reboot": reboots, "timeout": timeout});
        }
        entry
    };
    let units =
        plan.units.iter().filter(|(_, unit)| (unit.wanted, &unit.source) != (Wanted::Running, &UnitSource::Os(None)));
    let user = |(name, Account { uid, shell, home }): (_, &Account)| json!({"name": name, "uid": uid, "shell": shell, "home": home});
    json!({
        "files": files.chain(directories).chain(links).collect::<Value>(),
        "units": units.map(|(name, entry)| unit(name, entry)).collect::<Value>(),
        "downloads": plan.downloads.iter().map(|(name, download)| download_json(name, download)).collect::<Value>(),
        "kernelModules": plan.modules.iter().map(|module| module.name.as_str()).collect::<Value>(),
        "sysctls": plan.sysctls.iter().map(|sysctl| (sysctl.name.clone(), json!(sysctl.value))).collect::<Map<_, _>>(),
        "certificates": certificates(plan).collect::<Value>(),
        "hosts": plan.hosts.iter().map(|(name, addresses)| json!({"hostname": name, "addresses": addresses})).collect::<Value>(),
        "images": plan.images.iter().map(|(name, entry)| image(plan, name, entry)).collect::<Value>(),
        "mounts": plan.mounts.iter().map(mount).collect::<Value>(),
        "packages": plan.packages.iter().flat_map(|packages| &packages.names).cloned().collect::<Value>(),
        "users": plan.accounts.iter().map(user).collect::<Value>(),
    })
}

fn file(plan: &Plan, path: &NodePath, file: &File) -> Value {
    let mut entry = json!({"path": path, "kind": "file", "mode": file.mode, "owner": file.owner, "group": file.group});
    match (&file.content, plan.file_body(file)) {
        (Content::Binary(bytes), _) => entry["base64"] = STANDARD.encode(&bytes.0).into(),
        (_, Body::Text(text)) => entry["content"] = text.into(),
        (Content::BootstrapKubeconfig | Content::Issued { part: Issued::Kubeconfig { .. }, .. }, _) => {
            entry["source"] = "kubeconfig".into();
        }
        (Content::Issued { part: Issued::Key, .. }, _) => entry["source"] = "key".into(),
        (Content::Stored(stored), _) if stored.kind == StoredKind::Key => entry["source"] = "key".into(),
        (_, Body::Secret) => entry["source"] = "secret".into(),
        (content, Body::Summary(summary)) => {
            entry["source"] = if content.download().is_some() { "asset" } else { "certificate" }.into();
            entry["reference"] = summary.into();
        }
    }
    if !file.restarts.is_empty() {
        entry["restarts"] = json!(file.restarts);
    }
    entry
}

fn directory(path: &NodePath, access: Option<&Access>) -> Value {
    let (mode, owner, group) =
        access.map_or((Mode::EXECUTABLE, "root", "root"), |access| (access.mode, &access.owner, &access.group));
    json!({"path": path, "kind": "directory", "mode": mode, "owner": owner, "group": group})
}

fn unit(name: &UnitName, unit: &Unit) -> Value {
    let runs = (unit.wanted != Wanted::Defined).then_some(unit.wanted == Wanted::Running);
    let mut entry = json!({"name": name, "enabled": runs, "running": runs});
    if let UnitSource::Text(text) = &unit.source {
        match Body::of_text(text) {
            Body::Text(shown) => entry["content"] = shown.into(),
            _ => entry["source"] = "secret".into(),
        }
    }
    if unit.wanted == Wanted::Masked {
        entry["masked"] = true.into();
    }
    entry
}

/// One for each file that holds a certificate of the node's own.
fn certificates(plan: &Plan) -> impl Iterator<Item = Value> {
    plan.files.iter().filter_map(|(path, file)| {
        let Content::Issued { name, part: Issued::Certificate | Issued::Kubeconfig { .. } } = &file.content else {
            return None;
        };
        if let Some(signer) = plan.enrolment.as_ref().and_then(|enrolment| enrolment.certificates.get(name)) {
            return Some(json!({"path": path, "signer": signer.name, "keypairId": signer.keypair_id, "request": name}));
        }
        let leaf = plan.issuance.as_ref()?.certificates.get(name)?;
        Some(json!({
            "path": path,
            "signer": leaf.signer,
            "keypairId": leaf.keypair_id,
            "usage": leaf.usage,
            "commonName": leaf.common_name,
            "organizations": leaf.organizations,
            "alternateNames": leaf.alternate_names,
        }))
    })
}

fn image(plan: &Plan, name: &str, image: &Image) -> Value {
    let mut entry = json!({"name": name});
    if let Image::Import { download } = image
        && let Some(download) = plan.downloads.get(download)
    {
        entry["sources"] = download.urls.iter().map(|url| redact_url(url)).collect();
        entry["hash"] = match &download.checksum {
            Checksum::Pinned(digest) => json!(digest),
            Checksum::Legacy { hex, .. } => json!(hex),
            _ => Value::Null,
        };
    }
    entry
}

fn mount(mount: &Mount) -> Value {
    let (source, kind) = (mount.what(), mount.filesystem().unwrap_or("bind"));
    json!({"path": mount.path, "source": source, "type": kind, "options": mount.options})
}

pub(super) fn download_json(name: &str, download: &Download) -> Value {
    let urls: Value = download.urls.iter().map(|url| redact_url(url)).collect();
    let mut entry = json!({"name": name, "version": download.version, "urls": urls, "sha256": null});
    match &download.checksum {
        Checksum::Pinned(digest) => entry["sha256"] = json!(digest),
        Checksum::Published { url, .. } => entry["checksumUrl"] = redact_url(url).into(),
        Checksum::Legacy { algorithm, hex } => entry[algorithm.to_string()] = json!(hex),
        Checksum::Unpinned => {}
    }
    entry
}

/// A download's name and version, and beneath them its URLs and its hash.
pub(crate) fn download(name: &str, download: &Download) -> String {
    let version = download.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let urls: String = download.urls.iter().map(|url| format!("  from {}\n", redact_url(url))).collect();
    let hash = match &download.checksum {
        Checksum::Pinned(digest) => format!("sha256 {digest}"),
        Checksum::Published { url, .. } => format!("sha256 as listed in {}", redact_url(url)),
        Checksum::Legacy { algorithm, hex } => format!("{algorithm} {hex}"),
        Checksum::Unpinned => "not pinned".into(),
    };
    format!("{name}{version}\n{urls}  {hash}\n")
}
