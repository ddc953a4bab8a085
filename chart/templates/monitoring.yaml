{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "actionmesh.metadata" (list . "monitoring") }}
{{- range $name, $value := $monitoring.labels }}
{{- $metadata = printf "%s\n  %s: %s" $metadata (quote $name) (quote $value) }}
{{- end }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ quote .Release.Name }}
      actionmesh/metrics: "true"
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "actionmesh.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  actionmesh.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
