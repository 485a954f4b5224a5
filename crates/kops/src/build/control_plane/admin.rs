//! kubectl, and a kubeconfig for whoever logs in.

use nodeup_plan::{Cloud, File};
use nodeup_types::{Access, Mode};

use crate::build::builder::Builder;
use crate::build::certificates::{ADMINS, Request};
use crate::distribution::Project;

pub(super) fn build(builder: &mut Builder<'_>) {
    builder.install("kubectl", builder.os.tools_bin().join("kubectl"), None);
    let kubeconfig = builder.kubeconfig("kubecfg", Request::client("kubecfg").in_group(ADMINS));
    builder.file("/var/lib/kubectl/kubeconfig", kubeconfig.clone());

    let Some([owner, group, home]) = administrator(builder) else { return };
    let Some(directory) = builder.path(format!("{home}/.kube")) else { return };
    let (owner, group) = (owner.to_owned(), group.to_owned());
    builder.file(directory.join("config"), File { owner: owner.clone(), group: group.clone(), ..kubeconfig });
    builder.directory(&directory);
    builder.plan.directory_access.insert(directory, Access { mode: Mode::from_bits(0o700), owner, group });
}

/// Returns the name, group and home of the image's default account, the only one that gets the admin kubeconfig.
fn administrator<'a>(builder: &Builder<'a>) -> Option<[&'a str; 3]> {
    let facts = builder.facts;
    let root = Some(["root", "root", "/root"]);
    let (usual, otherwise) = match builder.os.project {
        _ if builder.boot.cloud == Cloud::Azure => (builder.node.azure_admin.as_str(), None),
        Project::Debian => ("admin", root),
        Project::Ubuntu => ("ubuntu", root),
        Project::CentOs => ("centos", None),
        Project::Rhel | Project::Amazon => ("ec2-user", None),
        Project::Rocky => ("rocky", None),
        Project::Flatcar => ("core", None),
        Project::Fedora | Project::Cos => return None,
    };
    let exists = facts.login_user == usual && !facts.login_home.is_empty();
    exists.then_some([usual, &facts.login_group, &facts.login_home]).or(otherwise)
}
