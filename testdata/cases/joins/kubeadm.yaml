apiVersion: nodeup/v1
kind: NodeConfig
cluster: {joinBy: kubeadm}
node:
  labels: {example.com/pool: web}
kubelet:
  version: 1.34.3
  flags: {v: 2}
  config:
    maxPods: 150
    evictionHard: {}
    serializeImagePulls: null
