//! Finds the passwords in command lines, where a flag such as `-p` introduces one only for certain programs.

use std::ops::Range;

use super::words::{Word, ends_line, up_to, words};

const REGISTRY_CLIENTS: &[&str] =
    &["buildah", "cosign", "crane", "docker", "helm", "nerdctl", "oras", "podman", "regctl", "skopeo"];
const MYSQL_CLIENTS: &[&str] = &["mariadb", "mariadb-admin", "mariadb-dump", "mysql", "mysqladmin", "mysqldump"];
/// Words that come between a program and its subcommand, as in `helm registry login`.
const COMMAND_GROUPS: [&str; 6] = ["auth", "content", "i", "image", "images", "registry"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Password,
    /// `user:password`.
    Login,
    /// `-pPASSWORD`. With a space after the flag, the program prompts for the password.
    Attached,
}

struct Rule {
    programs: &'static [&'static str],
    /// Empty if the flags mean the same for every subcommand.
    subcommands: &'static [&'static str],
    flags: &'static [&'static str],
    form: Form,
}

const RULES: [Rule; 9] = [
    Rule { programs: REGISTRY_CLIENTS, subcommands: &["login"], flags: &["-p"], form: Form::Password },
    Rule { programs: REGISTRY_CLIENTS, subcommands: &[], flags: &["--password"], form: Form::Password },
    Rule { programs: &["oras", "sshpass"], subcommands: &[], flags: &["-p"], form: Form::Password },
    Rule { programs: &["redis-cli"], subcommands: &[], flags: &["-a"], form: Form::Password },
    Rule { programs: MYSQL_CLIENTS, subcommands: &[], flags: &["-p", "--password"], form: Form::Attached },
    Rule { programs: &["ctr"], subcommands: &["fetch", "pull", "push"], flags: &["-u", "--user"], form: Form::Login },
    Rule { programs: &["curl"], subcommands: &[], flags: &["-u", "--user"], form: Form::Login },
    Rule { programs: &["curl"], subcommands: &[], flags: &["-U", "--proxy-user"], form: Form::Login },
    Rule {
        programs: &["buildah", "crictl", "podman", "skopeo"],
        subcommands: &[],
        flags: &["--creds", "--dest-creds", "--src-creds"],
        form: Form::Login,
    },
];

/// The command that is being read.
#[derive(Default)]
struct Command<'a> {
    /// Empty for a program that has no rule.
    program: &'a str,
    subcommand: Option<&'a str>,
}

/// Where the passwords are in a script, a unit or a list of arguments, in order.
pub(super) fn find_passwords(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::<Range<usize>>::new();
    let (mut command, mut previous) = (Command::default(), "");
    for word in words(text) {
        if found.last().is_some_and(|last| word.start < last.end) {
            previous = "";
            continue;
        }
        if ends_line(word.gap) || word.gap.contains(';') || word.text.starts_with(['|', '&']) {
            command = Command::default();
        }
        if word.text.starts_with('-') {
            found.extend(command.password_after(&word, text));
        } else {
            command.read_operand(word.text, previous);
        }
        previous = word.text;
    }
    found
}

/// The indexes of the arguments that hold a password, in a command that is given as a list.
pub fn find_password_arguments(arguments: &[&str]) -> Vec<usize> {
    let (mut line, mut ends) = (String::new(), Vec::new());
    for argument in arguments {
        line += &format!("\"{}\" ", argument.replace(['"', '\n'], "'"));
        ends.push(line.len());
    }
    find_passwords(&line).into_iter().map(|password| ends.partition_point(|end| *end <= password.start)).collect()
}

impl<'a> Command<'a> {
    fn read_operand(&mut self, word: &'a str, previous: &str) {
        let name = word.rsplit(['/', '(', '`', '|', '&']).next().unwrap_or_default();
        let is_known = RULES.iter().any(|rule| rule.programs.contains(&name));
        // A container or a data directory may be named after a program.
        if is_known && previous != "--name" && !word.starts_with("/var/") {
            *self = Self { program: name, subcommand: None };
        } else if self.program == "sshpass" && !matches!(previous, "-d" | "-f" | "-p" | "-P") {
            // The remaining flags are those of the program that it runs.
            *self = Self::default();
        } else if self.subcommand.is_none() && !COMMAND_GROUPS.contains(&word) {
            let has_rule = RULES.iter().any(|rule| rule.subcommands.contains(&word));
            // After a flag, any other word may be that flag's value.
            let is_value = previous.starts_with('-') && word != "run" || word.contains(['/', '.']);
            self.subcommand = (has_rule || !is_value).then_some(word);
        }
    }

    fn password_after(&self, word: &Word<'_>, text: &str) -> Option<Range<usize>> {
        let applies = |rule: &&Rule| {
            rule.programs.contains(&self.program)
                && (rule.subcommands.is_empty() || self.subcommand.is_some_and(|it| rule.subcommands.contains(&it)))
        };
        let length = |flag: &&str| match word.text.strip_prefix(flag) {
            Some(rest) => (rest.is_empty() || flag.len() == 2).then_some(flag.len()),
            // curl's short flags are often run together, as in `-fsSLu`.
            None => (self.program == "curl" && !word.text.starts_with("--") && word.text.ends_with(&flag[1..]))
                .then_some(word.text.len()),
        };
        let mut rules = RULES.iter().filter(applies);
        let (length, form) = rules.find_map(|rule| Some((rule.flags.iter().find_map(length)?, rule.form)))?;
        let quote = word.gap.chars().next_back().filter(|it| matches!(it, '"' | '\''));
        let value = value_at(text, word.start + length, quote, form)?;
        let start = if form == Form::Login { value.start + text[value.clone()].find(':')? + 1 } else { value.start };
        let password = &text[start..value.end];
        let is_reference = ["$", "`", "<", "{{"].iter().any(|it| password.starts_with(it));
        (!password.is_empty() && !is_reference).then_some(start..value.end)
    }
}

