//! One line on a terminal, drawn over and over, that shows how far the downloads or a rollout are.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nodeup_fetch::{Progress, Watcher};

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const LONGEST_NAME: usize = 20;

static IS_DRAWN: AtomicBool = AtomicBool::new(false);

/// None unless stderr is a terminal that can redraw a line.
pub(crate) fn watcher() -> Option<Watcher> {
    if !can_redraw() {
        return None;
    }
    let shown = Mutex::new((BTreeMap::new(), None::<Instant>));
    Some(Arc::new(move |progress: &Progress| {
        let (running, drawn) = &mut *shown.lock().unwrap_or_else(PoisonError::into_inner);
        if progress.has_ended {
            running.remove(&progress.url);
        } else {
            running.insert(progress.url.clone(), progress.clone());
        }
        if progress.has_ended || drawn.is_none_or(|at| at.elapsed() >= REDRAW_EVERY) {
            *drawn = Some(Instant::now());
            draw(&running.values().map(describe).collect::<Vec<_>>().join("  "));
        }
    }))
}

pub(crate) fn can_redraw() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Wrapping is off meanwhile, since only one line can be erased.
pub(crate) fn draw(line: &str) {
    _ = std::io::stderr().write_all(format!("{}\x1b[?7l{line}\x1b[?7h", eraser()).as_bytes());
    IS_DRAWN.store(!line.is_empty(), Ordering::Relaxed);
}

/// What has to be written before anything else is.
pub(crate) fn eraser() -> &'static str {
    if IS_DRAWN.swap(false, Ordering::Relaxed) { "\r\x1b[K" } else { "" }
}

fn describe(progress: &Progress) -> String {
    let name = progress.url.trim_end_matches("?***").rsplit('/').next().unwrap_or_default();
    let name: String = name.chars().filter(char::is_ascii_graphic).take(LONGEST_NAME).collect();
    match progress.total.and_then(|total| progress.received.saturating_mul(100).checked_div(total)) {
        Some(percent) => format!("{name} {percent}%"),
        None => format!("{name} {} MiB", progress.received >> 20),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_shows_its_share_or_else_its_size() {
        for (total, shown) in [(Some(12 << 20), "kubelet 25%"), (None, "kubelet 3 MiB"), (Some(0), "kubelet 3 MiB")] {
            let url = "https://host/v1/kubelet?***".into();
            assert_eq!(describe(&Progress { url, received: 3 << 20, total, has_ended: false }), shown);
        }
    }
}
