//! Cycles in a directed graph, in linear time and without recursion.

use std::collections::VecDeque;

/// One cycle from each group of nodes that all reach each other, as indices into `edges`.
/// Each is the shortest through the group's first edge, and starts with that edge. No edge may be a loop.
pub(super) fn find(nodes: usize, edges: &[(usize, usize)]) -> Vec<Vec<usize>> {
    let (mut leaving, mut entering) = (vec![Vec::new(); nodes], vec![Vec::new(); nodes]);
    for (index, &(from, to)) in edges.iter().enumerate() {
        leaving[from].push((index, to));
        entering[to].push(from);
    }
    let group = groups(&leaving, &entering);

    let mut is_reported = vec![false; nodes];
    let mut reached_by: Vec<Option<usize>> = vec![None; nodes];
    let mut cycles = Vec::new();
    for (first, &(from, to)) in edges.iter().enumerate() {
        if group[from] != group[to] || std::mem::replace(&mut is_reported[group[from]], true) {
            continue;
        }
        reached_by[to] = Some(first);
        let mut queue = VecDeque::from([to]);
        while let Some(node) = queue.pop_front() {
            for &(edge, next) in &leaving[node] {
                if group[next] == group[from] && reached_by[next].is_none() {
                    reached_by[next] = Some(edge);
                    queue.push_back(next);
                }
            }
        }
        let back = |edge: &usize| if *edge == first { None } else { reached_by[edges[*edge].0] };
        let mut cycle: Vec<usize> = std::iter::successors(reached_by[from], back).collect();
        cycle.reverse();
        cycles.push(cycle);
    }
    cycles
}

/// For each node, one node that stands for its strongly connected component (Kosaraju).
fn groups(leaving: &[Vec<(usize, usize)>], entering: &[Vec<usize>]) -> Vec<usize> {
    let mut finished = Vec::new();
    let mut is_seen = vec![false; leaving.len()];
    let mut stack: Vec<(usize, bool)> = (0..leaving.len()).map(|node| (node, false)).collect();
    while let Some((node, is_done)) = stack.pop() {
        if is_done {
            finished.push(node);
        } else if !std::mem::replace(&mut is_seen[node], true) {
            stack.push((node, true));
            stack.extend(leaving[node].iter().map(|&(_, next)| (next, false)));
        }
    }

    let mut group = vec![None; leaving.len()];
    for &root in finished.iter().rev() {
        let mut stack = vec![root];
        while let Some(node) = stack.pop() {
            if group[node].is_none() {
                group[node] = Some(root);
                stack.extend(&entering[node]);
            }
        }
    }
    group.into_iter().flatten().collect()
}
