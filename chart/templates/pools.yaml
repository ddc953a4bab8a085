{{- range $name, $own := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.workerDefaults) $own }}
{{- $component := print "pool-" $name }}
{{- if eq (first $pool.args | default "") "worker" }}
{{- $flags := list "--http" "0.0.0.0:8080" "--slots" (toString $pool.slots) "--drain-timeout" (print $pool.drainSeconds "s") }}
{{- $_ := set $pool "args" (concat $pool.args $flags) }}
{{- end }}
{{- with $pool.direct }}
{{- $_ := set $pool "env" (append $pool.env (dict "name" "ACTIONMESH_DIRECT" "value" .)) }}
{{- end }}
---
{{ include "actionmesh.peer" (list $ $component $pool) }}
{{- with $pool.autoscaling.actions }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "actionmesh.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- $target := print (include "actionmesh.name" $) "-" $component }}
  scaleTargetRef: {name: {{ $target }}}
  {{- if gt (len (print "keda-hpa-" $target)) 63 }}
  # KEDA refuses the name that it would give the autoscaler.
  advanced:
    horizontalPodAutoscalerConfig: {name: {{ $target }}}
  {{- end }}
  minReplicaCount: {{ $pool.autoscaling.minReplicas }}
  maxReplicaCount: {{ $pool.autoscaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling needs monitoring.prometheusURL" $.Values.monitoring.prometheusURL | quote }}
        {{- if not (or $.Values.monitoring.serviceMonitor $.Values.monitoring.scraped) }}
        {{- fail "autoscaling needs monitoring.serviceMonitor, or monitoring.scraped if your Prometheus scrapes discovery by other means" }}
        {{- end }}
        # Each replica of discovery reports the whole demand. An action that none has
        # heard of reads 0, but only while one of them knows the demand.
        query: >-
          sum(max by (actionmesh_action, actionmesh_kind, actionmesh_state) (actionmesh_demand{
          namespace="{{ $.Release.Namespace }}", service="{{ include "actionmesh.name" $ }}-discovery", actionmesh_action=~"{{ join "|" . }}"}))
          or 0 * max(actionmesh_demand_known{namespace="{{ $.Release.Namespace }}", service="{{ include "actionmesh.name" $ }}-discovery"})
        # No figure is an error, on which KEDA leaves the pool as it is.
        ignoreNullValues: "false"
        threshold: {{ quote $pool.slots }}
{{- end }}
{{- end }}
