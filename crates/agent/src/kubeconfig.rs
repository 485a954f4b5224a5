//! The API as a person reaches it: by the kubeconfig that kubectl would use, its login plugin included.

use std::path::{Path, PathBuf};

use nodeup_cluster::{Api, CaBundle, Kubeconfig};

use crate::Failure;
use crate::config::read_whole;

pub async fn api(given: Option<&Path>, context: Option<&str>) -> Result<Api, Failure> {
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
    let credential = match kubeconfig.plugin(&read) {
        Some(plugin) => {
            plugin.credential().await.map_err(|error| Failure::Failed(format!("{error}; see whether kubectl works")))?
        }
        None => kubeconfig.credential(&read),
    };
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
