{{- if not (or .Values.nats.url .Values.nats.secret) }}
apiVersion: v1
kind: Secret
metadata: {{- include "actionmesh.metadata" (list . "nats") | nindent 2 }}
data:
  NATS_USER: {{ b64enc "mesh" }}
  NATS_PASSWORD: {{ include "actionmesh.generated" (list . "nats" "NATS_PASSWORD" "") }}
{{- end }}
{{- if and .Values.gateway.enabled (not .Values.gateway.secret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "actionmesh.metadata" (list . "gateway") | nindent 2 }}
data:
  ACTIONMESH_API_KEYS: {{ include "actionmesh.generated" (list . "gateway" "ACTIONMESH_API_KEYS" "- name: admin\n  scopes: [\"mesh:operator\"]\n  key: ") }}
{{- end }}
