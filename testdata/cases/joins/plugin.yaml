cluster:
  apiServer: null
  caHash: null
  bootstrapToken: null
  joinBy: kubeconfig
  kubeconfig: |
    clusters:
      - name: cluster
        cluster: {server: 'https://k8s.example.net', certificate-authority: /etc/example/ca.crt}
    users:
      - name: kubelet
        user:
          exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: example-login}
