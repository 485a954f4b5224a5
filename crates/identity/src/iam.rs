//! A login as the instance's IAM role. The kubeconfig and the CA are files of the plan, so nothing has to be fetched.

use nodeup_cluster::{CaBundle, Kubeconfig};
use nodeup_host::Root;
use nodeup_plan::{Join, Plan, Tree};

use crate::{Error, read_file};

/// The kubeconfig with the IAM login and its CA, as they are once the plan is applied.
pub fn planned_kubeconfig(root: &Root, plan: &Plan, join: &Join) -> Result<(Kubeconfig, CaBundle), Error> {
    let layout = plan.layout();
    let read = |path: &str| layout.text(&path.parse().ok()?).map(String::into_bytes).or_else(|| read_file(root, path));
    let path = join.iam_kubeconfig().unwrap_or(&join.kubeconfig).as_str();
    let kubeconfig = Kubeconfig::parse(&read(path).unwrap_or_default(), path)?;
    let ca = CaBundle::parse(&kubeconfig.ca(&read).unwrap_or_default(), "spec.cluster.certificateAuthority")?;
    Ok((kubeconfig, ca))
}
