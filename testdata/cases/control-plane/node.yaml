apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: k8s.example.net:6443
  bootstrapToken: abcdef.0123456789abcdef
node:
  address: 192.0.2.10
kubelet:
  version: 1.33.4
controlPlane:
  init: true
  initUntil: 2099-01-31
  tokenTTL: 0s
  port: 8443
  certificateKey: 00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff
  ignorePreflightErrors: [NumCPU]
  kubeProxyConfiguration: {mode: nftables}
  patches:
    etcd+merge.yaml: "metadata: {labels: {team: platform}}"
  clusterConfiguration:
    imageRepository: images.example.net/k8s
    networking: {serviceSubnet: 10.32.0.0/16, dnsDomain: k8s.internal}
    apiServer:
      extraArgs: [{name: audit-log-maxage, value: 30}]
