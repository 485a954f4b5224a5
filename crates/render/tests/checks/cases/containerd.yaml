# $IMAGES and $RUNTIME stand for the table of that part of the CRI plugin in the version under test.
- {is: ok, toml: "oom_score = 0\n[debug]\nlevel = 'INFO'\n[timeouts]\n'io.containerd.timeout.shim.load' = '9s'"}
- {is: ok, toml: "[$IMAGES]\nmax_concurrent_downloads = 8\nimage_pull_progress_timeout = ''\n[$IMAGES.registry.mirrors]"}
- {is: ok, toml: "[$RUNTIME.cni]\nbin_dir = '/opt/other'"}
- {is: ok, containerd: 2.1.9, toml: "[grpc]\naddress = '/run/containerd/other.sock'"}
- {is: ok, toml: "[$IMAGES.registry]\nconfig_path = '/etc/containerd/certs.d:/etc/docker/certs.d'"}
- {is: ok, toml: "[plugins.'io.containerd.gc.v1.scheduler']\nschedule_delay = 0\nstartup_delay = '1s'"}
- {is: ok, toml: "[$IMAGES.registry]\nconfig_path = ''\nmirrors.'docker.io'.endpoint = ['https://m.test']"}
- {is: ok, toml: "[$IMAGES.registry.configs.'m.test'.auth]\nusername = 'a'\npassword = 'b'"}
- {is: ok, toml: "[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]\nplatform = 'linux'\nsnapshotter = 'native'"}
- is: ok
  toml: |
    [$RUNTIME.containerd]
    default_runtime_name = "nvidia"
    runtimes.nvidia = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "/bin/true", SystemdCgroup = true}}
    runtimes.kata = {runtime_type = "io.containerd.kata.v2", options = {ConfigPath = "/etc/kata.toml"}}
- {is: ok, containerd: 2.1.9, toml: "[$RUNTIME.cni]\nbin_dir = '/opt/other'\nbin_dirs = ['/opt/cni/bin']"}
- {is: ok, containerd: 2.1.9, toml: "[plugins.'io.containerd.gc.v1.scheduler']\npause_threshold = 0"}
- {is: ok, containerd: 1.7.24, toml: "[$RUNTIME]\nsystemd_cgroup = false"}

- {is: warning, says: "did you mean `max_concurrent_downloads`", toml: "[$IMAGES]\nmax_concurent_downloads = 8"}
- {is: warning, says: "did you mean `oom_score`", toml: "oomscore = 1"}
- {is: warning, says: "did you mean `io.containerd.nri.v1.nri`", really: ok, toml: "plugins.'io.containerd.nri.v1.nir'.disable = true"}
- {is: warning, says: "did you mean `SystemdCgroup`", really: ok, toml: "[$RUNTIME.containerd.runtimes.runc.options]\nsystemd_cgroup = true"}
- {is: warning, says: "no `runtime_type`", really: ok, toml: "[$RUNTIME.containerd.runtimes.other]\npod_annotations = ['a']"}
- {is: warning, containerd: 2.1.9, says: after 1.7, toml: "[$RUNTIME.containerd.runtimes.runc]\nruntime_root = '/a'"}
- {is: warning, containerd: 2.1.9, says: not a known key, toml: "[plugins.'io.containerd.grpc.v1.cri']\nsystemd_cgroup = true"}
- {is: warning, containerd: 2.1.9, says: after 1.7, toml: "[$IMAGES.registry.configs.'m.test'.tls]\ninsecure_skip_verify = true"}
- {is: warning, containerd: 2.1.9, says: "did you mean `overlayfs`", really: error, toml: "[$IMAGES]\nsnapshotter = 'overlay'"}
- {is: warning, containerd: 1.7.24, says: before 2.1, toml: "[$RUNTIME.cni]\nbin_dirs = ['/a']"}
- {is: warning, containerd: 1.7.24, says: cgroup drivers, toml: "[$RUNTIME.containerd.runtimes.runc.options]\nSystemdCgroup = false"}

- {is: error, says: whole number, toml: "[$IMAGES]\nmax_concurrent_downloads = '8'"}
- {is: error, says: boolean, toml: "[$RUNTIME]\nenable_selinux = 'true'"}
- {is: error, says: a string, toml: "[plugins.'io.containerd.grpc.v1.cri']\nstream_server_port = 10010"}
- {is: error, says: list of strings, toml: "[$RUNTIME]\ncdi_spec_dirs = '/etc/cdi'"}
- {is: error, says: a table, toml: "debug = true"}
- {is: error, says: a string, toml: "[root]\npath = '/a'"}
- {is: error, says: not a duration, toml: "[$IMAGES]\nimage_pull_progress_timeout = '5'"}
- {is: error, says: not a duration, toml: "[timeouts]\n'io.containerd.timeout.shim.load' = '1d'"}
- {is: error, says: not a duration, toml: "[plugins.'io.containerd.gc.v1.scheduler']\nstartup_delay = 'soon'"}
- {is: error, says: this level, toml: "debug.level = 'verbose'"}
- {is: error, says: "text, json", containerd: 1.7.24, toml: "debug.format = 'yaml'"}
- {is: error, says: the kubelet needs, toml: "disabled_plugins = ['cri']"}
- {is: error, says: the kubelet needs, toml: "disabled_plugins = ['io.containerd.grpc.v1.cri']"}
- {is: error, says: short name, toml: "disabled_plugins = ['zfs']"}
- {is: error, says: "did you mean `runc`", toml: "[$RUNTIME.containerd]\ndefault_runtime_name = 'runx'"}
- {is: error, says: registryMirrors, toml: "[$IMAGES.registry.mirrors.'docker.io']\nendpoint = ['https://m.test']"}
- {is: error, says: set both, toml: "[$RUNTIME.containerd.runtimes.runc]\nprivileged_without_host_devices_all_devices_allowed = true"}
- {is: error, containerd: 2.1.9, says: "with `bin_dirs`", toml: "[$RUNTIME.cni]\nbin_dirs = ['/a']\nbin_dir = '/b'"}
- {is: error, containerd: 2.1.9, says: "fifo, streaming", toml: "[$RUNTIME.containerd.runtimes.runc]\nio_type = 'named_pipe'"}
- {is: error, containerd: 1.7.24, says: runtime.v1.linux, toml: "[$RUNTIME]\nsystemd_cgroup = true"}
- {is: error, containerd: 1.7.24, says: NoPivotRoot, toml: "[$RUNTIME.containerd]\nno_pivot = true"}
- {is: error, containerd: 1.7.24, says: BinaryName, toml: "[$RUNTIME.containerd.runtimes.runc]\nruntime_engine = '/a'"}
- {is: error, containerd: 1.7.24, says: containerd.registries, toml: "[$IMAGES.registry.configs.'m.test'.tls]\ninsecure_skip_verify = true"}
- {is: error, containerd: 1.7.24, says: whole name, toml: "[plugins.linux]\nshim_debug = true"}
- {is: error, containerd: 1.7.24, says: io.containerd.grpc.v1.cri, toml: "[plugins.cri]\nenable_selinux = true"}
- {is: error, containerd: 1.7.24, says: decimal, toml: "[plugins.'io.containerd.gc.v1.scheduler']\npause_threshold = 0"}

