{{/* The prefix of every name, short enough for a pool's name to follow. */}}
{{- define "actionmesh.name" -}}
{{ ternary .Release.Name (print .Release.Name "-actionmesh") (contains "actionmesh" .Release.Name) | trunc 36 | trimSuffix "-" }}
{{- end }}

{{/* The templates that follow take (list $ COMPONENT). */}}
{{- define "actionmesh.selector" -}}
app.kubernetes.io/name: actionmesh
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "actionmesh.metadata" -}}
name: {{ include "actionmesh.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "actionmesh.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "actionmesh.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "actionmesh.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "actionmesh.selector" . | nindent 6 }}
{{- end }}

{{- define "actionmesh.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "actionmesh.selector" . | nindent 8 }}
{{- end }}

{{- define "actionmesh.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The Secret with the peers' variables, or nothing. */}}
{{- define "actionmesh.natsSecret" -}}
{{ .Values.nats.secret | default (ternary (print (include "actionmesh.name" .) "-nats") "" (empty .Values.nats.url)) }}
{{- end }}

{{/* A random value that upgrades keep. It takes (list $ COMPONENT KEY PREFIX). */}}
{{- define "actionmesh.generated" -}}
{{- $stored := lookup "v1" "Secret" (first .).Release.Namespace (print (include "actionmesh.name" (first .)) "-" (index . 1)) -}}
{{ dig "data" (index . 2) (print (index . 3) (randAlpha 40) | b64enc) $stored }}
{{- end }}
