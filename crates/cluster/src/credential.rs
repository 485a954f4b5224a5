//! What a client logs in with, and the exec plugin of a kubeconfig, such as `aws eks get-token`, that may give it.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_host::program::{LONG_TIMEOUT, Program, quote};
use nodeup_types::{Redactor, Secret};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::sync::Mutex;

use crate::json::{items, text};
use crate::{Endpoint, Error};

const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(30);
/// An answer is used for this long, unless it expires sooner.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub enum Credential {
    Anonymous,
    Token(Secret),
    /// A certificate and its key, in PEM.
    Certificate(Secret),
    /// It is run when a request needs one of the others.
    Plugin(Arc<Plugin>),
}

impl Credential {
    pub(crate) fn identity(&self) -> Option<&[u8]> {
        if let Self::Certificate(pem) = self { Some(pem.expose()) } else { None }
    }
}

pub struct Plugin {
    settings: Value,
    cluster: Value,
    /// None for an operator's plugin, which has the operator's environment and may talk to the terminal.
    environment: Option<Vec<(String, String)>>,
    answer: Mutex<Option<(Credential, SystemTime)>>,
}

/// Its arguments and variables may hold secrets.
impl std::fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.program())
    }
}

impl Plugin {
    pub(crate) fn new(settings: Value, endpoint: &Endpoint, ca: Option<Vec<u8>>) -> Self {
        let cluster = json!({
            "server": endpoint.server,
            "tls-server-name": endpoint.tls_server_name,
            "proxy-url": endpoint.proxy_url.as_ref().map(|url| String::from_utf8_lossy(url.expose())),
            "certificate-authority-data": ca.map(|ca| STANDARD.encode(ca)),
        });
        Self { settings, cluster, environment: None, answer: Mutex::default() }
    }

    /// Runs it as a service would: with these further variables, no terminal and a short deadline.
    pub fn unattended(self, environment: Vec<(String, String)>) -> Self {
        Self { environment: Some(environment), ..self }
    }

    /// A token or a certificate. Requests that are made together share one run.
    pub async fn credential(&self) -> Result<Credential, Error> {
        let mut answer = self.answer.lock().await;
        match answer.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            Some((credential, _)) => Ok(credential.clone()),
            None => {
                let failed = |cause| Error::Plugin { program: self.program(), cause };
                Ok(answer.insert(self.run().await.map_err(failed)?).0.clone())
            }
        }
    }

    /// The cluster that it makes tokens for, if it is `aws eks get-token` or nodeup in its place.
    pub(crate) fn eks_cluster(&self) -> Option<&str> {
        let arguments = Vec::from_iter(self.settings["args"].as_array()?.iter().filter_map(Value::as_str));
        let named = arguments.windows(2).find(|pair| matches!(pair[0], "--cluster-name" | "--cluster-id"));
        named.map(|pair| pair[1]).filter(|_| arguments.contains(&"get-token"))
    }

    fn program(&self) -> String {
        text(&self.settings["command"])
    }

    async fn run(&self) -> Result<(Credential, SystemTime), String> {
        let (settings, name) = (&self.settings, self.program());
        let arguments = items(&settings["args"]).filter_map(Value::as_str);
        let (program, timeout) = match &self.environment {
            Some(variables) => (Program::user_defined(&name, arguments).environment(variables), UNATTENDED_TIMEOUT),
            None => (Program::interactive(&name, arguments), LONG_TIMEOUT),
        };
        let mut spec = json!({"interactive": self.environment.is_none() && std::io::stdin().is_terminal()});
        if settings["provideClusterInfo"] == true {
            spec["cluster"] = self.cluster.clone();
        }
        let request = json!({"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": spec});
        let own: Vec<_> = items(&settings["env"]).map(|it| (text(&it["name"]), text(&it["value"]))).collect();
        let program = program.environment(&own).environment(&[("KUBERNETES_EXEC_INFO", request.to_string())]);
        let ran = program.run(timeout).await.map_err(|error| error.to_string())?;

        let status = serde_json::from_slice::<Value>(&ran.output).unwrap_or_default().get("status").cloned();
        let status = status.filter(|_| ran.status.success()).unwrap_or_default();
        let field = |key: &str| status[key].as_str().filter(|text| !text.is_empty());
        let credential = match ["token", "clientCertificateData", "clientKeyData"].map(field) {
            [Some(token), ..] => Credential::Token(Secret::new(token)),
            [_, Some(certificate), Some(key)] => Credential::Certificate(Secret::new(format!("{certificate}\n{key}"))),
            _ => {
                let mut redactor = Redactor::default();
                redactor.add_secret_text(&String::from_utf8_lossy(&ran.output));
                for (name, value) in own.iter().chain(self.environment.iter().flatten()) {
                    redactor.add_possible_credentials(&format!("{name}={value}"));
                }
                return Err(format!("it ended with {}{}", ran.status, quote(&redactor.redact(&ran.stderr))));
            }
        };
        let expiry = field("expirationTimestamp").and_then(|time| OffsetDateTime::parse(time, &Rfc3339).ok());
        let latest = SystemTime::now() + KEPT_FOR;
        Ok((credential, expiry.map_or(latest, |expiry| latest.min(expiry.into()))))
    }
}
