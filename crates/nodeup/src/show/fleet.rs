//! Who is on which config.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::SystemTime;

use nodeup_cluster::{Member, Queue};
use nodeup_fleet::WINDOW_CLOSED;
use nodeup_fleet::progress::Progress;
use serde_json::{Value, json};

use super::status::span;
use super::{count, printable};

const MOST_LISTED: usize = 10;

type Pools = BTreeMap<String, Queue>;

pub(crate) fn json(pools: &Pools, members: &[Member]) -> Value {
    let pool = |(name, line): (&String, &Queue)| {
        let members: Vec<&Member> = members.iter().filter(|member| member.pool == *name).collect();
        json!({
            "name": name,
            "paused": line.marks.is_paused,
            "failed": line.marks.failed,
            "holders": line.holders,
            "waiting": Vec::from_iter(line.waiting()),
            "soaking": Vec::from_iter(line.soaking.keys()),
            "unavailable": unavailable(line, &members),
            "waitsFor": waits_for(line, &members),
        })
    };
    let node = |member: &Member| {
        let mut entry = json!(member.notice);
        (entry["name"], entry["pool"]) = (member.name.as_str().into(), member.pool.as_str().into());
        (entry["ready"], entry["cordoned"]) =
            (member.node.why_not_ready.is_none().into(), member.node.is_cordoned.into());
        entry["lastSeen"] = member
            .node
            .last_run
            .and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok())
            .map(|it| it.as_secs())
            .into();
        entry
    };
    json!({"pools": pools.iter().map(pool).collect::<Value>(), "nodes": members.iter().map(node).collect::<Value>()})
}

pub(crate) fn text(pools: &Pools, members: &[Member]) -> String {
    if pools.is_empty() {
        return "No node is in a pool. The config's `rollout` key puts it in one.\n".into();
    }
    let mut text = String::new();
    for (name, line) in pools {
        let members: Vec<&Member> = members.iter().filter(|member| member.pool == *name).collect();
        let (nodes, paused) = (count(members.len(), "node"), if line.marks.is_paused { ", paused" } else { "" });
        let (slots, waiting) = (count(line.holders.len(), "slot"), line.waiting().count());
        _ = writeln!(text, "Pool {name}: {nodes}, {slots} taken, {waiting} waiting{paused}");
        line.marks.failed.iter().for_each(|(config, why)| _ = writeln!(text, "The config {config} failed on {why}"));
        let others = unavailable(line, &members);
        match waits_for(line, &members) {
            Some(what) => _ = writeln!(text, "The pool waits for {what}"),
            None if others.len() > line.holders.len() => {
                _ = writeln!(text, "Unavailable, and counted against maxUnavailable: {}", listed(&others));
            }
            None => {}
        }
        let head = ["NODE", "STATUS", "CONFIG", "WANTED", "RESULT", "SEEN", "DETAIL"].map(String::from);
        text += &table(&[head].into_iter().chain(members.iter().map(|member| row(member, line))).collect::<Vec<_>>());
        text.push('\n');
    }
    printable(&text[..text.len() - 1])
}

/// The nodes that count against `maxUnavailable`, each with the reason.
fn unavailable<'a>(line: &'a Queue, members: &[&'a Member]) -> BTreeMap<&'a str, &'static str> {
    let down = members.iter().filter(|member| !member.node.is_available());
    let reason = |member: &Member| if member.node.why_not_ready.is_some() { "NotReady" } else { "cordoned" };
    let down = down.map(|member| (member.name.as_str(), reason(member)));
    down.chain(line.holders.iter().map(|holder| (holder.as_str(), "has a slot"))).collect()
}

fn listed(nodes: &BTreeMap<&str, &str>) -> String {
    let mut names = Vec::from_iter(nodes.iter().take(MOST_LISTED).map(|(name, reason)| format!("{name} ({reason})")));
    names.extend((nodes.len() > MOST_LISTED).then(|| format!("and {} more", nodes.len() - MOST_LISTED)));
    names.join(", ")
}

/// Why a rollout does not go on, if one is under way.
fn waits_for(line: &Queue, members: &[&Member]) -> Option<String> {
    let (nodes, is_waiting) = (unavailable(line, members), line.waiting().next().is_some());
    let showing = |result: &'static str| members.iter().filter(move |member| member.notice.result == result);
    let blocked = showing("draining").find(|member| !member.notice.detail.is_empty());
    let closed = showing("held").find_map(|member| member.notice.detail.strip_prefix(WINDOW_CLOSED));
    let is_held = is_waiting || showing("held").any(|member| !member.notice.wanted.is_empty());
    Some(match (blocked, closed) {
        _ if is_held && line.marks.is_paused => "`nodeup fleet resume`".into(),
        (Some(member), _) => format!("the drain of {}: {}", member.name, member.notice.detail),
        _ if !line.soaking.is_empty() => {
            format!("the soak of {}", listed(&line.soaking.keys().map(|name| (name.as_str(), "canary")).collect()))
        }
        _ if is_waiting && nodes.len() > line.holders.len() => {
            format!("unavailable nodes: {}. Mend, uncordon or delete them, or raise maxUnavailable", listed(&nodes))
        }
        _ if is_waiting && !nodes.is_empty() => listed(&nodes),
        (_, window) => format!("its window, which is open {}", window?),
    })
}

/// One line, such as `workers: 3 of 10 done, 1 soaking, 6 waiting`.
pub(crate) fn progress(pool: &str, progress: &Progress, line: &Queue, members: &[Member]) -> String {
    let others: String = progress.others.iter().map(|(result, number)| format!(", {number} {result}")).collect();
    let why =
        waits_for(line, &Vec::from_iter(members)).map(|what| format!("; it waits for {what}")).unwrap_or_default();
    printable(&format!("{pool}: {} of {} done{others}{why}", progress.done, progress.nodes))
}

fn row(Member { name, node, notice, .. }: &Member, line: &Queue) -> [String; 7] {
    let ready = if node.why_not_ready.is_none() { "Ready" } else { "NotReady" };
    let status = [Some(ready), node.is_cordoned.then_some("cordoned"), line.holders.contains(name).then_some("slot")];
    let status = status.into_iter().flatten().collect::<Vec<_>>().join(",");
    let or_dash = |text: &String| if text.is_empty() { "-".into() } else { text.clone() };
    let [config, wanted, result] = [&notice.config, &notice.wanted, &notice.result].map(or_dash);
    let seen = node.last_run.map_or("-".into(), |at| span(at.elapsed().unwrap_or_default().as_secs() as i64) + " ago");
    [name.clone(), status, config, wanted, result, seen, notice.detail.clone()]
}

fn table(rows: &[[String; 7]]) -> String {
    let widths: [usize; 7] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; 7]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
