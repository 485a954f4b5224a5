//! The life of a generation, one transition at a time.

use nodeup_engine::state::{Health, Phase};
use nodeup_engine::{Purpose, Resolved, State};
use nodeup_plan::Plan;

use self::Step::*;
use crate::plans::plan;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A run begins to write the config with this name, on a machine that is no node yet.
    Join(char),
    /// The same on a node that works.
    Change(char),
    Approve,
    /// The verification has failed, and a rollback begins.
    Fail,
    /// Someone asks for a rollback.
    Request,
    /// The rollback begins to write.
    Restore,
    Reset,
    EndReset,
}

fn named(name: char) -> Plan {
    Plan { origin: vec![name.into()], ..plan(&format!("files: [{{path: /etc/name, content: {name}}}]")) }
}

fn write(state: &mut State, plan: &Plan, purpose: Purpose, health: Health) {
    state.begin_generation(plan, &[], purpose, health);
    state.record_plan(plan, &Resolved::default(), purpose);
}

fn after(steps: &[Step]) -> State {
    let mut state = State::default();
    for step in steps {
        match *step {
            Join(name) => write(&mut state, &named(name), Purpose::Apply, Health::Broken),
            Change(name) => write(&mut state, &named(name), Purpose::Apply, Health::Good),
            Approve => state.approve(),
            Fail => _ = state.begin_rollback(Some("it broke".into()), |_, _| "mark".into(), &|_| true),
            Request => _ = state.begin_rollback(None, |_, _| "mark".into(), &|_| true),
            Restore => {
                let (plan, purpose) = (state.target_plan().unwrap().clone(), state.target_purpose());
                write(&mut state, &plan, purpose, Health::Good);
            }
            Reset => state.begin_reset(),
            EndReset => state.end_reset(),
        }
    }
    state
}

/// Such as `2b OnTrial, previous 1a, held against c`.
fn summary(state: &State) -> String {
    let (history, name) = (&state.history, |plan: &Plan| plan.origin.concat());
    let phase = format!("{:?}", history.phase);
    let current =
        format!("{}{} {}", history.number, name(state.plan.as_ref().unwrap()), phase.split(' ').next().unwrap());
    let previous = history.previous.iter().map(|it| format!("previous {}{}", it.number, name(&it.plan)));
    let held = "abc".chars().filter(|it| state.is_held_against(&named(*it))).map(|it| format!("held against {it}"));
    Vec::from_iter([current].into_iter().chain(previous).chain(held)).join(", ")
}

#[test]
fn a_first_generation_has_a_way_back_only_if_the_node_worked_before_it() {
    let cases: &[(&[Step], &str)] = &[
        (&[Join('a')], "1a Unverified"),
        (&[Join('a'), Approve], "1a Good"),
        (&[Join('a'), Fail], "1a Unverified"),
        (&[Join('a'), Join('b')], "2b Unverified"),
        // It was never verified, but it is seen to work.
        (&[Join('a'), Change('b')], "2b OnTrial, previous 1a"),
        // A take-over keeps the node as it was found.
        (&[Change('a')], "1a OnTrial, previous 0a"),
    ];
    for (steps, expected) in cases {
        assert_eq!(summary(&after(steps)), *expected, "{steps:?}");
    }
}

#[test]
fn the_previous_generation_is_always_the_last_good_one() {
    let cases: &[(&[Step], &str)] = &[
        (&[Change('b')], "2b OnTrial, previous 1a"),
        (&[Change('b'), Approve], "2b Good, previous 1a"),
        (&[Change('b'), Approve, Change('c')], "3c OnTrial, previous 2b"),
        (&[Change('b'), Change('c')], "3c OnTrial, previous 1a"),
        (&[Change('b'), Fail], "2b RollingBack, previous 1a, held against b"),
        (&[Change('b'), Fail, Fail], "2b RollingBack, previous 1a, held against b"),
        (&[Change('b'), Fail, Restore], "1a Restored, held against b"),
        (&[Change('b'), Fail, Restore, Approve], "1a Good, held against b"),
        (&[Change('b'), Approve, Request, Restore, Approve], "1a Good, held against b"),
        (&[Change('b'), Approve, Request, Restore, Approve, Request], "1a Good, held against b"),
        // A new config ends a hold, wherever the rollback had got to, and takes a number of its own.
        (&[Change('b'), Fail, Change('c')], "3c OnTrial, previous 1a"),
        (&[Change('b'), Fail, Restore, Change('c')], "3c OnTrial, previous 1a"),
        (&[Change('b'), Approve, Request, Change('c')], "3c OnTrial, previous 1a"),
        (&[Change('b'), Fail, Reset], "0b Reset"),
        (&[Change('b'), Reset, Fail], "0b Reset"),
        (&[Reset, EndReset, Join('b')], "1b Unverified"),
    ];
    for (steps, expected) in cases {
        let state = after(&[&[Join('a'), Approve], *steps].concat());
        assert_eq!(summary(&state), *expected, "{steps:?}");

        let directory = tempfile::tempdir().unwrap();
        let root = nodeup_host::Root::beneath(directory.path());
        state.save(&root).unwrap();
        let loaded = State::load(&root, &nodeup_engine::Report::quiet()).unwrap();
        assert_eq!((summary(&loaded), &loaded.history.phase), (summary(&state), &state.history.phase), "{steps:?}");
    }
}

#[test]
fn a_rollback_that_is_cancelled_leaves_no_hold() {
    let good = [Join('a'), Approve, Change('b'), Approve];
    let mut state = after(&[&good[..], &[Request]].concat());
    state.cancel_rollback(&after(&good));
    assert_eq!(summary(&state), "2b Good, previous 1a");
}

#[test]
fn a_fault_that_a_trial_has_brought_does_not_excuse_the_next_generation() {
    let mut state = after(&[Join('a'), Approve]);
    write(&mut state, &named('b'), Purpose::Apply, Health::NotReady);
    assert_eq!(state.history.health_before, Health::NotReady);

    let mut state = after(&[Join('a'), Approve, Change('b')]);
    write(&mut state, &named('c'), Purpose::Apply, Health::NotReady);
    assert_eq!((state.history.health_before, &state.history.phase), (Health::Good, &Phase::OnTrial));
}

#[test]
fn a_pool_is_told_of_a_failed_config_once_and_a_rollback_keeps_the_new_token() {
    let pool = "rollout: {pool: web, kubeconfig: {file: /etc/pool.conf}}\n";
    let (mut state, new) =
        (State::default(), plan(&format!("{pool}cluster: {{bootstrapToken: aaaaaa.bbbbbbbbbbbbbbbb}}")));
    write(&mut state, &plan(pool), Purpose::Apply, Health::Broken);
    state.approve();
    write(&mut state, &new, Purpose::Apply, Health::Good);
    let previous = state.begin_rollback(Some("it broke".into()), |_, _| "mark".into(), &|_| true).unwrap();
    assert_eq!(previous.plan.join.unwrap().bootstrap, new.join.unwrap().bootstrap);
    assert_eq!([state.take_unsent_mark(), state.take_unsent_mark()], [Some("mark".into()), None]);
}
