- {is: ok, files: [{path: /etc/a, content: ""}, {path: /etc/a.d/b, content: ""}, {path: /etc/a-b, content: ""}]}
- {is: ok, files: [{path: /etc/a, content: ""}, {path: /etc/a, content: "", roles: [gpu]}]}
- {is: error, says: "also written by files[0]", files: [{path: /etc/a, content: ""}, {path: /etc//a, content: ""}]}
- {is: error, says: "also written by files[0]", files: [{path: /usr/lib/a, content: ""}, {path: /lib/a, content: ""}]}
- {is: error, says: inside /etc/a, files: [{path: /etc/a, content: ""}, {path: /etc/a-b, content: ""}, {path: /etc/a/b/c, content: ""}]}
- {is: error, says: is a directory, files: [{path: /etc/a/b/c, content: ""}, {path: /etc/a-b, content: ""}, {path: /etc/a, content: ""}]}
- {is: error, says: is a directory, files: [{path: /etc/kubernetes/manifests, content: ""}]}
- {is: error, says: is a directory, files: [{path: /proc, content: ""}]}
- {is: error, says: is a directory, files: [{path: /, content: ""}]}
- {is: error, says: nodeup writes, files: [{path: /etc/containerd/config.toml, content: ""}]}
- {is: error, says: nodeup writes, files: [{path: /var/run/containerd/containerd.sock, content: ""}]}
- {is: error, says: "nodeup's own", files: [{path: /var/lib/nodeup/a, content: ""}]}
- {is: ok, sysctls: {vm.overcommit_memory: 1}, config: {protectKernelDefaults: true}}
- {is: warning, says: each time it starts, sysctls: {vm.overcommit_memory: 2}}
- {is: error, says: exits unless, sysctls: {kernel/panic: 0}, config: {protectKernelDefaults: "true"}}

# Files that their reader skips because of their names or places.
- {is: warning, says: NAME.conf, files: [{path: /etc/sysctl.d/90-mine, content: "vm.swappiness = 1"}]}
- {is: warning, says: NAME.rules, files: [{path: /etc/udev/rules.d/90-mine.conf, content: ""}]}
- {is: ok, files: [{path: /etc/sysctl.d/90-mine.conf, content: ""}, {path: /etc/sysctl.d/README, content: ""}]}
- {is: warning, says: end its name in .conf, flags: {config-dir: /etc/k.d}, files: [{path: /etc/k.d/a.yaml, content: "kind: KubeletConfiguration"}]}
- {is: warning, says: end its name in .conf, flags: {config-dir: /etc/k.d}, files: [{path: /etc/k.d/a/pods, content: "maxPods: 9"}]}
- {is: ok, flags: {config-dir: /etc/k.d}, files: [{path: /etc/k.d/a.yaml, content: "kind: CredentialProviderConfig"}, {path: /etc/k.d/README, content: "Note: a"}]}
- {is: warning, says: "add `config-dir: /etc/k.d`", files: [{path: /etc/k.d/a.conf, content: "kind: KubeletConfiguration"}]}
- {is: warning, says: move it to /etc/k.d, flags: {config-dir: /etc/k.d}, files: [{path: /etc/other.d/a.conf, content: "kind: KubeletConfiguration"}]}
- {is: warning, says: NAME.toml, files: [{path: /etc/containerd/conf.d/a.conf, content: "version = 3"}]}
- {is: warning, says: NAME.toml, files: [{path: /etc/containerd/conf.d/a/b.toml, content: "oom_score = 1"}]}
- {is: warning, containerd: 1.7.24, says: imports nothing, files: [{path: /etc/containerd/conf.d/a.toml, content: "oom_score = 1"}]}
- {is: ok, files: [{path: /etc/containerd/conf.d/a/runsc.toml, content: "[runsc_config]"}]}

# containerd's drop-ins are checked as `containerd.config` is.
- {is: error, says: not TOML, files: [{path: /etc/containerd/conf.d/a.toml, content: "password = hunter2"}]}
- {is: error, says: whole number, files: [{path: /etc/containerd/conf.d/a.toml, content: "oom_score = 'hunter2'"}]}
- {is: warning, says: "did you mean `oom_score`", files: [{path: /etc/containerd/conf.d/a.toml, content: "oomscore = 1"}]}
- {is: ok, files: [{path: /etc/containerd/conf.d/a.toml, content: "oomscore = 1", roles: [gpu]}]}
