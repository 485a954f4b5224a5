//! A temporary root that looks like a running machine to nodeup.
//!
//! It cannot reach the host. The root is a tmpfs that holds no directory of the host's and no device, its `/proc`
//! and `/sys` are plain files, its network is a loopback of its own, and nodeup is root only in a user namespace.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sched::{CloneFlags, unshare};
use nodeup_testbed::Authority;
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::{Run, SYSTEM_PATH};
use serde_json::json;

use crate::configs;
use crate::manager::Manager;
use crate::servers::{Observer, Servers, Shared};
use crate::tree::{Tree, place};

const NODEUP: &str = env!("CARGO_BIN_EXE_nodeup");
const TOOLS: [Tool; 4] = [
    Tool { file: "strace", package: "strace" },
    Tool { file: "faketime", package: "faketime" },
    Tool { file: "ip", package: "iproute2" },
    Tool { file: "mount", package: "mount" },
];
const FILES: [(&str, &str); 11] = [
    ("/dev/null", ""),
    ("/etc/group", "root:x:0:\n"),
    ("/etc/issue", "the OS's issue"),
    ("/etc/motd", "the OS's motd"),
    ("/etc/os-release", "ID=debian\nVERSION_ID=13\n"),
    ("/etc/passwd", "root:x:0:0::/root:/bin/bash\n"),
    ("/proc/sys/kernel/random/boot_id", configs::BOOT_ID),
    ("/proc/sys/net/bridge/bridge-nf-call-ip6tables", "1"),
    ("/proc/sys/net/bridge/bridge-nf-call-iptables", "1"),
    ("/proc/sys/net/ipv4/ip_forward", "1"),
    ("/sys/module/overlay/refcnt", ""),
];
const DIRECTORIES: [&str; 6] =
    ["/etc/systemd/system", "/run/systemd/system", "/run/systemd/units", "/sockets", "/var/cache", "/var/lib"];

pub(crate) struct Machine {
    pub(crate) root: PathBuf,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) tree: Tree,
    pub(crate) manager: Manager,
}

pub(crate) struct RunResult {
    /// The exit status as a shell reports it.
    pub(crate) status: i32,
    pub(crate) log: String,
}

impl RunResult {
    #[track_caller]
    pub(crate) fn exits(self, status: i32, words: &str) -> Self {
        assert!(self.status == status && self.log.contains(words), "status {}:\n{}", self.status, self.log);
        self
    }
}

pub(crate) fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH);
    command
}

