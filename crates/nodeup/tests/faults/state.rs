//! Concurrent runs, a clock that jumps, and a damaged, older or newer state file.

use std::fs;
use std::thread;

use flate2::read::GzDecoder;
use nodeup_testbed::Authority;
use nodeup_testbed::program::Run;

use crate::configs::{NEW, OLD};
use crate::disks::snapshots_of_upgrade;
use crate::machine::{Machine, kubeconfig, tool};
use crate::tree::STATE;

#[test]
#[ignore = "needs root on Linux"]
fn runs_at_once_restart_each_unit_once_and_never_mix_their_configs() {
    Machine::joined(|machine| {
        let (start, end) = snapshots_of_upgrade(machine);
        let at_once = |commands: [&str; 3]| {
            thread::scope(|scope| {
                commands.map(|command| scope.spawn(move || machine.run(command).exits(0, ""))).map(drop)
            })
        };
        at_once([NEW; 3]);
        let now = machine.assert_converged_to(&end);
        assert_eq!(now.manager.starts_since(&start.manager), end.manager.starts_since(&start.manager));

        at_once([OLD, NEW, OLD]);
        let is_old = machine.snapshot().tree.0.contains_key("/srv/old");
        machine.assert_converged_to(if is_old { &start } else { &end });
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_clock_that_jumps_loses_no_restart_and_adds_none() {
    Machine::joined(|machine| {
        let (start, end) = snapshots_of_upgrade(machine);
        let files = tool("dpkg").args(["--listfiles", "libfaketime"]).text().unwrap();
        let library = files.lines().find(|file| file.ends_with("/libfaketimeMT.so.1")).unwrap();
        // Only the root has a library at this path.
        machine.copy(library, "/lib/faketime.so");
        for needed in tool("ldd").arg(library).text().unwrap().split_whitespace().filter(|word| word.starts_with('/')) {
            machine.copy(needed, needed);
        }
        let variables = "env LD_PRELOAD=/lib/faketime.so FAKETIME_TIMESTAMP_FILE=/clock FAKETIME_NO_CACHE=1 \
                         FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1 NO_FAKE_STAT=1";
        let wrapper: Vec<String> = variables.split_whitespace().map(String::from).collect();
        // It jumps at each call of systemd, and does so in one step.
        let run = |command: &str| {
            let (root, mut offsets) = (machine.root.clone(), ["+3000d", "-3000d", "-1h"].into_iter().cycle());
            let jump = move |_: &str| {
                fs::write(root.join("next"), offsets.next()?).unwrap();
                fs::rename(root.join("next"), root.join("clock")).unwrap();
                None
            };
            machine.write("/clock", "-3000d");
            machine.observed_by(Box::new(jump), || machine.run_under(&wrapper, command)).exits(0, "")
        };

        run(OLD);
        let left = machine.assert_converged_to(&start);
        assert!(left.manager.starts_since(&start.manager).is_empty());
        let started = |tree: &crate::tree::Tree| tree.json("/run/nodeup/status.json").unwrap()["started"].as_i64();
        assert!(started(&left.tree) < started(&start.tree), "the clock was not faked");

        machine.kill_after_writing("/var/lib/kubelet/config.yaml", NEW);
        run(NEW);
        run(NEW);
        let now = machine.assert_converged_to(&end);
        assert_eq!(now.manager.starts_since(&start.manager), end.manager.starts_since(&start.manager));
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_state_that_is_damaged_or_gone_restarts_nothing_and_the_next_upgrade_works() {
    Machine::joined(|machine| {
        let (start, end) = snapshots_of_upgrade(machine);
        let whole = fs::read(machine.place(STATE)).unwrap();
        let (half, zeroes) = (&whole[..whole.len() / 2], vec![0; whole.len()]);
        for damaged in [None, Some(&b""[..]), Some(half), Some(&zeroes), Some(br#"{"format": 1, "files": 7}"#)] {
            machine.restore(&start);
            match damaged {
                Some(bytes) => machine.write(STATE, bytes),
                None => fs::remove_file(machine.place(STATE)).unwrap(),
            }
            machine.run(OLD).exits(0, "going on with its spare");
            assert!(machine.assert_converged_to(&start).manager.starts_since(&start.manager).is_empty());
            machine.run(NEW).exits(0, "");
            machine.assert_converged_to(&end);
        }

        machine.restore(&start);
        fs::remove_dir_all(machine.place("/var/lib/nodeup")).unwrap();
        machine.run("reset --yes").exits(1, "no record");
        machine.run(OLD).exits(0, "");
        assert!(machine.snapshot().manager.starts_since(&start.manager).is_empty());
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn no_command_acts_on_a_newer_state_or_overwrites_it() {
    Machine::joined(|machine| {
        let mut state = machine.snapshot().tree.json(STATE).unwrap();
        state["format"] = 2.into();
        machine.write(STATE, state.to_string());
        let start = machine.snapshot();
        for command in
            [NEW, &format!("{NEW} --force"), &format!("{NEW} --dry-run"), "rollback", "reset --yes", "status"]
        {
            machine.run(command).exits(1, "has format 2");
            assert_eq!(machine.assert_converged_to(&start).tree.json(STATE).as_ref(), Some(&state), "{command}");
        }
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_dry_run_sees_the_first_releases_hold_whatever_the_clusters_settings() {
    Machine::bare(|machine| {
        let stored = include_bytes!("../../../../testdata/state/7425cb7.tar.gz");
        tar::Archive::new(GzDecoder::new(&stored[..])).unpack(machine.place("/stored")).unwrap();
        tool("cp").arg("-aT").args([machine.place("/stored/held"), machine.root.clone()]).text().unwrap();
        let issuer = Authority::new("issuer", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        machine.write("/etc/kubernetes/kubelet.conf", kubeconfig(&issuer, "node"));
        let ca = fs::read(machine.place("/etc/ssl/certs/ca-certificates.crt")).unwrap();
        machine.write("/etc/kubernetes/pki/ca.crt", ca);

        let preview = "--dry-run --facts debian-13-amd64 --conf /stored/first.yaml";
        machine.run(preview).exits(0, "podPidsLimit: 999");
        machine.run(&format!("{preview} --conf /stored/second.yaml")).exits(0, "rolled back by request");
    });
}
