{{/* The brokers' configuration. Its variables, the user and the password come from the StatefulSet. */}}
{{- define "actionmesh.brokerConfig" -}}
{{- $broker := .Values.broker }}
{{- $links := $broker.links }}
{{- $name := print (include "actionmesh.name" .) "-broker" }}
{{- $cluster := $broker.cluster | default .Release.Name }}
{{- $tls := `tls {cert_file: "/etc/actionmesh/links/tls.crt", key_file: "/etc/actionmesh/links/tls.key", ca_file: "/etc/actionmesh/links/ca.crt", verify: true}` -}}
server_name: $BROKER_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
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
  routes: [{{ range until (int $broker.replicas) }} "nats://{{ $name }}-{{ . }}.{{ $name }}:6222",{{ end }} ]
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
