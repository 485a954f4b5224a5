//! Reads the instance's user data, and nodeadm's `--config-source`.

use std::ffi::OsStr;
use std::path::Path;

use nodeup_cloud::Provider;
use nodeup_config::Input;
use nodeup_eks::{Cache, Layers};
use nodeup_host::Root;
use nodeup_plan::Cloud;

use super::Config;
use crate::config::location::{LAYERS, USER_DATA, files_in, read_file};
use crate::config::{Access, Nodeadm};
use crate::{Failure, Status};

pub(in crate::config) async fn read_user_data(layers: &mut Layers, access: Access<'_>) -> Result<(), Failure> {
    let bytes = Provider::new(Cloud::Aws, access.time_limit).user_data().await;
    let bytes =
        bytes.map_err(|error| Failure::Unavailable(Status::Failed, format!("cannot read the user data: {error}")))?;
    Ok(layers.add_user_data(Input { name: "user-data".into(), bytes })?)
}

/// Unlike a directory of native layers, it may be empty, and hidden files and extensions in capitals count.
pub(in crate::config) fn read_directory(layers: &mut Layers, directory: &Path) -> Result<(), Failure> {
    let is_config = |extension: &OsStr| LAYERS.iter().any(|it| extension.eq_ignore_ascii_case(it));
    let mut paths = files_in(directory)?.into_iter().filter(|path| path.extension().is_some_and(is_config));
    paths.try_for_each(|path| Ok(layers.add_file(read_file(&path)?)?))
}

/// A source may have no config, and the cache stands in if none has one.
pub(in crate::config) async fn read_as_nodeadm(
    locations: &[String],
    nodeadm: &Nodeadm,
    access: Access<'_>,
) -> Result<Config, Failure> {
    let mut layers = Layers::default();
    for location in locations {
        let path = Path::new(location);
        if location == USER_DATA {
            read_user_data(&mut layers, access).await?;
        } else if path.is_dir() {
            read_directory(&mut layers, path)?;
        } else {
            layers.add_file(read_file(path)?)?;
        }
    }
    let (root, path) = (access.engine.map_or(Root::machine(), |engine| engine.root().clone()), nodeadm.cache_path());
    let cache = path.as_ref().and_then(|path| Cache::parse(&root.read(path).ok()??));
    match cache.as_ref().zip(path) {
        _ if !layers.node_configs.is_empty() => {}
        Some((cache, path)) => layers.node_configs.push(cache.document(path.as_str())),
        None => return Err(no_config(layers, locations)),
    }
    Ok(Config::new(&layers, Some(nodeadm.clone()), cache))
}

pub(in crate::config) fn no_config(mut layers: Layers, locations: &[String]) -> Failure {
    let usual = "add one, or a MIME part with `Content-Type: application/node.eks.aws`";
    let remedy = layers.passed_over.pop().map_or(usual.into(), |it| format!("{}; {}", it.cause, it.remedy));
    Failure::Unavailable(Status::Refused, format!("there is no NodeConfig in {}; {remedy}", locations.join(" or ")))
}
