//! Runs the commands that the manual shows, and compares their output with the page.
//! `docs/development/manual.md` describes the kinds of code block. `NODEUP_BLESS=1` rewrites the output.
//!
//! No shell is involved, and nodeup gets only arguments that cannot change this machine.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use similar::TextDiff;
use tempfile::TempDir;

use super::pages::{Block, Page, workspace};
use super::server::Server;
use super::{command, nodeup};

/// The pages use this address for the test's file server.
const DOWNLOADS: &str = "https://downloads.example.net";
/// A line that stands for any number of lines of output.
const ELLIPSIS: &str = "...";

/// The directory in which a reader follows one page.
struct Session {
    directory: TempDir,
    server: Server,
    /// The exit status of the last command.
    status: i32,
}

impl Session {
    /// Starts with the configs that the pages assume the reader to have.
    fn new() -> Self {
        let session = Self { directory: tempfile::tempdir().unwrap(), server: Server::start(), status: 0 };
        let readme = Page::read(&workspace().join("README.md")).blocks();
        let config = readme.iter().find(|block| title(block) == Some("node.yaml")).unwrap();
        session.write("node.yaml", &text(&config.lines));
        for name in ["kube_env.yaml", "nodeupconfig.yaml"] {
            fs::copy(workspace().join("testdata/cases/kops-worker").join(name), session.path(name)).unwrap();
        }
        fs::copy(workspace().join("testdata/cases/eks/user-data"), session.path("user-data")).unwrap();
        session
    }

    fn path(&self, name: &str) -> PathBuf {
        assert!(is_local(name), "{name} is outside the page's directory");
        self.directory.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content.replace(DOWNLOADS, &self.server.url)).unwrap();
    }

    /// Returns what a terminal would show.
    fn run(&mut self, typed: &str) -> String {
        let words = words(typed);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let status = std::mem::take(&mut self.status);
        assert!(status == 0 || words == ["echo", "$?"], "the command before `{typed}` exited with {status}");
        let shown = match words[..] {
            ["echo", "$?"] => format!("{status}\n"),
            ["echo", line, ">", file] => {
                self.write(file, &format!("{line}\n"));
                String::new()
            }
            ["cat", file] => fs::read_to_string(self.path(file)).unwrap(),
            ["nodeup", ref arguments @ .., ">", file] => self.nodeup(arguments, Some(file)),
            ["nodeup", ref arguments @ ..] => self.nodeup(arguments, None),
            _ => panic!("this test cannot run `{typed}`; put it in an `sh` block"),
        };
        shown.replace(&self.server.url, DOWNLOADS)
    }

    fn nodeup(&mut self, arguments: &[&str], redirection: Option<&str>) -> String {
        assert!(is_harmless(arguments), "{arguments:?} could change this machine; put it in an `sh` block");
        // Both streams go to one file, which keeps their lines in order.
        let terminal = tempfile::NamedTempFile::new().unwrap();
        let stream = || terminal.as_file().try_clone().unwrap();
        let stdout = redirection.map_or_else(stream, |file| File::create(self.path(file)).unwrap());
        let mut nodeup = command(self.directory.path());
        nodeup.args(arguments).stdin(Stdio::null()).stdout(stdout).stderr(stream());
        self.status = nodeup.status().unwrap().code().unwrap();
        fs::read_to_string(terminal.path()).unwrap()
    }

    /// Runs a `console` block, and returns its lines with the real output wherever the page shows something else.
    fn replay(&mut self, block: &Block) -> Vec<String> {
        let mut lines = Vec::new();
        for step in block.lines.chunk_by(|_, next| !next.starts_with("$ ")) {
            let (typed, shown) = step.split_at(step.iter().take_while(|line| line.ends_with('\\')).count() + 1);
            let output = self.run(text(typed).strip_prefix("$ ").expect("a `console` block starts with `$ `"));
            let output = Vec::from_iter(output.lines().map(|line| line.trim_end().to_owned()));
            lines.extend_from_slice(typed);
            lines.extend(if matches(shown, &output) { shown.to_vec() } else { shorten_like(shown, output) });
        }
        assert_eq!(self.status, 0, "a command that fails needs `$ echo $?` after it:\n{}", text(&lines));
        lines
    }
}

