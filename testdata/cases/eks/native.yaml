kubelet: {version: 1.34.3}
node:
  labels: {example.net/type: $(instanceType)}
  taints: [dedicated=batch:NoSchedule]
containerd:
  registryMirrors:
    docker.io: [https://mirror.example.net]