/// The value of the flag that ends at an offset. `flag_quote` is the quote before the flag, if there is one.
fn value_at(text: &str, flag_end: usize, flag_quote: Option<char>, form: Form) -> Option<Range<usize>> {
    let strip_quote = |at: usize, quotes: &[char]| {
        let rest = text[at..].strip_prefix('\\').unwrap_or(&text[at..]);
        rest.strip_prefix(quotes).map(|after| (text.len() - after.len(), rest.chars().next()))
    };
    let flag_end = strip_quote(flag_end, flag_quote.as_slice()).map_or(flag_end, |(end, _)| end);
    let mut rest = &text[flag_end..];
    while let Some(after) =
        [" ", "\t", "\r", "\n", ",", "\\\n", "\\\r", "- "].iter().find_map(|it| rest.strip_prefix(it))
    {
        rest = after;
    }
    let gap = &text[flag_end..text.len() - rest.len()];
    if !gap.is_empty() && (form == Form::Attached || ends_line(gap) || rest.starts_with(['-', '|', '&', '>'])) {
        return None;
    }
    let start = text.len() - rest.strip_prefix('=').unwrap_or(rest).len();
    let (start, quote) = strip_quote(start, &['"', '\'']).unwrap_or((start, None));
    let value = match quote {
        Some(quote) => up_to(&text[start..], &[quote, '\n']),
        None => up_to(&text[start..], &[' ', '\t', '\r', '\n', '"', '\'']).trim_end_matches(';'),
    };
    let value = if quote.is_none() && gap.contains(',') { value.trim_end_matches([',', ']', '}']) } else { value };
    Some(start..start + value.trim_end_matches('\\').len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_of_a_known_program_is_found_whatever_it_looks_like() {
        for text in [
            "docker login -u me -p SECRET r.test",
            "docker login --password SECRET",
            "docker login -p=SECRET; true",
            "docker login -pSECRET",
            "sudo -E /usr/bin/docker --config /etc/d login r.test \\\n  -p 'SECRET'",
            "ExecStart=/bin/sh -c \"podman login -p \\\"SECRET\\\" r.test\"",
            r#"ExecStart="nerdctl" "login" "-p" "SECRET" "r.test""#,
            "command: [docker, login, -p, SECRET]",
            "- docker\n- login\n- -p\n- SECRET\n- r.test",
            "true && helm registry login r.test -u me -p SECRET",
            "helm repo add a https://h.test --password SECRET",
            "skopeo login -p SECRET r.test",
            "skopeo copy --src-creds me:SECRET docker://r.test/a dir:/a",
            "crane auth login r.test -u me -p SECRET",
            "oras pull -u me -p SECRET r.test/a:1",
            "ctr -n k8s.io images pull -u me:SECRET r.test/a:1",
            "ctr i pull --user=me:SECRET r.test/a:1",
            "a=$(curl -fsSLu 'me:SECRET' h.test)",
            "curl -ume:SECRET h.test",
            "mysql -h db -u root -pSECRET -e 'select 1'",
            "docker exec db mysqldump -p'SECRET' all",
            "sshpass -p SECRET ssh -p 2222 h.test",
        ] {
            for password in ["pw", "hunter", "zq7:zq7=/é"] {
                let text = text.replace("SECRET", password);
                let found: Vec<&str> = find_passwords(&text).into_iter().map(|range| &text[range]).collect();
                assert_eq!(found, [password], "{text}");
            }
        }
        assert_eq!(find_password_arguments(&["docker", "login", "-p", "two words", "r.test"]), [3]);
    }

    #[test]
    fn the_same_flags_are_harmless_elsewhere() {
        for text in [
            "mkdir -p /etc/docker/certs.d",
            "docker run -p 80:80 nginx",
            "docker --debug run --name login -p 80:80 nginx",
            "docker run --name mysql -p3306:3306 r.test/db",
            r#"docker login -p "$VAR" && docker login -p ${VAR} && docker login -p "$(cat /run/p)""#,
            "docker login --password-stdin r.test && mkdir -p data1",
            "docker login r.test; mkdir -p data1",
            "docker login r.test\nmkdir -p data1",
            "docker login -p\nmkdir data1",
            r#"docker login -p "" r.test"#,
            "ctr run -u 1000:1000 r.test/a:1 a",
            "curl -u me h.test:8080 && curl -u \"me:$PASSWORD\" h.test",
            "mysql -u root -p shop -P 3306",
            "cp /var/lib/mysql -pr /srv",
            "sshpass -f /run/p ssh -p 2222 h.test",
        ] {
            assert_eq!(find_passwords(text), [], "{text}");
        }
    }
}
