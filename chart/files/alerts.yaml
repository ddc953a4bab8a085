groups:
  - name: actionmesh
    rules:
      - alert: ActionmeshCallsAreNotServed
        expr: |
          max by (namespace, actionmesh_action) (actionmesh_demand{actionmesh_state="waiting"}) > 0
          unless max by (namespace, actionmesh_action) (actionmesh_demand{actionmesh_state="running"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls of {{ $labels.actionmesh_action }} wait, and none runs.
      - alert: ActionmeshCallsWaitLong
        expr: |
          histogram_quantile(0.95, sum by (le, namespace, actionmesh_action) (rate(actionmesh_call_queue_wait_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls of {{ $labels.actionmesh_action }} wait over 5 s for a worker.
      - alert: ActionmeshCallsFail
        expr: |
          sum by (namespace, actionmesh_action, actionmesh_side) (rate(actionmesh_calls_total{actionmesh_code=~"UNKNOWN|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
          / sum by (namespace, actionmesh_action, actionmesh_side) (rate(actionmesh_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the calls of {{ $labels.actionmesh_action }} fail.
      - alert: ActionmeshPoolIsFull
        expr: sum by (namespace, service) (actionmesh_worker_slots{actionmesh_state="free"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.service }} has had no free slot for 15 minutes.
