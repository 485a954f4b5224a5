//! What a change from one plan to another restarts.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use nodeup_plan::{Difference, File, Job, Plan, Unit, UnitSource, Upkeep, Wanted};
use nodeup_types::Mode;

fn plan(units: &[(&str, &str)], files: &[(&str, File)]) -> Plan {
    let mut plan = Plan::new("1m".parse().unwrap());
    let unit = |text: &str| Unit::new(UnitSource::Text(text.into()), Wanted::Running);
    plan.units.extend(units.iter().map(|(name, text)| (format!("{name}.service").parse().unwrap(), unit(text))));
    plan.files.extend(files.iter().map(|(path, file)| (path.parse().unwrap(), file.clone())));
    plan
}

fn actions(old: Option<&Plan>, new: &Plan) -> Vec<String> {
    let describe = |unit: &nodeup_plan::UnitAction| {
        let job = if let Job::With(other) = &unit.job { format!(" with {}", other.stem()) } else { String::new() };
        format!("{} {}{job}", unit.action, unit.name.stem())
    };
    Difference::between(old, new).units.iter().map(describe).collect()
}

#[test]
fn a_unit_restarts_for_its_inputs_and_for_nothing_else() {
    let unit = "[Service]\nEnvironmentFile=-/etc/%N.env\nEnvironmentFile=/etc/a.d/*.env\n\
                ExecStartPre=+\"/opt/pre check\"\nExecStart=tool /etc/argument\nExecStop=/opt/stop\n";
    for (path, restarts) in [
        ("/etc/a.env", true),
        ("/etc/a.d/1.env", true),
        ("/opt/pre check", true),
        ("/usr/local/bin/tool", true),
        ("/etc/systemd/system/a.service.d/1.conf", true),
        ("/etc/systemd/system/a.service.d/README", false),
        ("/etc/a.d/1.txt", false),
        ("/etc/argument", false),
        ("/opt/stop", false),
    ] {
        let with = |file: File| plan(&[("a", unit), ("b", "")], &[(path, file)]);
        let old = with(File::text("1"));
        assert_eq!(
            actions(Some(&old), &with(File::text("2"))),
            Vec::from_iter(restarts.then_some("restart a")),
            "{path}"
        );
        assert!(actions(Some(&old), &with(File::text("1").mode(Mode::PRIVATE))).is_empty(), "{path}");
    }
}

#[test]
fn a_removed_file_restarts_the_units_that_read_it() {
    let declared = ("/etc/conf", File::text("").restarts("theirs.service".parse().unwrap()));
    let drop_in = ("/etc/systemd/system/a.service.d/1.conf", File::text(""));
    let old = plan(&[("a", ""), ("gone", "")], &[declared, drop_in]);
    assert_eq!(actions(Some(&old), &plan(&[("a", "")], &[])), ["stop gone", "restart a", "restart theirs"]);
}

#[test]
fn a_file_that_is_read_only_to_join_restarts_nothing_afterwards() {
    let with =
        |text| plan(&[("a", "[Service]\nEnvironmentFile=/e")], &[("/e", File::text(text).upkeep(Upkeep::UntilJoined))]);
    assert!(actions(Some(&with("1")), &with("2")).is_empty());
}

#[test]
fn requires_spreads_a_restart_and_wants_does_not() {
    let with = |text| {
        let (b, c) = ("[Unit]\nRequires=a.service\nAfter=a.service", "[Unit]\nPartOf=b.service");
        plan(&[("a", text), ("b", b), ("c", c), ("d", "[Unit]\nWants=a.service")], &[])
    };
    assert_eq!(actions(Some(&with("#1")), &with("#2")), ["restart a", "restart b with a", "restart c with b"]);
}

#[test]
fn units_are_queued_after_those_they_wait_for() {
    let oneshot = "[Unit]\nBefore=a.service\n[Service]\nType=oneshot";
    for key in ["Requires", "Upholds"] {
        let pulls_in = format!("[Unit]\n{key}=y.service");
        let units = [("a", "[Unit]\nAfter=b.service"), ("b", ""), ("y", oneshot), ("z", &pulls_in)];
        assert_eq!(actions(None, &plan(&units, &[])), ["start b", "start z", "start y with z", "start a"], "{key}");
    }
}

#[test]
fn units_that_require_each_other_still_get_a_job() {
    let with = |mark| {
        let text = |other| format!("#{mark}\n[Unit]\nRequires={other}.service\nAfter={other}.service");
        plan(&[("a", &text("b")), ("b", &text("a"))], &[])
    };
    let actions = actions(Some(&with(1)), &with(2));
    assert_eq!((actions.len(), actions.iter().filter(|action| action.contains("with")).count()), (2, 1), "{actions:?}");
}
