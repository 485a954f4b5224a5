# What passes the kubelet's own validation, and leaves it with no pod or with few. A real node has to show each
# `symptom`, and to run a pod where a case is `really: ok`.
- {is: ok, really: ok, config: {podPidsLimit: 0, maxPods: 0, maxOpenFiles: 0, registryBurst: 0, runtimeRequestTimeout: 0s}}
- {is: ok, really: ok, config: {podPidsLimit: -1, maxPods: 1, podsPerCore: 1, registryPullQPS: 1, registryBurst: 1}}
- {is: ok, really: ok, flags: {registry-burst: 0, registry-qps: 0, kube-api-qps: 0, event-burst: 0}}
- {is: ok, really: ok, config: {evictionHard: {memory.available: 100%}, contentType: application/yaml}}
- {is: ok, config: {podPidsLimit: 1, cgroupsPerQOS: false, enforceNodeAllocatable: [], cgroupDriver: cgroupfs}}

- {is: warning, really: ok, says: few pods can start, config: {podPidsLimit: 20}}
- {is: warning, really: ok, says: need more files, config: {maxOpenFiles: 256}}
- {is: warning, really: ok, says: "logs, exec and metrics", config: {enableServer: false}}
- {is: warning, says: on a busy node, config: {runtimeRequestTimeout: 1s}}
- {is: warning, says: creates its Node, config: {registerNode: false}}
- {is: warning, says: creates its Node, flags: {register-node: false}}
- {is: warning, says: once 10.0% is in use, config: {evictionHard: {nodefs.available: 90%}}}
- {is: warning, says: no pod starts unless, symptom: "open /etc/none: no such file", config: {resolvConf: /etc/none}}

- {is: error, says: need at least 7, symptom: runc create failed, config: {podPidsLimit: 1}}
- {is: error, says: need at least 7, symptom: runc create failed, flags: {pod-max-pids: 4}}
- {is: error, says: pull its image, symptom: pull QPS exceeded, flags: {registry-burst: 0}}
- {is: error, says: needs more files, symptom: too many open files, config: {maxOpenFiles: 16}}
- {is: error, says: to make a sandbox, symptom: DeadlineExceeded, config: {runtimeRequestTimeout: 1ms}}
- {is: error, says: to make a sandbox, symptom: DeadlineExceeded, flags: {runtime-request-timeout: 0}}
- {is: error, says: in this format, symptom: no serializers registered, config: {contentType: text/plain}}
- {is: error, says: cannot make a directory, symptom: error creating pod logs root, config: {podLogsDir: /proc/pods}}
- {is: error, says: systemd driver, symptom: for systemd cgroups, config: {cgroupsPerQOS: false, enforceNodeAllocatable: []}}
- {is: error, says: under pressure, symptom: attempting to reclaim, config: {evictionHard: {nodefs.available: 100.0%}}}
# Last, since a kubelet admits its first pods by what the Node said before.
- {is: error, says: 0 is not the default, symptom: '"pods":"0"', flags: {max-pods: 0}}
