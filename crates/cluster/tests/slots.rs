//! Many agents run the real slot code against the real API server, and some of them die.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use nodeup_cluster::{Api, CaBundle, Claimant, Credential, Endpoint, Hosts, Pool, Terms, Turn};
use nodeup_fetch::retry;
use nodeup_testbed::{Cluster, ClusterOptions};
use nodeup_types::Secret;
use serde_json::json;
use tokio::time::{sleep, timeout};

const LIMIT: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(1800);
const WORK: Duration = Duration::from_millis(150);
/// Agents come faster than they are served, so that most of them wait at once.
const ARRIVAL: Duration = Duration::from_millis(25);

#[derive(Default)]
struct Counters {
    down: Cell<usize>,
    most_down: Cell<usize>,
    done: Cell<usize>,
}

async fn take(pool: &Pool, name: &str, limit: usize, time_limit: Duration) -> Turn {
    let waits_since = name.strip_prefix("node-").map_or(0, |number| number.parse().unwrap());
    let (node, terms) =
        (Claimant { name, uid: None, is_available: true, waits_since }, Terms { limit, canaries: None });
    retry(TIMEOUT, async || pool.take_slot(&node, terms, &[], time_limit).await).await.unwrap()
}

/// Of every 25 agents, one dies for good while it waits, and one dies with its slot and comes back.
async fn agent(pool: Pool, number: usize, tally: &Counters) {
    let name = format!("node-{number}");
    sleep(ARRIVAL * number as u32).await;
    if number % 25 == 3 {
        assert_eq!(take(&pool, &name, 0, Duration::ZERO).await, Turn::NotYet);
        return;
    }
    assert_eq!(take(&pool, &name, LIMIT, TIMEOUT).await, Turn::Taken);
    tally.down.set(tally.down.get() + 1);
    tally.most_down.set(tally.most_down.get().max(tally.down.get()));
    sleep(WORK).await;
    // On a busy machine no three turns may happen to overlap, so the first ones wait for that.
    while tally.most_down.get() < LIMIT {
        sleep(WORK).await;
    }
    if number % 25 == 1 {
        sleep(7 * WORK).await;
        assert_eq!(take(&pool, &name, LIMIT, Duration::ZERO).await, Turn::Taken);
    }
    tally.down.set(tally.down.get() - 1);
    retry(TIMEOUT, async || pool.release(&name).await).await.unwrap();
    tally.done.set(tally.done.get() + 1);
}

/// The requests and the watch events, as the API server counts them. The control plane's own Leases are only put.
fn load(cluster: &Cluster) -> [f64; 2] {
    let metrics = cluster.kubectl(&["get", "--raw", "/metrics"]).unwrap();
    let is_ours =
        |line: &&str| (line.contains("=\"leases\"") || line.contains("=\"Lease\"")) && !line.contains("verb=\"PUT\"");
    ["apiserver_request_total{", "apiserver_watch_events_total{"].map(|name| {
        let lines = metrics.lines().filter(|line| line.starts_with(name)).filter(is_ours);
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    })
}

/// Returns the load for each agent.
fn roll_out(cluster: &Cluster, token: &str, agents: usize) -> [f64; 2] {
    let (ca, before) = (CaBundle::parse(cluster.ca_pem().as_bytes(), "the testbed").unwrap(), load(cluster));
    let simulate = || {
        let (tally, name) = (Counters::default(), format!("pool-{agents}"));
        let pool = || {
            let api = Api::new(
                &Endpoint::at("https://10.77.0.1:6443"),
                &ca,
                Credential::Token(Secret::new(token)),
                &Hosts::new(),
            );
            Pool::new(api.unwrap(), &name).with_grace(Duration::from_secs(3))
        };
        let all = async { timeout(TIMEOUT, join_all((0..agents).map(|number| agent(pool(), number, &tally)))).await };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(all)?;
        Ok((tally.most_down.get(), tally.done.get()))
    };
    let (most_down, done) = cluster.on_network(simulate).unwrap();
    assert!(most_down <= LIMIT && (agents < 50 || most_down == LIMIT), "{most_down} were down at once");
    assert_eq!(done, (0..agents).filter(|number| number % 25 != 3).count());
    let after = load(cluster);
    [0, 1].map(|index| (after[index] - before[index]) / agents as f64)
}

