//! One call of kubeadm.

use nodeup_host::program::{LONG_TIMEOUT, Program, quote};
use nodeup_host::{Lock, Root};
use nodeup_types::{Mode, NodePath, Redactor};
use serde_json::Value;

use crate::Error;
use crate::documents::Secrets;

/// It is private, and does not outlast a boot.
pub(crate) const SCRATCH: &str = "/run/nodeup/kubeadm";

pub(crate) struct Command<'a> {
    root: &'a Root,
    program: &'a NodePath,
    lock: &'a Lock,
    words: String,
    flags: Vec<String>,
    documents: Vec<Value>,
    variables: Vec<(String, String)>,
    redactor: Redactor,
}

impl<'a> Command<'a> {
    pub(crate) async fn lock(root: &Root) -> Result<Lock, Error> {
        Ok(Lock::acquire(root, &NodePath::fixed(SCRATCH), LONG_TIMEOUT).await?)
    }

    pub(crate) fn new(root: &'a Root, program: &'a NodePath, lock: &'a Lock, words: &str) -> Self {
        let (flags, documents, variables, redactor) = Default::default();
        Self { root, program, lock, words: words.into(), flags, documents, variables, redactor }
    }

    pub(crate) fn hiding(mut self, secrets: &Secrets) -> Self {
        for secret in secrets.token.iter().chain(&secrets.certificate_key) {
            self.redactor.add(String::from_utf8_lossy(secret.expose()).trim());
        }
        self
    }

    pub(crate) fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Hidden phases have no subcommand, so a whole command is run with the other phases skipped.
    pub(crate) fn skipping(self, phases: &[&str]) -> Self {
        self.flag(format!("--skip-phases={}", phases.join(",")))
    }

    /// A phase of `kubeadm init` then writes its files beneath this directory, and nothing else.
    pub(crate) fn dry_run_in(mut self, directory: &NodePath) -> Self {
        self.variables.push(("KUBEADM_INIT_DRYRUN_DIR".into(), directory.to_string()));
        self.flag("--dry-run")
    }

    /// They go in a private file, since they may hold secrets.
    pub(crate) fn with_config(self, documents: impl Into<Vec<Value>>) -> Self {
        Self { documents: documents.into(), ..self }.flag(format!("--config={SCRATCH}/config.yaml"))
    }

    pub(crate) async fn run(self) -> Result<(), Error> {
        self.output().await.map(drop)
    }

    /// kubeadm has a deadline for each of its own waits.
    pub(crate) async fn output(self) -> Result<String, Error> {
        let config = NodePath::fixed(SCRATCH).join("config.yaml");
        let text = Vec::from_iter(self.documents.iter().map(Value::to_string)).join("\n---\n");
        self.root.write(&config, format!("---\n{text}\n").as_bytes(), Mode::PRIVATE)?;
        // kubeadm would copy a proxy's variables into the static pods, and looks for the kubelet in PATH.
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut variables = self.variables;
        variables
            .extend(names.filter(|name| name.to_lowercase().ends_with("_proxy")).map(|name| (name, String::new())));
        let directory = self.program.parent().map(|directory| directory.to_string()).unwrap_or_default();
        let path = format!("{directory}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        variables.extend([("PATH".into(), path), ("KUBECONFIG".into(), String::new())]);

        let arguments = self.words.split(' ').chain(self.flags.iter().map(String::as_str));
        let program = Program::new(self.program.as_str(), arguments).environment(&variables).holding(self.lock)?;
        let output = program.run(LONG_TIMEOUT).await;
        self.root.remove(&config)?;
        let output = output?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.output).into());
        }
        let cause = quote(&self.redactor.redact(&output.stderr));
        Err(Error::Failed(format!("`kubeadm {}` failed with {}{cause}", self.words, output.status)))
    }
}
