//! Takes secrets out of text that others wrote: those that the node is known to have, and what looks like one.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use nodeup_host::program::quote;
use nodeup_host::systemd::last_words;
use nodeup_plan::{Content, Plan, Source, UnitSource};
use nodeup_render::parts::BANNER;
use nodeup_types::{
    BootstrapToken, NodePath, Sha256Digest, UnitName, find_credentials, is_secret_variable, redact_url,
};

use crate::context::Context;
use crate::planned::Files;
use crate::sources::{AGENT_ENVIRONMENT, variables};
use crate::state::State;
use crate::{Report, contents, originals};

const MASK: &str = "***";
/// Hiding anything shorter would hide ordinary words.
const SHORTEST: usize = 4;
const SHORTEST_WORD: usize = 8;
/// Logins that a node has and that no plan holds.
const OTHERS: [&str; 3] = ["/etc/sysconfig/kops-configuration", "/etc/environment", "/root/.docker/config.json"];

/// What a unit last said, indented to follow a message.
pub(crate) async fn journal_tail(context: &Context<'_>, unit: &UnitName) -> String {
    quote_beside(context, &last_words(unit).await, "")
}

/// The last lines of a program's complaint, without the node's secrets and without this one.
pub(crate) fn quote_beside(context: &Context<'_>, said: &str, secret: &str) -> String {
    let state = State::load(context.root, &Report::quiet()).unwrap_or_default();
    let mut scrubber = Scrubber::new(Files { context, state: &state }, &[]);
    scrubber.add_opaque(secret);
    quote(&scrubber.scrub(said))
}

#[derive(Default)]
pub(crate) struct Scrubber {
    known: BTreeSet<String>,
}

impl Scrubber {
    pub(crate) fn new(files: Files<'_>, configs: &[String]) -> Self {
        let (root, mut scrubber) = (files.context.root, Self::default());
        let (state, history) = (files.state, &files.state.history);
        let earlier = history.earlier.iter().map(|earlier| (&earlier.plan, &earlier.sourced));
        let rejected = history.rejected.iter().filter_map(|it| Some((it.plan.as_deref()?, &it.sourced)));
        let current = [files.context.plan].into_iter().chain(&state.generation).map(|plan| (plan, &state.sourced));
        current.chain(earlier).chain(rejected).for_each(|(plan, sourced)| scrubber.add_plan(files, plan, sourced));
        let environment = root.text(&NodePath::fixed(AGENT_ENVIRONMENT)).unwrap_or_default();
        for (name, value) in variables(&environment) {
            if name.to_lowercase().ends_with("_proxy") { scrubber.add_named(&value) } else { scrubber.add(&value) }
        }
        let others = OTHERS.iter().filter_map(|path| root.text(&NodePath::fixed(path)));
        others.chain(configs.iter().cloned()).for_each(|text| scrubber.add_named(&text));
        scrubber
    }

    fn add_plan(&mut self, files: Files<'_>, plan: &Plan, sourced: &BTreeMap<NodePath, Sha256Digest>) {
        let root = files.context.root;
        for (path, file) in &plan.files {
            let texts = || {
                let inline = if let Content::Secret(secret) = &file.content { Some(secret.expose()) } else { None };
                let inline = inline.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
                let copy = sourced.get(path).and_then(|digest| root.text(&originals::path(*digest)));
                [files.text(path), root.text(path), inline, copy]
                    .into_iter()
                    .flatten()
                    .collect::<BTreeSet<_>>()
                    .into_iter()
            };
            let is_private_copy = matches!(file.content, Content::Sourced { .. })
                && (contents::is_secret(files.context, files.state, path)
                    || files.state.files.get(path).is_some_and(|record| record.is_secret));
            match &file.content {
                Content::Template(template) => {
                    let masked = template.masked();
                    self.add_guessed(&masked);
                    for source in template.sources() {
                        if let Source::Inline(value) = source {
                            self.add(String::from_utf8_lossy(value.expose()).trim());
                        }
                    }
                    for text in texts() {
                        let filled = text.lines().filter(|line| !masked.lines().any(|shown| shown == *line));
                        filled.filter_map(last_string).for_each(|value| self.add(&value));
                    }
                }
                Content::Text(text) | Content::AwaitingDns { text, .. } => self.add_named(text),
                Content::Secret(_) if path.name().ends_with(".env") => {
                    let variables = texts().flat_map(|text| variables(&text));
                    let secrets = variables.filter(|(name, value)| is_secret_variable(name, value));
                    secrets.for_each(|(_, value)| self.add_opaque(&value));
                    texts().filter(|text| !text.starts_with(BANNER)).for_each(|text| self.add_opaque(&text));
                }
                Content::Secret(_) | Content::Sourced { .. } | Content::Stored(_)
                    if file.content.is_secret() || is_private_copy =>
                {
                    texts().for_each(|text| self.add_opaque(&text));
                }
                content if content.is_secret() => texts().for_each(|text| self.add_named(&text)),
                _ => {}
            }
        }
        for unit in plan.units.values() {
            if let UnitSource::Text(text) = &unit.source {
                self.add_named(text);
            }
        }
        let bootstrap = plan.join.iter().flat_map(|join| join.bootstrap.sources());
        for source in bootstrap.chain(plan.proxy.iter().map(|proxy| &proxy.url)) {
            let text = match source {
                Source::Inline(content) => Some(String::from_utf8_lossy(content.expose()).into_owned()),
                Source::File(path) => root.text(path),
                Source::Env(name) => std::env::var(name).ok(),
                Source::Exec(_) | Source::Urls { .. } => None,
            };
            self.add_named(&text.unwrap_or_default());
        }
        plan.downloads.values().flat_map(|download| &download.urls).for_each(|url| self.add_named(url));
    }

    fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            // The last letter of the base64 depends on what follows, such as a line break.
            let encoded = STANDARD_NO_PAD.encode(secret);
            let quoted = serde_json::json!(secret).to_string();
            self.known.extend([secret, &encoded[..encoded.len() - 1], &quoted[1..quoted.len() - 1]].map(str::to_owned));
            // As a shell's trace has it.
            self.known.insert(secret.replace('\'', r"'\''"));
        }
    }

    /// For a text that is a secret as a whole: each line, each value, and each word that is no word of a language.
    fn add_opaque(&mut self, text: &str) {
        text.lines().map(str::trim).filter(|line| !line.starts_with("-----")).for_each(|line| self.add(line));
        let is_random = |word: &&str| word.len() >= SHORTEST_WORD && word.contains(|c: char| c.is_ascii_digit());
        text.split(is_break).filter(is_random).for_each(|word| self.add(word));
        let values = text.split(['\n', ',', ';']).filter_map(|part| part.rsplit_once([':', '=']));
        let values = values.map(|(_, value)| value.trim_matches(is_break));
        values
            .filter(|value| value.len() >= SHORTEST_WORD && !value.starts_with('/'))
            .for_each(|value| self.add(value));
        self.add_named(text);
    }

    /// For a text that may have secrets in it.
    fn add_named(&mut self, text: &str) {
        for secret in text.lines().flat_map(suspects).filter(|secret| secret.len() >= SHORTEST_WORD) {
            self.add(secret);
        }
        self.add_guessed(text);
    }

    /// What a diff masks. A shell may end the value sooner than the mask does.
    fn add_guessed(&mut self, text: &str) {
        for value in find_credentials(text).into_iter().map(|range| &text[range]) {
            self.add(value);
            self.add(value.split([';', '&', '|', ')', ',', '\\']).next().unwrap_or_default());
        }
    }

    pub(crate) fn hide_known(&self, text: &str) -> String {
        let mut known: Vec<&String> = self.known.iter().filter(|secret| text.contains(*secret)).collect();
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        known.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        let (mut scrubbed, mut is_in_key) = (String::new(), false);
        for line in text.lines() {
            let is_edge = line.contains("PRIVATE KEY-----");
            if is_edge || is_in_key {
                // A key that a log has cut short ends at the first line that is none of it.
                let is_base64 = |word: &str| word.len() >= 40 || word.ends_with('=');
                is_in_key =
                    !line.contains("-----END") && (is_edge || line.split(' ').next_back().is_some_and(is_base64));
                scrubbed += MASK;
            } else {
                let line = self.hide_known(line);
                scrubbed += &suspects(&line).into_iter().fold(line.clone(), |line, secret| line.replace(secret, MASK));
            }
            scrubbed.push('\n');
        }
        scrubbed
    }
}

fn is_break(letter: char) -> bool {
    letter.is_whitespace() || "\"'\\=:,;{}[]<>".contains(letter)
}

/// The quoted value that a line of a template ends in.
fn last_string(line: &str) -> Option<String> {
    line.match_indices('"').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok())
}

