//! Users and groups, read from `/etc/passwd` and `/etc/group`. The C library's lookup is not used, because it loads the
//! host's NSS modules, which crashes a static binary.

use std::process::Command;

use nodeup_types::{Account, Mode, NodePath};

use crate::program::{self, Program};
use crate::{Error, Owner, Root};

pub struct Accounts {
    users: Database,
    groups: Database,
}

struct Database {
    /// The name of the database for `getent`, which is also that of its file.
    name: &'static str,
    text: String,
    asks_getent: bool,
}

impl Accounts {
    pub fn read(root: &Root) -> Self {
        let read = |name| {
            let text = root.text(&NodePath::fixed("/etc").join(name)).unwrap_or_default();
            Database { name, text, asks_getent: root.is_machine() }
        };
        Self { users: read("passwd"), groups: read("group") }
    }

    /// Only root can make another user the owner of a file.
    pub fn can_set_owners() -> bool {
        nix::unistd::geteuid().is_root()
    }

    pub fn owner(&self, user: &str, group: &str, path: &NodePath) -> Result<Owner, Error> {
        let missing = |kind: &str, name: &str| {
            Error::Failed(format!(
                "cannot write {path}: there is no {kind} `{name}`; create it first, or give a number"
            ))
        };
        Ok(Owner {
            user: self.users.id(user).ok_or_else(|| missing("user", user))?,
            group: self.groups.id(group).ok_or_else(|| missing("group", group))?,
        })
    }

    /// Whether the user still has to be created. Fails if its name or its ID belongs to another account.
    pub fn needs_creating(&self, name: &str, account: &Account) -> Result<bool, Error> {
        let uid = account.uid;
        let holder = entries(&self.users.text).find(|(_, id)| *id == uid).map(|(holder, _)| holder);
        let (cause, whose) = match (self.users.id(name), holder) {
            (Some(id), _) if id == uid => return Ok(false),
            (None, None) => return Ok(true),
            (Some(id), _) => (format!("it has {id}"), name),
            (None, Some(holder)) => (format!("{holder} has that"), holder),
        };
        Err(Error::Failed(format!(
            "the user {name} needs the ID {uid}, but {cause}; change it with `usermod --uid ID {whose}`"
        )))
    }

    /// Treats a user that is about to be created as existing. Returns the lines to add, each with its database.
    pub fn assume_created(&mut self, name: &str, account: &Account) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        let gid = self.groups.id(name).unwrap_or_else(|| {
            let is_free = |gid: &u32| entries(&self.groups.text).all(|(_, id)| id != *gid);
            let gid = (account.uid..u32::MAX).find(is_free).unwrap_or(account.uid);
            lines.extend([("group", format!("{name}:x:{gid}:\n")), ("gshadow", format!("{name}:!::\n"))]);
            self.groups.text += &format!("\n{name}:x:{gid}:");
            gid
        });
        let entry = format!("{name}:x:{}:{gid}::{}:{}\n", account.uid, home(name, account), account.shell);
        self.users.text += &format!("\n{entry}");
        lines.extend([("shadow", format!("{name}:!:::::::\n")), ("passwd", entry)]);
        lines
    }

    /// Creates a user and its group. On a running machine this calls useradd, which locks the databases.
    pub async fn add(root: &Root, name: &str, account: &Account) -> Result<(), Error> {
        let mut accounts = Self::read(root);
        if !root.is_machine() {
            return accounts
                .assume_created(name, account)
                .iter()
                .try_for_each(|(database, line)| append(root, database, line));
        }
        let group = accounts.groups.id(name).map_or("--user-group".into(), |gid| format!("--gid={gid}"));
        let (uid, home) = (account.uid.to_string(), home(name, account));
        let words = ["--uid", &uid, &group, "--no-create-home", "--home-dir", &home, "--shell", &account.shell, name];
        let ran = Program::new("useradd", words).run(program::SHORT_TIMEOUT).await?;
        ran.success().map(drop).map_err(|cause| {
            // useradd has the same exit status for a held lock as for a database that it cannot write.
            let kind = if ran.stderr.contains("cannot lock") { Error::Transient } else { Error::Failed };
            kind(format!("cannot add the user {name}: {cause}"))
        })
    }

    /// Returns the names of the user and the group, or the ID of one that has no name.
    pub fn names(&self, owner: Owner) -> (String, String) {
        (self.users.name_of(owner.user), self.groups.name_of(owner.group))
    }
}

fn home(name: &str, account: &Account) -> String {
    account.home.as_ref().map_or(format!("/home/{name}"), NodePath::to_string)
}

/// Adds a line to a database, unless it has that name already. A missing shadow database is not created.
fn append(root: &Root, database: &str, line: &str) -> Result<(), Error> {
    let path = NodePath::fixed("/etc").join(database);
    let (mut bytes, access) = (root.read(&path)?.unwrap_or_default(), root.access(&path));
    let name = line.split_inclusive(':').next().unwrap_or_default();
    let is_listed = bytes.split(|byte| *byte == b'\n').any(|known| known.starts_with(name.as_bytes()));
    if is_listed || (access.is_none() && database.ends_with("shadow")) {
        return Ok(());
    }
    bytes.extend(bytes.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    bytes.extend(line.bytes());
    let owner = if Accounts::can_set_owners() { access.map(|(_, owner)| owner) } else { None };
    let staged = root.stage(&path)?;
    staged.fill(bytes.as_slice(), access.map_or(Mode::PUBLIC, |(mode, _)| mode), owner)?;
    staged.commit()
}

impl Database {
    fn id(&self, name: &str) -> Option<u32> {
        let find = |text: &str| entries(text).find(|(known, _)| *known == name).map(|(_, id)| id);
        let from_getent = || {
            let output = self.asks_getent.then(|| Command::new("getent").args([self.name, name]).output())?.ok()?;
            find(&String::from_utf8_lossy(&output.stdout))
        };
        if name == "root" { Some(0) } else { name.parse().ok().or_else(|| find(&self.text)).or_else(from_getent) }
    }

    fn name_of(&self, id: u32) -> String {
        let name = entries(&self.text).find(|(_, known)| *known == id).map(|(name, _)| name);
        name.or((id == 0).then_some("root")).map_or_else(|| id.to_string(), str::to_owned)
    }
}

fn entries(text: &str) -> impl Iterator<Item = (&str, u32)> {
    text.lines().filter_map(|line| {
        let mut fields = line.split(':');
        Some((fields.next()?, fields.nth(1)?.parse().ok()?))
    })
}
