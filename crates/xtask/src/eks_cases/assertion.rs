//! A case's assertions about a render.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::difference::{Difference, at, between, keys};
use super::meaning;

const ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
const ARGUMENTS: &str = "NODEADM_KUBELET_ARGS";

/// What `nodeup render --output json` prints.
pub(super) struct Render(pub(super) Value);

pub(super) fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Render {
    fn entry(&self, section: &str, key: &str, name: &str) -> Option<&Value> {
        elements(&self.0[section]).find(|entry| entry[key] == name)
    }

    fn content(&self, path: &str) -> Result<&str> {
        let content = self.entry("files", "path", path).and_then(|file| file["content"].as_str());
        content.with_context(|| format!("the render has no content for {path}"))
    }

    pub(super) fn meaning(&self, path: &str) -> Result<Value> {
        meaning::of_file(path, self.content(path)?).with_context(|| format!("cannot read the rendered {path}"))
    }

    pub(super) fn check(&self, assertion: &Value) -> Result<Vec<Difference>> {
        if let Some(path) = assertion["path"].as_str() {
            return self.check_file(path, assertion);
        }
        let mut found = Vec::new();
        for (kind, subjects) in assertion.as_object().context("an assertion is not a map")? {
            match kind.as_str() {
                "flags" | "noFlags" => {
                    let environment = self.meaning(ENVIRONMENT)?;
                    let given = meaning::flags(&meaning::words(environment[ARGUMENTS].as_str().unwrap_or_default())?);
                    for (name, value) in meaning::flags(&keys(subjects)) {
                        let expected = (kind == "flags").then_some(&value);
                        found.extend(between(ENVIRONMENT, std::slice::from_ref(&name), expected, given.get(&name)));
                    }
                }
                "mounts" | "noMounts" => {
                    for path in keys(subjects) {
                        let is_mounted = json!(self.entry("mounts", "path", &path).is_some());
                        found.extend(between(&path, &[], Some(&json!(kind == "mounts")), Some(&is_mounted)));
                    }
                }
                "hosts" => {
                    let set = |addresses: &Value| json!(BTreeSet::from_iter(keys(addresses)));
                    for (name, addresses) in subjects.as_object().context("`hosts` is not a map")? {
                        let got = self.entry("hosts", "hostname", name).map(|host| set(&host["addresses"]));
                        let name = std::slice::from_ref(name);
                        found.extend(between("/etc/hosts", name, Some(&set(addresses)), got.as_ref()));
                    }
                }
                "unchecked" => {}
                _ => bail!("{assertion} is of no known kind"),
            }
        }
        Ok(found)
    }

    fn check_file(&self, path: &str, assertion: &Value) -> Result<Vec<Difference>> {
        let (keys, is_absent) = (keys(&assertion["at"]), assertion["absent"] == true);
        Ok(match (assertion.get("text"), assertion.get("equals")) {
            (Some(text), None) => between(path, &[], Some(text), Some(&self.content(path)?.into())),
            (None, None) if is_absent && keys.is_empty() => between(path, &[], None, self.entry("files", "path", path)),
            (None, expected) if is_absent != expected.is_some() => {
                let expected = expected.cloned().map(meaning::of_value);
                between(path, &keys, expected.as_ref(), at(&self.meaning(path)?, &keys))
            }
            _ => bail!("{assertion} is of no known kind"),
        })
    }
}
