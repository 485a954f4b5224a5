//! Gathers the secret values of a node, so that they can be masked in text that other programs wrote.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::program::quote;
use nodeup_host::systemd::last_words;
use nodeup_plan::{Content, Plan, Source, UnitSource};
use nodeup_render::parts::BANNER;
use nodeup_types::{NodePath, Redactor, Sha256Digest, UnitName, is_secret_variable};

use crate::context::Context;
use crate::planned::Files;
use crate::sources::{AGENT_ENVIRONMENT, variables};
use crate::state::State;
use crate::{Report, contents, originals};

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
    scrubber.0.add_secret_text(secret);
    quote(&scrubber.scrub(said))
}

#[derive(Default)]
pub(crate) struct Scrubber(Redactor);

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
            if name.to_lowercase().ends_with("_proxy") {
                scrubber.0.add_possible_credentials(&value)
            } else {
                scrubber.0.add(&value)
            }
        }
        let others = OTHERS.iter().filter_map(|path| root.text(&NodePath::fixed(path)));
        others.chain(configs.iter().cloned()).for_each(|text| scrubber.0.add_possible_credentials(&text));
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
                    self.0.add_credentials(&masked);
                    for source in template.sources() {
                        if let Source::Inline(value) = source {
                            self.0.add(String::from_utf8_lossy(value.expose()).trim());
                        }
                    }
                    for text in texts() {
                        let filled = text.lines().filter(|line| !masked.lines().any(|shown| shown == *line));
                        filled.filter_map(last_string).for_each(|value| self.0.add(&value));
                    }
                }
                Content::Text(text) | Content::AwaitingDns { text, .. } => self.0.add_possible_credentials(text),
                Content::Secret(_) if path.name().ends_with(".env") => {
                    let variables = texts().flat_map(|text| variables(&text));
                    let secrets = variables.filter(|(name, value)| is_secret_variable(name, value));
                    secrets.for_each(|(_, value)| self.0.add_secret_text(&value));
                    texts().filter(|text| !text.starts_with(BANNER)).for_each(|text| self.0.add_secret_text(&text));
                }
                Content::Secret(_) | Content::Sourced { .. } | Content::Stored(_)
                    if file.content.is_secret() || is_private_copy =>
                {
                    texts().for_each(|text| self.0.add_secret_text(&text));
                }
                content if content.is_secret() => texts().for_each(|text| self.0.add_possible_credentials(&text)),
                _ => {}
            }
        }
        for unit in plan.units.values() {
            if let UnitSource::Text(text) = &unit.source {
                self.0.add_possible_credentials(text);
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
            self.0.add_possible_credentials(&text.unwrap_or_default());
        }
        plan.downloads
            .values()
            .flat_map(|download| &download.urls)
            .for_each(|url| self.0.add_possible_credentials(url));
    }

    pub(crate) fn hide_known(&self, text: &str) -> String {
        self.0.hide_known(text)
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.0.redact(text)
    }
}

/// The quoted value that a line of a template ends in.
fn last_string(line: &str) -> Option<String> {
    line.match_indices('"').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok())
}
