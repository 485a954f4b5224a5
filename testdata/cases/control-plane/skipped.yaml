kubelet: {version: 1.35.0}
