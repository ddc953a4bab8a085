{{/* The brokers' configuration. Its variables come from the StatefulSet. */}}
{{- define "actionmesh.brokerConfig" -}}
{{- $broker := .Values.broker }}
{{- $links := $broker.links }}
{{- $cluster := $broker.cluster | default .Release.Name }}
{{- $tls := `tls {cert_file: "/etc/actionmesh/links/tls.crt", key_file: "/etc/actionmesh/links/tls.key", ca_file: "/etc/actionmesh/links/ca.crt", verify: true}` -}}
server_name: $BROKER_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
authorization {user: $BROKER_USER, password: $BROKER_PASSWORD}
lame_duck_grace_period: "2s"
lame_duck_duration: "30s"

jetstream {
  store_dir: "/data"
  max_memory_store: {{ $broker.memoryStore }}
  {{- with $broker.domain }}
  domain: {{ quote . }}
  {{- end }}
}
{{- if or (gt (int $broker.replicas) 1) $links.gateways }}

cluster {
  name: {{ quote $cluster }}
  listen: "0.0.0.0:6222"
  no_advertise: true
  authorization {user: $BROKER_USER, password: $BROKER_PASSWORD}
  routes: [{{ range until (int $broker.replicas) }} $BROKER_ROUTE_{{ . }},{{ end }} ]
}
{{- end }}
{{- with $links.gateways }}

gateway {
  name: {{ quote $cluster }}
  listen: "0.0.0.0:7222"
  {{ $tls }}
  gateways: {{ toJson . }}
}
{{- end }}
{{- if or $links.acceptLeaves $links.hubSecret }}

leafnodes {
  {{- if $links.acceptLeaves }}
  listen: "0.0.0.0:7422"
  no_advertise: true
  {{ $tls }}
  {{- end }}
  {{- if $links.hubSecret }}
  remotes: [{url: $BROKER_HUB, {{ $tls }}}]
  {{- end }}
}
{{- end }}
{{ $broker.extraConfig }}
{{- end }}