impl Machine {
    /// `work` runs on a thread with its own mounts and network, which end with it.
    pub(crate) fn bare<T: Send>(work: impl FnOnce(&Self) -> T + Send) -> T {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| host_tools::require(&TOOLS).unwrap());
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let inside = || {
            unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).unwrap();
            tool("mount").args(["--make-rprivate", "/"]).text().unwrap();
            tool("mount").args(["-t", "tmpfs", "-o", "size=16m,nodev,mode=755", "tmpfs"]).arg(&root).text().unwrap();
            tool("ip").args(["link", "set", "lo", "up"]).text().unwrap();
            let machine =
                Self { shared: Arc::new(Mutex::new(Shared { root: root.clone(), ..Shared::default() })), root };
            let _servers = machine.populate();
            work(&machine)
        };
        thread::scope(|scope| scope.spawn(inside).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Runs `work` on a machine that has joined with the old config.
    pub(crate) fn joined<T: Send>(work: impl FnOnce(&Self) -> T + Send) -> T {
        Self::bare(|machine| {
            machine.run(configs::OLD).exits(0, "");
            work(machine)
        })
    }

    fn populate(&self) -> Servers {
        DIRECTORIES.iter().for_each(|path| fs::create_dir_all(self.place(path)).unwrap());
        FILES.iter().for_each(|(path, content)| self.write(path, content));
        symlink("/sockets", self.place("/run/containerd")).unwrap();
        for program in [NODEUP, "/bin/bash"] {
            let libraries = tool("ldd").arg(program).text().unwrap();
            libraries.split_whitespace().filter(|word| word.starts_with('/')).for_each(|file| self.copy(file, file));
        }
        self.copy("/bin/bash", "/bin/bash");
        self.copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/systemctl.sh"), "/bin/systemctl");
        self.write("/bin/nodeup", "");
        bind_read_only(Path::new(NODEUP), &self.place("/bin/nodeup"));

        let ca = Authority::new("ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        self.write("/etc/ssl/certs/ca-certificates.crt", ca.pem());
        configs::all(&ca.pem()).iter().for_each(|(name, text)| self.write(&format!("/configs/{name}"), text));
        self.shared().manager.kubeconfig = kubeconfig(&ca, "node1");
        Servers::start(self.shared.clone(), &ca.server("api", vec!["127.0.0.1".into()]).unwrap())
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    pub(crate) fn place(&self, path: &str) -> PathBuf {
        place(&self.root, path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.place(path).parent().unwrap()).unwrap();
        fs::write(self.place(path), content).unwrap();
    }

    pub(crate) fn copy(&self, host_file: &str, path: &str) {
        self.write(path, "");
        fs::copy(host_file, self.place(path)).unwrap();
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let shared = self.shared();
        Snapshot { tree: Tree::read(&self.root), manager: shared.manager.clone() }
    }

    pub(crate) fn restore(&self, snapshot: &Snapshot) {
        snapshot.tree.restore(&self.root);
        self.shared().manager = snapshot.manager.clone();
    }

    pub(crate) fn run(&self, arguments: &str) -> RunResult {
        self.run_under(&[], arguments)
    }

    pub(crate) fn observed_by<T>(&self, observer: Observer, work: impl FnOnce() -> T) -> T {
        self.shared().observer = Some(observer);
        let result = work();
        self.shared().observer = None;
        result
    }

    /// `wrapper`, such as strace, is a program of the host's, and runs outside the root.
    pub(crate) fn run_under(&self, wrapper: &[String], arguments: &str) -> RunResult {
        let mut command = tool("unshare");
        // PID 1 is immune to signals, so that is a shell. When it exits, every process that nodeup started is killed.
        command.args(["--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--ipc"]);
        command.args(["sh", "-c", "\"$@\"; exit", "init"]).args(wrapper);
        command.args(["unshare", "--map-root-user", "--wd=/", "--root"]).arg(&self.root);
        let output = command.arg("/bin/nodeup").args(arguments.split_whitespace()).output().unwrap();
        let log = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        RunResult { status: output.status.code().unwrap(), log }
    }
}

/// What the kubelet of this Node writes once it has joined.
pub(crate) fn kubeconfig(ca: &Authority, node: &str) -> String {
    let client = ca.client(&format!("system:node:{node}"), "system:nodes").unwrap();
    let cluster = json!({"server": "https://127.0.0.1:6443", "certificate-authority": "/etc/kubernetes/pki/ca.crt"});
    let user = json!({
        "client-certificate-data": STANDARD.encode(client.certificate.pem()),
        "client-key-data": STANDARD.encode(client.key.serialize_pem()),
    });
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    });
    kubeconfig.to_string()
}

pub(crate) fn bind_read_only(source: &Path, target: &Path) {
    tool("mount").args(["--bind", "-o", "ro"]).args([source, target]).text().unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn nodeup_sees_nothing_of_the_host() {
    Machine::bare(|machine| {
        let facts = machine.run("facts -o json").exits(0, "\"interfaces\": {}").log;
        assert!(facts.contains("\"osVersionId\": \"13\""), "{facts}");
        for path in [NODEUP, "/proc/1/status", "/proc/sys/vm/swappiness", "/dev/zero"] {
            machine.run(&format!("validate --conf {path}")).exits(2, "No such file");
        }
    });
}
