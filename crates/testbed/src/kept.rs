//! Keeping a cluster up to explore. Its owner stays in the foreground, and other processes find it on disk.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::cluster::{Cluster, as_admin};
use super::node::enter;
use super::prerequisites::prepare;
use super::sandbox::{clusters_dir, on_network_of, sweep};
use super::wait::{TIMEOUT, wait_for};

/// The file in a cluster's directory that says it is kept. Removing it asks the owner to finish.
const MARKER: &str = "kept";

impl Cluster {
    /// Prints how to explore the cluster, then blocks until `cargo xtask testbed down`. Ctrl-C ends it as well.
    /// The nodes that the caller still holds stay up with it.
    pub fn keep(&self) -> Result<()> {
        let marker = self.dir().join(MARKER);
        fs::write(&marker, "")?;
        println!(
            "Cluster {} stays up until Ctrl-C. In another terminal, as root:\n  \
             cargo xtask testbed shell\n  cargo xtask testbed kubectl get nodes\n  cargo xtask testbed down",
            self.id()
        );
        while marker.exists() {
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }
}

/// A cluster that another process [keeps](Cluster::keep).
pub struct KeptCluster {
    dir: PathBuf,
}

impl KeptCluster {
    /// Finds the kept cluster with this ID or, without one, the only one there is.
    pub fn find(id: Option<&str>) -> Result<Self> {
        // The pids that a dead cluster recorded may be other processes' by now.
        sweep()?;
        let clusters = clusters_dir()?;
        let mut kept = names_in(clusters.clone())?;
        kept.retain(|name| clusters.join(name).join(MARKER).exists() && id.is_none_or(|id| id == name));
        match &kept[..] {
            [only] => Ok(Self { dir: clusters.join(only) }),
            [] => bail!("no such cluster is being kept; start one with `cargo xtask testbed up`"),
            several => bail!("several clusters are kept; choose one of {} with --cluster", several.join(", ")),
        }
    }

    /// A command that runs `program` in the named node or, without a name, in the first.
    pub fn node_command(&self, node: Option<&str>, program: &str) -> Result<Command> {
        let boots = self.dir.join("boots");
        let running = names_in(boots.clone())?;
        let found = running.iter().find(|name| node.is_none_or(|node| node == *name));
        let name = found.with_context(|| format!("no such node is running; the nodes are: {}", running.join(", ")))?;
        Ok(enter(&boots.join(name), program))
    }

    /// kubectl, as the administrator, in the caller's directory.
    pub fn kubectl(&self) -> Result<Command> {
        let keeper = fs::read_to_string(self.dir.join("keeper.pid"))?.parse()?;
        let mut kubectl = as_admin(on_network_of(keeper, &prepare()?.kubectl.path), &self.dir);
        kubectl.current_dir(std::env::current_dir()?);
        Ok(kubectl)
    }

    /// Asks the owner to finish, and waits until nothing is left.
    pub fn down(self) -> Result<()> {
        fs::remove_file(self.dir.join(MARKER))?;
        wait_for("the cluster to go down", TIMEOUT, || {
            ensure!(!self.dir.exists(), "its owner has not let go of it; press Ctrl-C there");
            Ok(())
        })
    }
}

fn names_in(dir: PathBuf) -> Result<Vec<String>> {
    let names = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
