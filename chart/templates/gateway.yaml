{{- $gateway := .Values.gateway }}
{{- if $gateway.enabled }}
{{- $args := concat (list "gateway" "--http" "0.0.0.0:8080") $gateway.extraArgs }}
{{- $secret := $gateway.secret | default (print (include "actionmesh.name" .) "-gateway") }}
{{ include "actionmesh.peer" (list . "gateway" (merge (dict "args" $args "secret" $secret) $gateway)) }}
{{- end }}
