//! The API as a person reaches it: by the kubeconfig that kubectl would use, its login plugin included.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nodeup_cluster::{Api, CaBundle, Credential, Kubeconfig};
use nodeup_types::Secret;
use serde_json::{Value, json};

use crate::Failure;
use crate::config::read_whole;

pub fn api(given: Option<&Path>, context: Option<&str>) -> Result<Api, Failure> {
    let read = |path: PathBuf| match read_whole(&path) {
        Ok(text) => Ok((path, text)),
        Err(error) => {
            Err(Failure::Refused(format!("cannot read the kubeconfig {}: {error}; give --kubeconfig", path.display())))
        }
    };
    let paths = given.map_or_else(usual_paths, |path| vec![path.to_owned()]);
    let files = paths.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let refuse = |error: nodeup_cluster::Error| Failure::Refused(error.to_string());
    let kubeconfig = Kubeconfig::merge(&files, context).map_err(refuse)?;
    // A CA that cannot be read must not pass for none.
    let read = |file: &str| Some(read_whole(Path::new(file)).unwrap_or_default());
    let credential = kubeconfig.plugin().map_or_else(|| Ok(kubeconfig.credential(&read)), log_in)?;
    let ca = kubeconfig.ca(&read).map(|pem| CaBundle::parse(&pem, "the kubeconfig")).transpose().map_err(refuse)?;
    Ok(kubeconfig.connect(ca.as_ref(), credential).map_err(refuse)?.with_token_for("your kubeconfig"))
}

/// Those in `KUBECONFIG` that exist.
fn usual_paths() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let (found, missing): (Vec<_>, Vec<_>) =
        std::env::split_paths(&listed).filter(|path| path != Path::new("")).partition(|path| path.exists());
    let usual = vec![std::env::home_dir().unwrap_or_default().join(".kube/config")];
    [found, missing, usual].into_iter().find(|paths| !paths.is_empty()).unwrap_or_default()
}

/// Such as `aws eks get-token`. It may talk to the user.
fn log_in(plugin: &Value) -> Result<Credential, Failure> {
    let program = plugin["command"].as_str().unwrap_or_default();
    let mut command = Command::new(program);
    let list = |key: &str| plugin[key].as_array().into_iter().flatten();
    command.args(list("args").filter_map(Value::as_str));
    command.envs(list("env").filter_map(|variable| variable["name"].as_str().zip(variable["value"].as_str())));
    let is_interactive = std::io::IsTerminal::is_terminal(&std::io::stdin());
    let request =
        json!({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    let output = command
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output();
    let failure =
        |cause: String| Failure::Failed(format!("the login plugin {program} {cause}; see whether kubectl works"));
    let output = output.map_err(|error| failure(format!("cannot be run: {error}")))?;
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match ["token", "clientCertificateData", "clientKeyData"].map(|key| answer["status"][key].as_str()) {
        [Some(token), ..] => Ok(Credential::Token(Secret::new(token))),
        [_, Some(certificate), Some(key)] => Ok(Credential::Certificate(Secret::new(format!("{certificate}\n{key}")))),
        _ => Err(failure(format!("gave no credential ({})", output.status))),
    }
}