/// The parts of a line that look like secrets.
fn suspects(line: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for url in line.split([' ', '"', '\'']).filter(|word| word.contains("://") && redact_url(word) != *word) {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let login = address.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(login, _)| login);
        let login = login.filter(|_| redact_url(address) != address);
        found.extend(login.into_iter().flat_map(|login| [login, login.split_once(':').unwrap_or_default().1]));
        found.extend(Some(query).filter(|query| !query.starts_with("ns=") || query.contains('&')));
    }
    let mut previous = "";
    for (start, word) in words(line) {
        let gap = line[..start].trim_end_matches(['"', '\'', '\\', ' ', '[']);
        let is_value = gap.ends_with(['=', ':']) && gap.trim_end_matches(is_break).ends_with(previous);
        let is_scheme = |word: &str| ["bearer", "basic"].contains(&word.to_lowercase().as_str());
        let is_introduced =
            is_value && ends_like_a_secret(previous) || previous.starts_with("--") && ends_like_a_secret(previous);
        let is_plain = word.starts_with('/') || matches!(word, "true" | "false" | "secret") || is_scheme(word);
        if is_introduced && !is_plain || is_scheme(previous) && word.len() >= 2 * SHORTEST_WORD {
            // A password may hold any mark but the one that ends it.
            let quote = line[..start].chars().next_back().filter(|mark| "\"'".contains(*mark));
            let rest = &line[start..];
            found.extend(rest.split(|letter: char| quote.map_or(" \t\"'".contains(letter), |it| it == letter)).next());
        } else if let Some(token) = word.get(..23).filter(|start| BootstrapToken::parse(start.as_bytes()).is_ok()) {
            found.extend([token, &token[7..]]);
        } else if word.starts_with("eyJ") && word.contains('.') {
            found.push(word);
        }
        previous = word;
    }
    found.retain(|secret| secret.len() >= SHORTEST && !secret.contains(MASK));
    found
}

fn words(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let pieces = line.split_inclusive(is_break).scan(0, |end, piece| {
        *end += piece.len();
        Some((*end - piece.len(), piece.trim_end_matches(is_break)))
    });
    pieces.filter(|(_, word)| !word.is_empty())
}

/// By its last part, so that `DB_PASSWORD` does and `--authorization-mode` does not.
fn ends_like_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let endings = [
        "auth",
        "authorization",
        "cookie",
        "credential",
        "credentials",
        "key-data",
        "passphrase",
        "passwd",
        "password",
        "pass",
        "secret",
        "signature",
        "token",
    ];
    endings.iter().any(|ending| name.ends_with(ending)) || name.ends_with("key") && name != "key"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_diff_masks_is_known() {
        for text in ["sh -c 'API_KEY=zq7zq7zq7; exit 1'", "(TOKEN=zq7zq7zq7&&run)", "curl -u me:zq7zq7zq7 h.test"] {
            let mut scrubber = Scrubber::default();
            scrubber.add_named(text);
            assert_eq!(scrubber.scrub("bad key zq7zq7zq7"), "bad key ***\n");
        }
    }

    #[test]
    fn what_looks_like_a_secret_goes_and_the_rest_stays() {
        let scrubber = Scrubber::default();
        for line in [
            "GET https://me:zq7zq7@h.test/a failed",
            "GET https://h.test/a?sig=zq7zq7",
            "DB_PASSWORD=a:b,zq7zq7 run",
            "run --api-key zq7zq7",
            r#"{"auth": "two words zq7zq7"}"#,
            r#"msg="{\"token\":\"zq7zq7\"}""#,
            "Authorization: Bearer zq7zq7zq7zq7zq7zq7",
            "joined with abcdef.zq7zq7zq7zq7zq7z.",
            "got eyJhbGci.zq7zq7.abc",
            "-----BEGIN EC PRIVATE KEY-----\nzq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7\n\
             zq7zq7\n-----END EC PRIVATE KEY-----",
        ] {
            assert!(!scrubber.scrub(line).contains("zq7"), "{}", scrubber.scrub(line));
        }
        for line in [
            "--authorization-mode=Webhook --tls-private-key=/etc/k.pem",
            "HEAD https://m.test/v2/a/manifests/1?ns=docker.io: 401 Unauthorized",
            "password = \"<secret, from the config>\"",
        ] {
            assert_eq!(scrubber.scrub(line).trim_end(), line);
        }
    }
}
