warning: controlPlane: kubeadm publishes `extraEnvs` in kubeadm-config, which every node and bootstrap token can read
  --> node.yaml:11:3
   |
11 |   init: true
   |   ^
   |
   = give a secret variable in `controlPlane.patches`

apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: k8s.example.net:6443
  bootstrapToken: "<secret>"
node:
  address: 192.0.2.10
kubelet:
  version: 1.33.4
controlPlane:
  init: true
  initUntil: 2099-01-31
  tokenTTL: 0s
  port: 8443
  certificateKey: "<secret>"
  ignorePreflightErrors:
    - NumCPU
  kubeProxyConfiguration:
    mode: nftables
  patches:
    "etcd+merge.yaml": "metadata: {labels: {team: platform}}"
    kube-scheduler.yaml: "<secret>"
  clusterConfiguration:
    imageRepository: images.example.net/k8s
    networking:
      serviceSubnet: 10.32.0.0/16
      dnsDomain: k8s.internal
    apiServer:
      extraArgs:
        - name: audit-log-maxage
          value: 30
    scheduler:
      extraEnvs:
        - name: CLOUD_SECRET
          value: "<secret>"
