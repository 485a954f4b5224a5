//! `cargo xtask stale`: the default releases against the calendar and against their publishers' tags.

use std::process::Command;

use anyhow::{Result, ensure};
use nodeup_render::Component;
use nodeup_testbed::program::Run;
use nodeup_types::Version;
use time::{Date, Duration, OffsetDateTime};

/// Long enough for a release of nodeup to reach its users before the line ends.
const NOTICE: Duration = Duration::days(90);

pub(crate) fn run(is_offline: bool) -> Result<()> {
    let today = OffsetDateTime::now_utc().date();
    let (mut is_stale, mut is_unchecked) = (false, false);
    for component in Component::ALL {
        let Some(default) = component.default_version() else { continue };
        let published = if is_offline { Ok(Vec::new()) } else { published(component) };
        let findings = findings(component, &default, published.as_deref().unwrap_or_default(), today);
        let verdict = match component.end_of_life(&default) {
            _ if !findings.is_empty() => format!("STALE: {}", findings.join("; ")),
            Some(day) => format!("supported until {day}"),
            None => "its publisher names no end of life".into(),
        };
        println!("{:10} {:7} {verdict}", component.name(), default.to_string());
        is_stale |= !findings.is_empty();
        is_unchecked |= published.inspect_err(|error| eprintln!("{error:#}")).is_err();
    }
    ensure!(!is_stale, "a default is stale; change crates/render/src/releases.toml, then run `cargo xtask bless`");
    ensure!(!is_unchecked, "a publisher's tags could not be listed; --offline goes by the dates alone");
    Ok(())
}

fn published(component: Component) -> Result<Vec<Version>> {
    let mut git = Command::new("git");
    git.args(["ls-remote", "--tags", "--refs", &component.repository()]).env("GIT_TERMINAL_PROMPT", "0");
    Ok(releases(&git.text()?))
}

/// The final releases in what `git ls-remote` prints.
fn releases(listing: &str) -> Vec<Version> {
    let tags = listing.lines().filter_map(|line| Some(line.split_once("refs/tags/v")?.1));
    tags.filter(|tag| !tag.contains('-')).filter_map(|tag| tag.parse().ok()).collect()
}

fn findings(component: Component, default: &Version, published: &[Version], today: Date) -> Vec<String> {
    let end = component.end_of_life(default);
    let ending = end.filter(|day| *day - today < NOTICE).map(|day| format!("its end of life is {day}"));
    // A line that has a date is good until then. Without one, only the newest release gets fixes.
    let successors = published.iter().filter(|it| *it > default && (end.is_none() || it.line() == default.line()));
    let undated = published.iter().filter(|it| end.is_some() && component.end_of_life(it).is_none());
    let newer = successors.max().map(|version| format!("{version} is out"));
    let undated = undated.max().map(|version| format!("the file has no end of life for {version}"));
    [ending, newer, undated].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use time::Month;

    use super::*;

    #[test]
    fn a_default_is_stale_near_its_end_of_life_or_behind_its_publisher() {
        let tags = ["v2.1.3", "v2.1.10", "v2.1.11-rc.1", "v2.2.0", "api/v2.1.12"];
        let published = releases(&tags.map(|tag| format!("0abc\trefs/tags/{tag}\n")).concat());
        let on = |month, component, patch, published: &[Version]| {
            let today = Date::from_calendar_date(2026, month, 1).unwrap();
            findings(component, &Version::new(2, 1, patch), published, today).join("; ")
        };
        assert_eq!(on(Month::January, Component::Containerd, 10, &published), "");
        assert_eq!(on(Month::January, Component::Containerd, 9, &published), "2.1.10 is out");
        assert_eq!(on(Month::January, Component::Cni, 10, &published), "2.2.0 is out");
        for month in [Month::May, Month::December] {
            assert_eq!(on(month, Component::Containerd, 10, &[]), "its end of life is 2026-07-03");
        }
        let unlisted = [Version::new(99, 0, 0)];
        assert_eq!(on(Month::January, Component::Containerd, 10, &unlisted), "the file has no end of life for 99.0.0");
    }
}