#[test]
#[ignore = "needs root on Linux"]
fn the_limit_holds_nobody_starves_and_a_larger_pool_asks_no_more_of_each_node() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let token = cluster.rollout_token().unwrap();
    let sizes: &[usize] = if std::env::var_os("NODEUP_SLOW").is_some() { &[500, 5000] } else { &[50] };
    let each: Vec<[f64; 2]> = sizes.iter().map(|&agents| roll_out(&cluster, &token, agents)).collect();
    eprintln!("requests and watch events for each of {sizes:?} agents: {each:.2?}");
    // The requests are to take a ticket and watch it, to join the front and watch that, to take the slot, to call the
    // next ticket and to release the slot.
    assert!(
        each.iter().all(|[requests, events]| (4.0..20.0).contains(requests) && (1.0..60.0).contains(events)),
        "{each:?}"
    );
    assert!([0, 1].iter().all(|&index| each[each.len() - 1][index] <= 2.0 * each[0][index]), "{each:?}");
}

#[test]
#[ignore = "needs root on Linux"]
fn unavailable_nodes_stop_the_others_and_take_their_own_turns_within_the_limit() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let (token, labels) = (cluster.rollout_token().unwrap(), json!({"nodeup/pool": "web"}));
    for (name, ready) in [("a", "True"), ("b", "True"), ("sick", "False"), ("lost", "Unknown"), ("cordoned", "True")] {
        cluster.set_node(name, &labels, ready).unwrap();
    }
    cluster.set_node("of-another-pool", &json!({"nodeup/pool": "batch"}), "False").unwrap();
    cluster.kubectl(&["cordon", "cordoned"]).unwrap();
    let ca = CaBundle::parse(cluster.ca_pem().as_bytes(), "the testbed").unwrap();
    let steps = async || {
        let api = Api::new(
            &Endpoint::at("https://10.77.0.1:6443"),
            &ca,
            Credential::Token(Secret::new(token)),
            &Hosts::new(),
        );
        let pool = &Pool::new(api.unwrap(), "web").with_grace(Duration::from_secs(3));
        let waiting = async || Vec::from_iter(Pool::all(pool.api()).await.unwrap()["web"].waiting()).join(" ");
        for (name, turn) in [
            ("a", Turn::NotYet),
            ("b", Turn::NotYet),
            ("lost", Turn::Taken),
            ("cordoned", Turn::Taken),
            ("sick", Turn::NotYet),
        ] {
            assert_eq!(take(pool, name, 2, Duration::from_millis(500)).await, turn, "{name}");
        }
        for name in ["lost", "cordoned", "sick"] {
            pool.release(name).await.unwrap();
        }
        // Nobody loses its place for a wait that is not its fault.
        let wait = |name| take(pool, name, 2, Duration::from_secs(7));
        assert_eq!(tokio::join!(wait("a"), wait("b"), wait("sick")), (Turn::NotYet, Turn::NotYet, Turn::Taken));
        assert_eq!(waiting().await, "a b");

        // `sick` has a slot and counts once, which leaves one. `a` has died, so that goes to `b`.
        cluster.kubectl(&["uncordon", "cordoned"]).unwrap();
        cluster.kubectl(&["delete", "node", "lost"]).unwrap();
        assert_eq!(take(pool, "b", 2, Duration::from_secs(60)).await, Turn::Taken);

        // A credential that may not list Nodes goes by the slots alone.
        cluster.kubectl(&["delete", "clusterrolebinding", "nodeup-count-nodes"]).unwrap();
        for name in ["sick", "b"] {
            pool.release(name).await.unwrap();
        }
        assert_eq!(take(pool, "a", 1, Duration::from_secs(60)).await, Turn::Taken);
    };
    let run =
        || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build().map(|it| it.block_on(steps()))?);
    cluster.on_network(run).unwrap();
}
