apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: https://k8s.example.net
  ca: {file: /etc/pki/cluster.pem}
  bootstrapToken: {env: JOIN_TOKEN}
  dns: [172.20.0.10, "fd00::a"]
  domain: prod.internal
  networks: [172.20.0.0/16]
node:
  role: ingest
  name: ingest-$(hostname)
  providerID: metal://rack-7/$(hostname)
  interface: bond0
  os: rocky
  swap: false
  labels: {example.net/arch: $(architecture), example.net/tier: 1.10}
  taints: ["ingest=only:NoSchedule", "spot:PreferNoSchedule"]
kubelet:
  version: v1.33.5
  download:
    urls: ["https://cache.example.net/k8s/%v/%p/kubelet?signature=abc", "http://10.0.0.9/kubelet-%p"]
    sha256:
      amd64: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      arm64: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    pinnedFor: 1.33.5
  allowSkew: true
  rootDir: /srv/kubelet data
  config:
    maxPods: 64
    protectKernelDefaults: true
    evictionHard: {memory.available: 1Gi, imagefs.inodesFree: null}
  flags: {v: 3}
  environment: {GODEBUG: 'say="$x"'}
runc: {install: false}
cni: {version: 1.8.0}
crictl: {}
containerd:
  version: 2.0.6
  sandboxImage: registry.example.net/pause:3.10
  config: |
    # Comments and layout are not kept.
    [plugins."io.containerd.cri.v1.images"]
      discard_unpacked_layers = true
    [plugins."io.containerd.cri.v1.runtime".containerd.runtimes]
      kata = { runtime_type = "io.containerd.kata.v2" }
  registryMirrors:
    docker.io:
      - https://harbor.example.net/v2/hub
      - cache.example.net:5000
      - {endpoint: "https://artifacts.example.net/docker", overridePath: false}
    registry.example.net: []
    "*": ["http://[::1]:5000"]
hooks:
  - name: offload
    requires: [network-online.target]
    before: [kubelet.service]
    manifest: |
      Type=oneshot
      ExecStart=/usr/sbin/ethtool -K bond0 lro off
  - name: firmware
    roles: [ingest, storage]
    execContainer: {image: vendor/firmware, command: [/flash, --note, "on %H; it's fine"], environment: {FORCE: no}}
  - name: scrub.timer
    useRawManifest: true
    before: [kubelet.service]
    manifest: |
      [Timer]
      OnCalendar=monthly
      [Install]
      WantedBy=timers.target
  - {name: raid, stage: before-install, when: once, timeout: 90s, environment: {LEVEL: 0}, run: 'mdadm --create --level "$LEVEL"'}
  - {name: tune, when: on-change, reboot: true, run: "#!/bin/bash\ngrubby --args=nosmt --update-kernel=ALL"}
  - {name: announce, stage: after-ready, required: false, run: logger joined}
  - {name: elsewhere, roles: [gpu], manifest: ExecStart=/bin/true}
  - {name: dnf-makecache.timer, enabled: false}
  - {name: firewalld, masked: true}
files:
  - {path: /etc/ingest/ingest.toml, content: "workers = 8\n", mode: 0664, group: wheel, restarts: [ingest]}
  - {path: /etc/ingest/key, content: {base64: aHVudGVyMg==}, secret: true, owner: 990}
sysctls: {net.core.somaxconn: 8192, net.ipv4.ip_local_port_range: 20000 60999}
kernelModules: [sctp, overlay]
packages: [nfs-utils, xfsprogs]
volumes:
  - {device: /dev/disk/by-id/nvme-scratch, path: /srv/scratch, filesystem: xfs, options: [noatime], formatOptions: [-L, 100% "mine"]}
images:
  - {name: "ingest:3", pinned: true}
  - archive: {file: /opt/images/tools.tar}
  - archive: {urls: ["https://cache.example.net/pause-%p.tgz?signature=abc"], sha256: cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc}
wait: {ready: true, timeout: 1m30s}
takeOver: {discard: [kubelet.flags]}
