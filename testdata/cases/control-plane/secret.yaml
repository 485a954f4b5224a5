controlPlane:
  patches:
    kube-scheduler.yaml: "spec: {containers: [{name: kube-scheduler, env: [{name: CLOUD_KEY, value: opensesame}]}]}"
  clusterConfiguration:
    scheduler: {extraEnvs: [{name: CLOUD_SECRET, value: opensesame}]}
