//! The variables that logins, endpoints and proxies are read from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::process::Command;

/// It has no `Debug`, because its values may be secrets.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Returns the URL in the variable `name` without a trailing slash. If it has no scheme, it gets `scheme`.
    pub fn endpoint(&self, name: &str, scheme: &str) -> Option<String> {
        let url = self.get(name)?.trim_end_matches('/');
        Some(if url.contains("://") { url.into() } else { format!("{scheme}://{url}") })
    }

    /// Returns the URL of a metadata service. The cloud's own `variable` comes before `NODEUP_METADATA_URL`.
    pub fn metadata_url(&self, variable: Option<&str>) -> String {
        let url = variable.into_iter().chain(["NODEUP_METADATA_URL"]).find_map(|name| self.endpoint(name, "http"));
        url.unwrap_or_else(|| "http://169.254.169.254".into())
    }

    /// The proxy that a Go program with these variables takes to an https server.
    pub fn proxy_for(&self, server: &str) -> Option<String> {
        let direct = crate::NoProxy::parse(self.first(&["NO_PROXY", "no_proxy"]).unwrap_or_default());
        let proxy = self.endpoint("HTTPS_PROXY", "http").or_else(|| self.endpoint("https_proxy", "http"));
        proxy.filter(|_| server.parse().is_ok_and(|url| !direct.covers(&url)))
    }

    /// The variables whose names start with `prefix`, by the rest of their names.
    pub(crate) fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().filter_map(move |name| Some((name.strip_prefix(prefix)?, self.get(name)?)))
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The path in the variable `name`, or else `default` in the home directory.
    pub(crate) fn path(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(PathBuf::from(self.get("HOME")?).join(default)))
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0);
        command
    }
}

impl Extend<(String, String)> for Environment {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, variables: I) {
        self.0.extend(variables);
    }
}

/// The last value of a name wins.
impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
