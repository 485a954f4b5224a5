//! Who is on which config.

use std::collections::BTreeMap;
use std::fmt::Write;

use nodeup_cluster::{Member, Queue};
use serde_json::{Value, json};

use super::{count, printable};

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
            "unavailable": unavailable(line, &members),
        })
    };
    let node = |member: &Member| {
        let mut entry = json!(member.notice);
        (entry["name"], entry["pool"]) = (member.name.as_str().into(), member.pool.as_str().into());
        (entry["ready"], entry["cordoned"]) =
            (member.node.why_not_ready.is_none().into(), member.node.is_cordoned.into());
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
        text += &waits_for(line, &members);
        let head = ["NODE", "STATUS", "CONFIG", "WANTED", "RESULT", "DETAIL"].map(String::from);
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

fn waits_for(line: &Queue, members: &[&Member]) -> String {
    let (nodes, is_waiting) = (unavailable(line, members), line.waiting().next().is_some());
    let listed = nodes.iter().map(|(name, reason)| format!("{name} ({reason})")).collect::<Vec<_>>().join(", ");
    let has_others = nodes.len() > line.holders.len();
    match (is_waiting, has_others) {
        (true, _) if line.marks.is_paused => "The pool waits for `nodeup fleet resume`\n".into(),
        (true, true) => format!(
            "The pool waits for unavailable nodes: {listed}. Mend, uncordon or delete them, or raise maxUnavailable\n"
        ),
        (true, false) if !nodes.is_empty() => format!("The pool waits for {listed}\n"),
        (false, true) => format!("Unavailable, and counted against maxUnavailable: {listed}\n"),
        _ => String::new(),
    }
}

fn row(Member { name, node, notice, .. }: &Member, line: &Queue) -> [String; 6] {
    let ready = if node.why_not_ready.is_none() { "Ready" } else { "NotReady" };
    let status = [Some(ready), node.is_cordoned.then_some("cordoned"), line.holders.contains(name).then_some("slot")];
    let status = status.into_iter().flatten().collect::<Vec<_>>().join(",");
    let or_dash = |text: &String| if text.is_empty() { "-".into() } else { text.clone() };
    let [config, wanted, result] = [&notice.config, &notice.wanted, &notice.result].map(or_dash);
    [name.clone(), status, config, wanted, result, notice.detail.clone()]
}

fn table(rows: &[[String; 6]]) -> String {
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; 6]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
