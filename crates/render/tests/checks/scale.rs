//! Large configs cost no more than their size, and overflow no stack.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::case::{self, Case};

/// Hooks that each require the next, and the last the first; and as many drop-ins, files and runtimes.
fn time_of_ring(size: usize) -> Duration {
    let mut case = Case::default();
    for index in 0..size {
        let next = format!("h{}", (index + 1) % size);
        case.hooks.push(json!({"name": format!("h{index}"), "requires": [next], "manifest": "ExecStart=/bin/true"}));
        let drop_in = format!("/etc/systemd/system/h{index}.service.d/a.conf");
        case.files.push(json!({"path": drop_in, "content": "[Service]\nNice=1"}));
        case.files.push(json!({"path": format!("/opt/{index}{}", "/a".repeat(50)), "content": ""}));
        case.toml += &format!("[$RUNTIME.containerd.runtimes.r{index}]\nruntime_type = 'a'\n");
    }
    let settings = case.with_containerd("2.1.9").settings();
    let start = Instant::now();
    let (_, problems) = case::render(&settings);
    let elapsed = start.elapsed();
    let [cycle] = &problems[..] else { panic!("{} problems", problems.len()) };
    assert!(cycle.cause.contains("wait for each other") && cycle.cause.len() < 400, "{cycle:?}");
    elapsed
}

#[test]
fn twenty_times_the_config_is_far_from_four_hundred_times_the_work() {
    let (small, large) = (time_of_ring(250), time_of_ring(5000));
    assert!(large < small * 100, "{small:?}, then {large:?}");
}
