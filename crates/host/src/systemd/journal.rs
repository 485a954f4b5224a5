//! What a unit has logged.

use nodeup_types::UnitName;

use super::systemctl;

const LINES: usize = 10;
/// How a Go program begins the report of a crash, whose last lines are only the bottom of a stack.
const CRASHES: [&str; 3] = ["panic: ", "fatal error: ", "SIGSEGV: "];

/// Returns the few log lines that best explain why a unit failed. They may hold a secret.
pub async fn failure_log(unit: &UnitName) -> String {
    let arguments = ["--boot", "--no-pager", "--quiet", "--output=cat", "--lines=3000", "--unit", unit.as_str()];
    relevant_lines(&systemctl::output("journalctl", &arguments).await.unwrap_or_default(), unit.as_str()).join("\n")
}

fn relevant_lines<'a>(log: &'a str, unit: &str) -> Vec<&'a str> {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let exit = format!("{unit}: Main process exited");
    let mut exits = (0..lines.len()).rev().filter(|index| lines[*index].starts_with(&exit));
    let (last, before) = (exits.next().unwrap_or_default(), exits.next().unwrap_or_default());
    match (before..last).find(|index| CRASHES.iter().any(|start| lines[*index].starts_with(start))) {
        Some(crash) => lines[crash..last].iter().take(LINES - 1).chain([&lines[last]]).copied().collect(),
        None => lines[lines.len().saturating_sub(LINES)..].to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_lines_of_a_crash_are_shown_unless_the_unit_has_failed_again_since() {
        let exit = "a.service: Main process exited, status=2\n";
        let crash = format!("starting\npanic: the cause\n{}{exit}restarting\n", "main.go:1\n".repeat(50));
        assert_eq!(relevant_lines(&crash, "a.service")[0], "panic: the cause");
        assert!(relevant_lines(&format!("{crash}another cause\n{exit}"), "a.service").contains(&"another cause"));
    }
}
