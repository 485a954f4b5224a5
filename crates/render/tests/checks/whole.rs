//! The whole files of `cases/whole.toml`, and what has to be in force with each. The real containerd is given them too.

use nodeup_render::parts::ConfigFormat;
use nodeup_types::Version;
use toml_edit::{DocumentMut, Item};

use crate::case::Case;

pub(crate) fn cases(version: &str) -> Vec<Case> {
    let files = include_str!("cases/whole.toml").split("\nversion = ").skip(1);
    files.map(|rest| Case { toml: format!("version = {rest}"), ..Case::default() }.with_containerd(version)).collect()
}

/// `config` is a config.toml, or what `containerd config dump` prints.
#[track_caller]
pub(crate) fn assert_in_force(config: &str, version: &str) {
    let (document, version): (DocumentMut, Version) = (config.parse().unwrap(), version.parse().unwrap());
    let format = ConfigFormat::of(&version);
    let since = |line, new: &'static str, old: &'static str| if version.line() >= line { new } else { old };
    let mut expected = vec![
        ("root", "/var/lib/elsewhere"),
        (since((2, 3), "plugins/@server.v1.grpc/address", "grpc/address"), "/run/elsewhere/containerd.sock"),
        (since((2, 3), "plugins/@server.v1.metrics/address", "metrics/address"), "127.0.0.1:1338"),
        (since((2, 0), "IMAGES/pinned_images/sandbox", "IMAGES/sandbox_image"), "r.test/pause:7"),
        (since((2, 0), "IMAGES/snapshotter", "IMAGES/containerd/snapshotter"), "native"),
        ("debug/level", "debug"),
        ("IMAGES/max_concurrent_downloads", "7"),
        ("plugins/@grpc.v1.cri/stream_server_address", ""),
        ("RUNTIME/containerd/runtimes/gpu/options/BinaryName", "/bin/gpu"),
        (
            since((2, 0), "plugins/@monitor.container.v1.restart/interval", "plugins/@internal.v1.restart/interval"),
            "7s",
        ),
        (
            since(
                (2, 0),
                "plugins/@monitor.task.v1.cgroups/no_prometheus",
                "plugins/@monitor.v1.cgroups/no_prometheus",
            ),
            "true",
        ),
        // Our defaults.
        ("IMAGES/registry/config_path", "/etc/containerd/certs.d"),
        ("RUNTIME/cni/conf_dir", "/etc/cni/net.d"),
        ("RUNTIME/containerd/runtimes/runc/runtime_type", "io.containerd.runc.v2"),
        ("RUNTIME/containerd/runtimes/runc/options/SystemdCgroup", "true"),
        ("RUNTIME/containerd/runtimes/gpu/options/SystemdCgroup", "true"),
    ];
    expected.extend((version.line() >= (2, 1)).then_some(("IMAGES/use_local_image_pull", "true")));
    if format.0 >= 4 {
        expected.push(("plugins/@server.v1.ttrpc/address", "/run/elsewhere/containerd.sock.ttrpc"));
        expected.push(("plugins/@server.v1.ttrpc/gid", "7"));
    }
    for (key, wanted) in expected {
        let key = key.replace("IMAGES", &format!("plugins/{}", format.images()));
        let key = key.replace("RUNTIME", &format!("plugins/{}", format.runtime())).replace('@', "io.containerd.");
        let found = key.split('/').try_fold(document.as_item(), Item::get).map(Item::to_string);
        assert_eq!(found.as_deref().map(|it| it.trim_matches([' ', '"', '\''])), Some(wanted), "{key}:\n{config}");
    }
    assert_eq!(document["version"].as_integer(), Some(format.0));
    assert!(config.contains("/opt/elsewhere"), "{config}");
}
