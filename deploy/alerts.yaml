# Prometheus rules for the gauges of `nodeup status --textfile`. The last two read the Node's condition through
# kube-state-metrics instead, and need nothing on the node.
groups:
  - name: nodeup
    rules:
      - alert: NodeupRunFailed
        expr: nodeup_run_state{state="failed"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "nodeup fails on {{ $labels.instance }}. Run `nodeup status` there."
      - alert: NodeupRunDoesNotEnd
        # Raise this if a rollout takes longer, since a node that waits for its slot is running.
        expr: nodeup_run_state{state="running"} == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "nodeup has been running on {{ $labels.instance }} for 12 hours. `nodeup fleet` says what it waits for."
      - alert: NodeupRolledBack
        expr: nodeup_rolled_back == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has rolled back from its config."
      - alert: NodeupHookFailed
        expr: nodeup_hook_failed == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hook {{ $labels.hook }} has failed on {{ $labels.instance }}."
      - alert: NodeupDrift
        expr: sum without (kind) (nodeup_drift) > 0 or nodeup_drift_unknown == 1
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} differs from its config, and no run has repaired that."
      - alert: NodeupRebootOverdue
        expr: nodeup_reboot_required == 1
        for: 8d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has needed a reboot for more than a week."
      - alert: NodeupCertificateExpires
        expr: nodeup_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} expires within a week."
      - alert: NodeupNodeReportsFailure
        expr: kube_node_status_condition{condition="NodeupSucceeded", status="false"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "nodeup's last run on {{ $labels.node }} has failed. `kubectl describe node` has the cause."
      - alert: NodeupNodeReportsNoEnd
        expr: kube_node_status_condition{condition="NodeupSucceeded", status="unknown"} == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "nodeup's run on {{ $labels.node }} has not ended in 12 hours. `nodeup fleet` says what it waits for."
