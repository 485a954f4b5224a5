# shellcheck shell=bash disable=SC2154
# Installs a node's programs from the URLs in the variables of their names, and runs `kubeadm join` with the arguments.
# It checks no hash and syncs nothing.
set -euo pipefail

sysctl -q net.ipv4.ip_forward=1
mkdir -p /opt/cni/bin /etc/containerd
curl -fsS "$containerd" | tar -xz -C /usr/local
curl -fsS "$cni" | tar -xz -C /opt/cni/bin
cd /usr/local/bin
curl -fsS -o runc "$runc" -o kubelet "$kubelet" -o kubeadm "$kubeadm"
chmod +x runc kubelet kubeadm

cat >/etc/containerd/config.toml <<'END'
version = 3
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
containerd.runtimes.runc.options.SystemdCgroup = true
END
cat >/etc/systemd/system/containerd.service <<'END'
[Service]
Type=notify
Delegate=yes
KillMode=process
ExecStart=/usr/local/bin/containerd
[Install]
WantedBy=multi-user.target
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
Restart=always
RestartSec=10
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
[Install]
WantedBy=multi-user.target
END
systemctl enable containerd kubelet
systemctl start containerd
kubeadm join "$@"
