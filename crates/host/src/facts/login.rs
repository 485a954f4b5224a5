//! The account that people log in with.

use nodeup_plan::Facts;
use nodeup_types::NodePath;

use crate::{Accounts, Owner, Root};

/// Records the account that people log in with: the one with this name, or else the only regular user.
pub fn look_up_login(root: &Root, name: &str, facts: &mut Facts) {
    if let Some([user, gid, home]) = login(&root.text(&NodePath::fixed("/etc/passwd")).unwrap_or_default(), name) {
        let owner = Owner { user: 0, group: gid.parse().unwrap_or_default() };
        facts.login_user = user;
        facts.login_group = Accounts::read(root).names(owner).1;
        facts.login_home = home;
    }
}

/// Returns the account that the cloud images of a distribution come with.
pub(super) fn default_login(os_id: &str) -> &str {
    match os_id {
        "debian" => "admin",
        "rhel" | "amzn" => "ec2-user",
        "flatcar" | "fedora-coreos" => "core",
        other => other,
    }
}

/// Returns the name, group ID and home directory of the login account.
fn login(passwd: &str, default: &str) -> Option<[String; 3]> {
    let accounts: Vec<[&str; 7]> =
        passwd.lines().filter_map(|line| line.split(':').collect::<Vec<_>>().try_into().ok()).collect();
    let is_regular_user = |[_, _, uid, .., shell]: &&[&str; 7]| {
        uid.parse().is_ok_and(|uid: u32| (1000..60000).contains(&uid)) && shell.ends_with("sh")
    };
    let regular_users: Vec<_> = accounts.iter().filter(is_regular_user).collect();
    let only = if let [only] = regular_users[..] { Some(only) } else { None };
    let [name, _, _, gid, _, home, _] = accounts.iter().find(|[name, ..]| *name == default).or(only)?;
    Some([name, gid, home].map(|field| (*field).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_is_the_default_account_or_the_only_regular_user() {
        let passwd =
            "root:x:0:0::/root:/bin/bash\nsvc:x:1001:1::/:/sbin/nologin\nann:x:1000:100::/home/ann:/bin/bash\n";
        assert_eq!(login(passwd, "ubuntu").unwrap(), ["ann", "100", "/home/ann"]);
        let passwd = format!("{passwd}admin:x:1002:1002::/home/admin:/bin/sh\n");
        assert_eq!(login(&passwd, default_login("debian")).unwrap()[0], "admin");
        assert_eq!(login(&passwd, "ubuntu"), None);
    }
}
