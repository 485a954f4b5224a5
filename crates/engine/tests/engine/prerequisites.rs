//! The volumes, packages and kernel settings that `decide` puts ahead of the files, or refuses.

use nodeup_engine::observed::{Machine, Module, Progress, ScriptState, Sysctl, UnmountedVolume, Volume};
use nodeup_engine::{Changeset, Intent, Purpose, Refusal};
use nodeup_plan::{Mount, MountSource, Plan};
use nodeup_types::NodePath;

use crate::plans::plan;
use crate::simulation::{Node, machine};

fn decide(plan: &Plan, progress: Progress, adjust: impl FnOnce(&mut Machine)) -> Result<Changeset, Refusal> {
    Node::with(plan).decide_with(plan, Intent::to(Purpose::Apply), |observed| {
        observed.progress = progress;
        adjust(machine(observed));
    })
}

#[test]
fn only_a_blank_device_is_formatted_and_nothing_in_use_is_covered() {
    let device = NodePath::fixed("/dev/sdb");
    let source = MountSource::Device { device, filesystem: "xfs".into(), format_options: Vec::new() };
    let mount = Mount { path: NodePath::fixed("/data"), source, options: Vec::new() };
    let blank = || UnmountedVolume { has_formatter: true, ..UnmountedVolume::default() };
    let holding = |filesystem: &str| UnmountedVolume { filesystem: Some(filesystem.into()), ..blank() };
    let cases = [
        (blank(), "format and mount"),
        (holding("xfs"), "mount"),
        (holding("ext4"), "/dev/sdb holds ext4, not xfs"),
        (UnmountedVolume { error: Some("no such device".into()), ..blank() }, "no such device"),
        (UnmountedVolume::default(), "a blank volume needs mkfs.xfs"),
        (UnmountedVolume { has_content: true, ..blank() }, "/data is in use"),
        (UnmountedVolume { has_other_mount: true, ..blank() }, "/data has something else mounted"),
        (UnmountedVolume { real_path: Some("/var/data".into()), ..blank() }, "systemd cannot mount at /data"),
    ];
    for (volume, expected) in cases {
        let decided = decide(&plan(""), Progress::Start, |machine| {
            machine.volumes.planned.push((mount.clone(), Volume::Unmounted(volume)));
            machine.volumes.has_pods = true;
        });
        let outcome = match decided {
            Ok(changeset) => match changeset.prerequisites.mounts[..] {
                [(_, true)] => "format and mount".into(),
                [(_, false)] => "mount".into(),
                _ => changeset.warnings.concat(),
            },
            Err(refusal) => refusal.to_string(),
        };
        assert!(outcome.starts_with(expected), "expected `{expected}`, and got `{outcome}`");
    }
}

#[test]
fn a_missing_module_is_refused_only_once_nothing_is_left_that_could_bring_it() {
    let plan = plan("hooks: [{name: prepare, stage: before-install, run: 'true'}]");
    let script = ScriptState {
        script: plan.scripts[0].clone(),
        due: None,
        is_outstanding: true,
        is_under_way: false,
        will_ask_for_reboot: false,
        awaits_reboot: false,
    };
    let outcome = |required, has_script: bool, has_package: bool, progress| {
        let decided = decide(&plan, progress, |machine| {
            machine.kernel.modules.push(Module { name: "ip_vs".into(), required, obstacle: Some("no ip_vs".into()) });
            machine.scripts.extend(has_script.then(|| script.clone()));
            machine.missing_packages.extend(has_package.then(|| "ipvs-dkms".into()));
        });
        decided
            .map_or("refused", |changeset| if changeset.deferred_refusals.is_empty() { "allowed" } else { "doubted" })
    };
    assert_eq!(outcome(false, false, false, Progress::Start), "allowed");
    assert_eq!(outcome(true, false, false, Progress::Start), "refused");
    assert_eq!(outcome(true, true, false, Progress::Start), "doubted");
    assert_eq!(outcome(true, true, false, Progress::FirstScriptsRun), "refused");
    assert_eq!(outcome(true, false, true, Progress::FirstScriptsRun), "allowed");
    assert_eq!(outcome(true, false, true, Progress::PrerequisitesInstalled), "refused");
}

#[test]
fn a_missing_sysctl_may_come_with_a_module() {
    let decide = |loads_a_module: bool| {
        decide(&plan(""), Progress::Start, |machine| {
            let obstacle = Some("no such key".into());
            machine.kernel.sysctls.push(Sysctl { required: true, obstacle, ..Sysctl::default() });
            machine.kernel.modules.extend(loads_a_module.then(Module::default));
        })
    };
    assert_eq!(decide(false).err(), Some(Refusal::Machine("no such key".into())));
    assert_eq!(decide(true).unwrap().difference().kernel.len(), 2);
}
