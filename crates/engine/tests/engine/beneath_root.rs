//! Hand-built plans beneath `--root`, where nothing runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nodeup_engine::Outcome;
use nodeup_host::Accounts;
use nodeup_plan::{CloudTask, Command, Effect, File, Image, Mount, MountSource, PackageManager, Packages, Plan};
use nodeup_types::{Access, Account, Mode, NodePath};

use crate::tree;

const FSTAB: &str = "/dev/sda / ext4 defaults 0 1\n/dev/sdb\tnone\tswap\tsw 0 0\n# /old none swap sw 0 0\n";

/// Checks too that the preview foretold it, and that a second run does nothing.
async fn apply(directory: &Path, plan: &Plan) -> Outcome {
    let foretold = tree::preview(directory, plan).await;
    let mut outcome = tree::apply(directory, plan).await.unwrap();
    outcome.changes.sort_by_key(|change| change.path.clone());
    assert_eq!((&foretold.changes, &foretold.effects), (&outcome.changes, &outcome.effects));
    assert!(tree::preview(directory, plan).await.is_empty());
    outcome
}

#[tokio::test]
async fn only_files_and_users_are_made_and_shared_files_are_given_back() {
    let directory = tempfile::tempdir().unwrap();
    let (root, path) = (directory.path(), NodePath::fixed);
    let read = |name: &str| fs::read_to_string(root.join(name)).unwrap();
    fs::create_dir_all(root.join("etc/probe")).unwrap();
    for (name, text) in [("fstab", FSTAB), ("hosts", "::1 localhost\n"), ("hostname", "old\n"), ("group", "a:x:10012:")]
    {
        fs::write(root.join("etc").join(name), text).unwrap();
    }

    let nothing = Plan::new("1s".parse().unwrap());
    let mut plan = Plan { hostname: Some("new".into()), disables_swap: true, ..nothing.clone() };
    plan.hosts.insert("api.test".into(), vec!["10.0.0.9".parse().unwrap()]);
    plan.links.insert(path("/usr/share/a"), path("/etc/a"));
    plan.accounts.insert("probe".into(), Account { uid: 10012, shell: "/sbin/nologin".into(), home: None });
    plan.directories.insert(path("/etc/probe"));
    let access = Access { mode: Mode::from_bits(0o700), owner: "probe".into(), group: "probe".into() };
    plan.directory_access.insert(path("/etc/probe"), access);
    let key = File { owner: "probe".into(), group: "probe".into(), ..File::text("key") };
    plan.files.insert(
        path("/etc/probe/key"),
        key.on_change(Command(vec!["touch".into(), root.join("ran").display().to_string()])),
    );
    let names = ["absent".into()].into();
    plan.packages = Some(Packages { manager: PackageManager::Apt, names, inputs: [].into(), extra_modules: None });
    let source = MountSource::Device { device: path("/dev/absent"), filesystem: "xfs".into(), format_options: vec![] };
    plan.mounts.push(Mount { path: path("/data"), source, options: vec![] });
    plan.images.insert("images.test/a:1".into(), Image::Pull);
    plan.cloud_tasks.push(CloudTask::Ipv6Prefix);

    assert_eq!(apply(root, &plan).await.effects, [Effect::AddUser { name: "probe".into(), uid: 10012 }]);
    assert_eq!(read("etc/passwd"), "probe:x:10012:10013::/home/probe:/sbin/nologin\n");
    assert_eq!(read("etc/group"), "a:x:10012:\nprobe:x:10013:\n");
    let (folder, key) =
        (fs::metadata(root.join("etc/probe")).unwrap(), fs::metadata(root.join("etc/probe/key")).unwrap());
    assert_eq!(folder.mode() & 0o777, 0o700);
    assert!(!Accounts::can_set_owners() || (folder.uid(), key.uid(), key.gid()) == (10012, 10012, 10013));
    assert_eq!(read("etc/fstab"), FSTAB.replace("/dev/sdb", "# Turned off by nodeup: /dev/sdb"));
    assert!(read("etc/hosts").contains("10.0.0.9\tapi.test\n") && read("etc/hostname") == "new\n");
    assert!(root.join("etc/systemd/system/local-fs.target.wants/data.mount").is_symlink());
    assert!(root.join("usr/share/a").is_symlink() && !root.join("ran").exists());

    // What others have added since stays.
    fs::write(root.join("etc/hosts"), read("etc/hosts") + "::2 later\n").unwrap();
    apply(root, &nothing).await;
    assert_eq!(
        [read("etc/fstab"), read("etc/hosts"), read("etc/hostname")],
        [FSTAB, "::1 localhost\n::2 later\n", "old\n"]
    );
    assert!(!root.join("etc/systemd").exists() && !root.join("usr").exists());
}
