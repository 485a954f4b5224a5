//! The hosts that containerd asks for a registry's images, in their order.

use std::net::IpAddr;

use nodeup_plan::{HOSTS_DIRECTORY, Tree, api_host};
use nodeup_types::NodePath;
use toml_edit::{DocumentMut, Item, TableLike};

use crate::Context;

const EVERY_OTHER: &str = "_default";
pub const NO_REGISTRY: &str = "registry.invalid";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Host {
    pub has_tls: bool,
    /// With its port.
    pub address: String,
    /// The root of its API, such as `/v2`.
    pub path: String,
    pub is_mirror: bool,
    pub skips_verify: bool,
    pub cas: Vec<NodePath>,
    /// A certificate and its key, in one file or two.
    pub client: Vec<NodePath>,
    pub headers: Vec<(String, String)>,
}

impl Host {
    pub fn url(&self) -> String {
        format!("{}://{}{}", if self.has_tls { "https" } else { "http" }, self.address, self.path)
    }
}

/// A registry whose settings are in this directory. For `_default`, one that does not exist.
pub fn registry_of(directory: &NodePath) -> String {
    let name = directory.name();
    let with_port = name.strip_suffix('_').and_then(|name| name.rsplit_once('_')).map(|(a, b)| format!("{a}:{b}"));
    if name == EVERY_OTHER { NO_REGISTRY.into() } else { with_port.unwrap_or(name.into()) }
}

/// Only the first that exists counts.
pub fn directory(context: &Context<'_>, registry: &str) -> Option<NodePath> {
    let portable = registry.rsplit_once(':').map(|(host, port)| format!("{host}_{port}_"));
    let names = portable.iter().map(String::as_str).chain([registry, EVERY_OTHER]);
    names
        .map(|name| NodePath::fixed(HOSTS_DIRECTORY).join(name))
        .find(|directory| !context.planned().list(directory).is_empty())
}

/// The error is why containerd would discard the file. It quotes nothing, since a header may be a secret.
pub fn of(context: &Context<'_>, registry: &str) -> Result<Vec<Host>, String> {
    let directory = directory(context, registry).unwrap_or(NodePath::fixed(HOSTS_DIRECTORY).join(EVERY_OTHER));
    let path = directory.join("hosts.toml");
    let Some(text) = context.planned().text(&path).filter(|text| !text.is_empty()) else {
        let (listed, none) = (context.planned().list(&directory), toml_edit::Table::new());
        let ending = |ends: &[&str]| {
            Vec::from_iter(listed.iter().filter(|it| ends.iter().any(|end| it.name().ends_with(end))).cloned())
        };
        let own = host(registry, None, &none, &directory);
        return Ok(vec![Host { cas: ending(&[".crt"]), client: ending(&[".cert", ".key"]), ..own }]);
    };
    let document: DocumentMut = text.parse().map_err(|_| format!("{path} is not TOML"))?;
    let tables = document.get("host").and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
    let tables = tables.filter_map(|(url, table)| Some(host(registry, Some(url), table.as_table_like()?, &directory)));
    let server = document.get("server").and_then(Item::as_str).filter(|server| !server.is_empty());
    Ok(tables.chain([host(registry, server, document.as_table(), &directory)]).collect())
}

fn host(registry: &str, url: Option<&str>, table: &dyn TableLike, directory: &NodePath) -> Host {
    let is_set = |key| table.get(key).and_then(Item::as_bool) == Some(true);
    let place = |file: String| file.parse().unwrap_or_else(|_| directory.join(&file));
    let paths = |key| table.get(key).and_then(Item::as_value).into_iter().flat_map(strings).map(place).collect();
    let headers = table.get("header").and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
    let headers = headers.flat_map(|(name, values)| {
        values.as_value().into_iter().flat_map(strings).map(move |value| (name.to_owned(), value))
    });
    let settings = Host {
        skips_verify: is_set("skip_verify"),
        cas: paths("ca"),
        client: paths("client"),
        headers: headers.collect(),
        ..Host::default()
    };
    let Some(url) = url else {
        let (name, port) = registry.rsplit_once(':').unwrap_or((registry, "443"));
        let is_local =
            name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback());
        let (address, skips_verify) = (api_host(registry).into(), is_local || settings.skips_verify);
        return Host { has_tls: !is_local || port == "443", address, path: "/v2".into(), skips_verify, ..settings };
    };
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest).split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let address = authority.rsplit('@').next().unwrap_or_default();
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." { _ = names.pop() } else { names.push(name) }
    }
    if names.last() != Some(&"v2") && !is_set("override_path") {
        names.push("v2");
    }
    Host {
        has_tls: !url.starts_with("http://"),
        address: address.into(),
        path: names.iter().map(|name| format!("/{name}")).collect(),
        is_mirror: address != api_host(registry),
        ..settings
    }
}

/// One string, or those of a list at any depth.
fn strings(value: &toml_edit::Value) -> Vec<String> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(strings).collect(),
        None => value.as_str().map(str::to_owned).into_iter().collect(),
    }
}