fn text(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

fn title(block: &Block) -> Option<&str> {
    block.info.split_once("title=\"")?.1.strip_suffix('"')
}

fn is_local(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

/// Splits a command into words. Quotes group words, a backslash continues a line, and `#` starts a comment.
fn words(command: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for letter in command.replace("\\\n", " ").chars().chain([' ']) {
        match (quote, letter) {
            (None, '#') if word.is_empty() => break,
            (None, '\'' | '"') => quote = Some(letter),
            (None, ' ' | '\n') if word.is_empty() => {}
            (None, ' ' | '\n') => words.push(std::mem::take(&mut word)),
            (Some(opening), _) if letter == opening => quote = None,
            _ => word.push(letter),
        }
    }
    words
}

/// Whether nodeup would write only in the current directory. Unknown flags are refused, because a later flag can
/// override an earlier one, and some of kOps' flags install a unit.
fn is_harmless(arguments: &[&str]) -> bool {
    const PATH_FLAGS: [&str; 6] = ["--root", "--out", "--against", "--node-config", "--facts", "--conf"];
    const OTHER_FLAGS: [&str; 6] = ["--dry-run", "--check", "--format", "--cloud", "--agent-url", "--agent-sha256"];
    let mut flags = arguments.iter().filter(|word| word.starts_with('-'));
    let has_known_flags = flags.all(|flag| PATH_FLAGS.contains(flag) || OTHER_FLAGS.contains(flag));
    let has_local_paths = arguments.windows(2).all(|pair| !PATH_FLAGS.contains(&pair[0]) || is_local(pair[1]));
    // The flag has to come first, where it cannot be the value of another flag.
    let only_writes_here = matches!(
        arguments,
        ["validate" | "render" | "userdata" | "pin" | "--dry-run" | "--root", ..]
            | ["facts", "--facts", _]
            | ["prepare" | "status" | "rollback" | "reset", "--dry-run" | "--root", ..]
    );
    has_known_flags && has_local_paths && only_writes_here
}

fn matches(shown: &[String], output: &[String]) -> bool {
    match shown {
        [] => output.is_empty(),
        [first, rest @ ..] if first == ELLIPSIS => (0..=output.len()).any(|skipped| matches(rest, &output[skipped..])),
        [first, rest @ ..] => output.first() == Some(first) && matches(rest, &output[1..]),
    }
}

/// If the page leaves out the start of the output, leaves out the lines before the same first word again.
fn shorten_like(shown: &[String], mut output: Vec<String>) -> Vec<String> {
    if let [first, second, ..] = shown
        && first == ELLIPSIS
        && let Some(start) = output.iter().position(|line| line.split(' ').next() == second.split(' ').next())
    {
        output.splice(..start, [ELLIPSIS.to_owned()]);
    }
    output
}

/// The arguments of each nodeup command in an `sh` block.
fn nodeup_commands(block: &Block) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for words in text(&block.lines).replace("\\\n", " ").lines().map(words) {
        let is_program = |&at: &usize| {
            let is_in_place = at == 0 || ["sudo", "|"].contains(&&*words[at - 1]) || words[at - 1].contains('=');
            is_in_place && words[at].rsplit('/').next() == Some("nodeup")
        };
        let arguments = |at: usize| words[at + 1..].iter().take_while(|word| !["|", "<", ">"].contains(&word.as_str()));
        commands.extend((0..words.len()).filter(is_program).map(|at| arguments(at).cloned().collect()));
    }
    commands
}

/// The subcommand or the flags that `nodeup help` does not know. The command itself is not run.
fn unknown_words(arguments: &[String]) -> Vec<String> {
    let subcommand = match Vec::from_iter(arguments.iter().take_while(|word| !word.starts_with('-')))[..] {
        [] => "apply".to_owned(),
        [fleet, action, ..] if fleet == "fleet" => format!("fleet {action}"),
        [name, ..] => name.clone(),
    };
    let help = nodeup(Path::new("/"), &format!("help {subcommand}"));
    if help.status != 0 {
        return vec![subcommand];
    }
    let definitions = help.stdout.lines().filter(|line| line.trim_start().starts_with('-'));
    let known = Vec::from_iter(definitions.flat_map(|line| line.split([' ', ',', '['])));
    let flags = arguments.iter().filter(|word| word.starts_with('-') && *word != "-");
    flags.filter(|flag| !known.contains(&flag.split('=').next().unwrap())).cloned().collect()
}

fn pages() -> impl Iterator<Item = Page> {
    Page::all().into_iter().filter(Page::is_for_users)
}

#[test]
fn commands_print_what_the_pages_show() {
    let (mut differences, mut replayed) = (String::new(), 0);
    for page in pages() {
        println!("{}", page.name());
        let (mut session, mut lines, mut copied) = (Session::new(), Vec::new(), 0);
        for block in page.blocks() {
            if let Some(name) = title(&block) {
                session.write(name, &text(&block.lines));
            } else if block.info == "console" {
                let indent = |line: String| format!("{}{line}", block.indent).trim_end().to_owned();
                lines.extend_from_slice(&page.lines[copied..block.range.start]);
                lines.extend(session.replay(&block).into_iter().map(indent));
                copied = block.range.end;
                replayed += 1;
            }
        }
        lines.extend_from_slice(&page.lines[copied..]);
        let (shown, real) = (text(&page.lines), text(&lines));
        if shown != real && std::env::var_os("NODEUP_BLESS").is_some() {
            fs::write(&page.path, real).unwrap();
        } else {
            differences += &TextDiff::from_lines(&shown, &real).unified_diff().header(&page.name(), "real").to_string();
        }
    }
    assert!(replayed > 0);
    assert!(differences.is_empty(), "{differences}\nTo accept this output, run the test with NODEUP_BLESS=1");
}

#[test]
fn config_fragments_are_valid() {
    let session = Session::new();
    for page in pages() {
        for block in page.blocks().iter().filter(|block| block.info == "yaml") {
            session.write("layer.yaml", &text(&block.lines));
            let ran = nodeup(session.directory.path(), "validate --conf node.yaml --conf layer.yaml");
            assert_eq!(ran.status, 0, "{}:{}\n{}{}", page.name(), block.range.start, ran.stdout, ran.stderr);
        }
    }
}

#[test]
fn commands_that_need_a_node_have_known_subcommands_and_flags() {
    let mut checked = 0;
    for page in pages() {
        for arguments in page.blocks().iter().filter(|block| block.info == "sh").flat_map(nodeup_commands) {
            assert_eq!(unknown_words(&arguments), [""; 0], "{}: nodeup {}", page.name(), arguments.join(" "));
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn a_mistyped_subcommand_or_flag_is_noticed() {
    for (typed, unknown) in [("rolback", "rolback"), ("fleet stop", "fleet stop"), ("--conf - --yes", "--yes")] {
        assert_eq!(unknown_words(&words(typed)), [unknown]);
    }
}

#[test]
fn a_command_that_could_change_this_machine_is_not_run() {
    for typed in [
        "",
        "--conf node.yaml",
        "install --conf node.yaml",
        "reset --yes",
        "--root / --conf node.yaml",
        "--root ../other",
        "--root scratch --root=/",
        "--dry-run --dry-run=false",
        "--conf --dry-run",
        "validate --install-systemd-unit",
        "render --out /etc",
        "pin --conf /etc/nodeup/config.yaml",
    ] {
        assert!(!is_harmless(&Vec::from_iter(typed.split_whitespace())), "{typed}");
    }
}
