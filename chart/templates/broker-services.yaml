{{- if not .Values.nats.url }}
{{- $brokers := include "actionmesh.selector" (list . "broker") }}
{{- $links := .Values.broker.links }}
# By which the brokers find each other.
apiVersion: v1
kind: Service
metadata: {{- include "actionmesh.metadata" (list . "broker") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $brokers | nindent 4 }}
  ports:
    - {name: cluster, port: 6222}
---
apiVersion: v1
kind: Service
metadata: {{- include "actionmesh.metadata" (list . "nats") | nindent 2 }}
spec:
  selector: {{- $brokers | nindent 4 }}
  ports:
    - {name: client, port: 4222}
{{- if or $links.gateways $links.acceptLeaves }}
---
apiVersion: v1
kind: Service
metadata: {{- include "actionmesh.metadata" (list . "links") | nindent 2 }}
spec:
  type: {{ $links.serviceType }}
  # A super-cluster elects its leader over these links.
  publishNotReadyAddresses: true
  selector: {{- $brokers | nindent 4 }}
  ports:
    {{- if $links.gateways }}
    - {name: gateway, port: 7222}
    {{- end }}
    {{- if $links.acceptLeaves }}
    - {name: leaf, port: 7422}
    {{- end }}
{{- end }}
{{- end }}