# containerd starts with these, but no pod does.
- {is: error, really: ok, says: boolean, toml: "[$RUNTIME.containerd.runtimes.runc.options]\nSystemdCgroup = 'true'"}
- {is: error, really: ok, says: "no `runtime_type`", toml: "[$RUNTIME.containerd]\ndefault_runtime_name = 'a'\nruntimes.a.pod_annotations = []"}

# containerd drops a setting that is in the place of another version.
- {is: error, really: warning, containerd: 2.1.9, says: 'v1.images".pinned_images.sandbox', toml: "[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'a'"}
- {is: error, really: warning, containerd: 2.1.9, says: 'v1.images".snapshotter', toml: "[$RUNTIME.containerd]\nsnapshotter = 'native'"}
- {is: error, really: warning, containerd: 2.1.9, says: runc.sandboxer, toml: "[$RUNTIME.containerd.runtimes.runc]\nsandbox_mode = 'shim'"}
- {is: error, really: ok, containerd: 2.1.9, says: write grpc.uid, toml: "plugins.'io.containerd.server.v1.grpc'.uid = 1"}
- {is: error, really: ok, containerd: 1.7.24, says: 'cri".containerd.snapshotter', toml: "plugins.'io.containerd.cri.v1.images'.snapshotter = 'native'"}
- {is: ok, containerd: 2.3.0, toml: "metrics.address = ':1338'\ngrpc.tcp_tls_ca = '/a'"}
- {is: ok, containerd: 2.3.0, toml: "version = 3\nmetrics.address = ':1338'"}
- {is: ok, containerd: 2.3.0, toml: "debug.level = 'debug'\n[$RUNTIME]\nstats_collect_period = '1s'"}
- {is: warning, containerd: 2.2.1, says: no runtime, toml: "imports = ['/a/*.toml']\n[$RUNTIME.containerd]\ndefault_runtime_name = 'nvidia'"}
- {is: warning, containerd: 1.6.39, says: before 1.7, toml: "[$RUNTIME]\nenable_cdi = true"}

# A fragment that states another version.
- {is: ok, containerd: 2.1.9, toml: "version = 2\nplugins.'io.containerd.grpc.v1.cri'.containerd.snapshotter = 'native'"}
- {is: ok, containerd: 2.1.9, toml: "version = 4\nplugins.'io.containerd.server.v1.metrics'.address = '127.0.0.1:1338'"}
- {is: ok, containerd: 1.7.24, toml: "version = 3\nplugins.'io.containerd.cri.v1.images'.pinned_images.sandbox = 'r.test/pause:1'"}
- {is: warning, says: deprecated, really: ok, toml: "version = 2\nplugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'a.test'.endpoint = ['https://m.test']"}
- {is: warning, containerd: 1.7.24, says: deprecated, toml: "version = 2\n$IMAGES.registry.configs.'m.test'.tls.insecure_skip_verify = true"}
- {is: error, really: ok, says: "2, 3 and 4", toml: "version = 1"}

# The shims and the snapshotter that containerd 2.0 removed.
- {is: warning, really: ok, containerd: 2.1.9, says: is used in its place, toml: "$RUNTIME.containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v1'"}
- {is: error, really: ok, containerd: 2.1.9, says: no longer has the shim, toml: "$RUNTIME.containerd.runtimes.runc.runtime_type = 'io.containerd.runtime.v1.linux'"}
- {is: warning, really: ok, containerd: 2.1.9, says: no longer has the shim, toml: "$RUNTIME.containerd.runtimes.old.runtime_type = 'io.containerd.runtime.v1.linux'"}
- {is: ok, containerd: 2.1.9, toml: "$RUNTIME.containerd.runtimes.old = {runtime_type = 'io.containerd.runc.v1', runtime_path = '/opt/shim'}"}
- {is: warning, really: ok, containerd: 1.7.24, says: does not install the shim, toml: "$RUNTIME.containerd.runtimes.old.runtime_type = 'io.containerd.runc.v1'"}
- {is: warning, really: error, containerd: 2.1.9, says: not a known snapshotter, toml: "$IMAGES.snapshotter = 'aufs'"}
