//! The versions of containerd's config, and where each keeps a setting.

use std::sync::LazyLock;

use nodeup_types::Version;

use crate::schema::{Cursor, Entry};

pub(super) static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("keys.txt")));

const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const GRPC: &str = "io.containerd.server.v1.grpc";
const TCP: &str = "io.containerd.server.v1.grpc-tcp";
const DEBUG: &str = "io.containerd.server.v1.debug";

/// Without any one of these, containerd does not serve the kubelet.
pub(super) const CRI_PLUGINS: [&str; 3] = [CRI, IMAGES, RUNTIME];
pub(super) const SHIM_SERVER: &str = "io.containerd.server.v1.ttrpc";
pub(super) const SERVER_SOCKET: [&str; 3] = ["plugins", GRPC, "address"];

/// The keys that version 4 moved into plugins, old and new. A longer key comes before its prefix.
const SERVERS: [(&[&str], &[&str]); 12] = [
    (&["grpc", "tcp_address"], &["plugins", TCP, "address"]),
    (&["grpc", "tcp_tls_ca"], &["plugins", TCP, "tls_ca"]),
    (&["grpc", "tcp_tls_cert"], &["plugins", TCP, "tls_cert"]),
    (&["grpc", "tcp_tls_key"], &["plugins", TCP, "tls_key"]),
    (&["grpc", "tcp_tls_common_name"], &["plugins", TCP, "tls_common_name"]),
    (&["grpc"], &["plugins", GRPC]),
    (&["ttrpc"], &["plugins", SHIM_SERVER]),
    (&["debug", "address"], &["plugins", DEBUG, "address"]),
    (&["debug", "uid"], &["plugins", DEBUG, "uid"]),
    (&["debug", "gid"], &["plugins", DEBUG, "gid"]),
    (&["metrics", "address"], &["plugins", "io.containerd.server.v1.metrics", "address"]),
    (&["metrics", "grpc_histogram"], &["plugins", "io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"]),
];

/// The plugins that version 3 renamed, by their old and their new name.
const RENAMED: [(&str, &str); 2] = [
    ("io.containerd.internal.v1.restart", "io.containerd.monitor.container.v1.restart"),
    ("io.containerd.monitor.v1.cgroups", "io.containerd.monitor.task.v1.cgroups"),
];

/// These went from the `containerd` table to the top of the images plugin.
const SNAPSHOT_KEYS: [&str; 3] = ["disable_snapshot_annotations", "discard_unpacked_layers", "snapshotter"];

/// The `version` of a config.toml.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConfigFormat(pub i64);

impl ConfigFormat {
    /// Returns the newest version that this containerd reads.
    pub fn of(containerd: &Version) -> Self {
        Self(match containerd.line() {
            (..=1, _) => 2,
            (2, ..=2) => 3,
            _ => 4,
        })
    }

    pub fn images(self) -> &'static str {
        if self.0 == 2 { CRI } else { IMAGES }
    }

    pub fn runtime(self) -> &'static str {
        if self.0 == 2 { CRI } else { RUNTIME }
    }

    pub fn sandbox_image(self) -> Vec<&'static str> {
        if self.0 == 2 {
            vec!["plugins", CRI, "sandbox_image"]
        } else {
            vec!["plugins", IMAGES, "pinned_images", "sandbox"]
        }
    }

    /// The key that says whether a runtime uses systemd's cgroups.
    pub(crate) fn cgroup_option(self, runtime: &str) -> [&str; 7] {
        ["plugins", self.runtime(), "containerd", "runtimes", runtime, "options", "SystemdCgroup"]
    }

    /// If a key belongs to another version or another plugin, returns the key that it would have in this version.
    pub fn moved<'a>(self, key: &[&'a str]) -> Option<Vec<&'a str>> {
        let place = match key {
            // From 2.3 on, the runtime plugin has its own setting of this name, apart from that of the images plugin.
            ["plugins", RUNTIME, "stats_collect_period"] => return None,
            ["plugins", CRI | IMAGES | RUNTIME | "cri", rest @ ..] => self.key_in_cri_plugins(rest),
            _ if self.0 < 4 => return SERVERS.iter().find_map(|(old, new)| replace_start(key, new, old)),
            _ => return SERVERS.iter().find_map(|(old, new)| replace_start(key, old, new)),
        };
        (place != key).then_some(place)
    }

    /// If a key is in a plugin that has another name in this version, returns it under that name.
    pub(crate) fn renamed<'a>(self, key: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut names = RENAMED.iter().map(|&(old, new)| if self.0 == 2 { (new, old) } else { (old, new) });
        names.find_map(|(from, to)| replace_start(key, &["plugins", from], &["plugins", to]))
    }

    fn key_in_cri_plugins<'a>(self, key: &[&'a str]) -> Vec<&'a str> {
        let (plugin, rest): (&str, &[&str]) = match *key {
            ["sandbox_image"] | ["pinned_images", "sandbox"] => return self.sandbox_image(),
            ["containerd", name] | [name] if SNAPSHOT_KEYS.contains(&name) && self.0 == 2 => {
                (CRI, &["containerd", name])
            }
            ["containerd", name] | [name] if SNAPSHOT_KEYS.contains(&name) => (IMAGES, &[name]),
            ["containerd", "runtimes", name, "sandbox_mode" | "sandboxer"] => {
                let last = if self.0 == 2 { "sandbox_mode" } else { "sandboxer" };
                (self.runtime(), &["containerd", "runtimes", name, last])
            }
            [name, ..] if has_key(IMAGES, name) => (self.images(), key),
            // Its server's keys stayed in the old plugin when version 3 split it.
            [name, ..] if has_key(CRI, name) && !has_key(RUNTIME, name) => (CRI, key),
            _ => (self.runtime(), key),
        };
        [&["plugins", plugin], rest].concat()
    }
}

/// Whether a plugin of the newest containerd has this key.
fn has_key(plugin: &str, name: &str) -> bool {
    ["plugins", plugin, name].iter().try_fold(Cursor::top(&TABLE, (u64::MAX, 0)), |table, name| table.key(name)).is_ok()
}

/// Whether a key of any version is about one of containerd's sockets.
pub(super) fn is_socket_key(key: &[&str]) -> bool {
    SERVERS.iter().any(|(old, new)| key.starts_with(old) || key.starts_with(new))
}

/// Whether containerd 2.3 moves an old key to its new place by itself, in a file of an older config version.
pub(super) fn is_migrated(key: &[&str], file_has_runtimes: bool) -> bool {
    match key {
        // The images plugin's migration returns early unless the same file has a `runtimes` table.
        ["plugins", CRI | "cri", "containerd", name] if SNAPSHOT_KEYS.contains(name) => file_has_runtimes,
        ["plugins", plugin, ..] => ![IMAGES, RUNTIME].contains(plugin),
        _ => true,
    }
}

fn replace_start<'a>(key: &[&'a str], from: &[&'a str], to: &[&'a str]) -> Option<Vec<&'a str>> {
    key.strip_prefix(from).map(|rest| [to, rest].concat())
}
