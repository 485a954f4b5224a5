//! Changes as unified diffs.

use std::fmt::Write;

use nodeup_plan::{Body, Change, ChangeKind, View};

use super::unified::unified_diff;
use super::{Paint, paint, printable};

pub(crate) fn diffs(changes: &[Change]) -> String {
    changes.iter().map(|change| diff(change, Paint::stdout()) + "\n").collect()
}

pub(super) fn diff(change: &Change, paint: Paint) -> String {
    let (colour, sign) = match change.kind() {
        ChangeKind::Create => (paint::GREEN, "+ create"),
        ChangeKind::Update => (paint::YELLOW, "~ update"),
        ChangeKind::Delete => (paint::RED, "- delete"),
    };
    let (before, after) = (change.before.as_ref(), change.after.as_ref());
    let details = match (before.map(details), after.map(details)) {
        (Some(old), Some(new)) if old != new => format!(" ({old} => {new})"),
        (None, Some(only)) | (Some(only), None) if !only.is_empty() => format!(" ({only})"),
        _ => String::new(),
    };
    let mut text =
        format!("{} {}{details}\n", paint.apply(colour, sign), paint.apply(paint::BOLD, change.path.as_str()));
    match (before.and_then(body), after.and_then(body)) {
        _ if !change.rewrites => {}
        (Some(Body::Secret), _) | (_, Some(Body::Secret)) => text += "  (secret, not shown)\n",
        (Some(Body::Text(old)), Some(Body::Text(new))) if old == new => {
            text += "  (a secret in it differs, or the file was edited)\n";
        }
        (old @ (None | Some(Body::Summary(_))), new @ (None | Some(Body::Summary(_)))) => {
            for (body, colour, sign) in [(old, paint::RED, '-'), (new, paint::GREEN, '+')] {
                text.extend(body.map(|body| {
                    format!("  {}\n", paint.apply(colour, &format!("{sign} {}", printable(lines(body).trim_end()))))
                }));
            }
        }
        (old, new) => {
            let name = |body: Option<&Body>, side: &str| {
                body.map_or("/dev/null".to_owned(), |_| format!("{side}{}", change.path))
            };
            _ = writeln!(text, "--- {}\n+++ {}", name(old, "a"), name(new, "b"));
            text += &hunks(&old.map(lines).unwrap_or_default(), &new.map(lines).unwrap_or_default(), paint);
        }
    }
    text
}

fn details(view: &View) -> String {
    match view {
        View::File { owner, .. } if owner.is_empty() => String::new(),
        View::File { mode, owner, group, .. } => format!("{mode} {owner}:{group}"),
        View::Link(target) => format!("link to {}", printable(target)),
        View::Directory => "directory".into(),
        View::OwnedDirectory(access) => format!("directory, {} {}:{}", access.mode, access.owner, access.group),
    }
}

fn body(view: &View) -> Option<&Body> {
    match view {
        View::File { body, .. } => Some(body),
        _ => None,
    }
}

fn lines(body: &Body) -> String {
    match body {
        Body::Text(text) => text.clone(),
        Body::Summary(summary) => format!("{summary}\n"),
        Body::Secret => String::new(),
    }
}

fn hunks(old: &str, new: &str, paint: Paint) -> String {
    coloured_diff(&unified_diff(&printable(old), &printable(new)), paint)
}

pub(crate) fn coloured_diff(unified: &str, paint: Paint) -> String {
    let coloured = |line: &str| match line.as_bytes().first() {
        Some(b'+') => paint.apply(paint::GREEN, line),
        Some(b'-') => paint.apply(paint::RED, line),
        Some(b'@') => paint.apply(paint::CYAN, line),
        _ => line.to_owned(),
    };
    unified.lines().map(|line| coloured(line) + "\n").collect()
}
