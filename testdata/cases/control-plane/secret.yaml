controlPlane:
  clusterConfiguration:
    scheduler: {extraEnvs: [{name: CLOUD_SECRET, value: opensesame}]}
