{{/* The Deployment, Service and budget of a peer. It takes (list $ COMPONENT SETTINGS). */}}
{{- define "actionmesh.peer" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $self := list $root (index . 1) }}
{{- $peer := last . }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "actionmesh.metadata" $self | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "actions" nil $peer) }}
  replicas: {{ $peer.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "actionmesh.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "actionmesh.selector" $self | nindent 8 }}
    spec:
      {{- include "actionmesh.pod" $self | nindent 6 }}
      terminationGracePeriodSeconds: {{ add ($peer.drainSeconds | default 25) ($peer.preStopSeconds | default 0) 5 }}
      nodeSelector: {{ toJson ($peer.nodeSelector | default dict) }}
      tolerations: {{ toJson ($peer.tolerations | default list) }}
      containers:
        - name: actionmesh
          image: {{ $peer.image | default $values.image | quote }}
          command: {{ toJson ($peer.command | default list) }}
          args: {{ toJson $peer.args }}
          env:
            - name: NATS_URL
              value: {{ $values.nats.url | default (printf "nats://%s-nats:4222" (include "actionmesh.name" $root)) | quote }}
            {{- $mesh := $values.mesh }}
            {{- range $name, $value := dict "ACTIONMESH_NAMESPACE" $mesh.namespace "ACTIONMESH_HOME" $mesh.home "NATS_JS_DOMAIN" $mesh.domain "ACTIONMESH_JOB_DOMAIN" $mesh.jobDomain "ACTIONMESH_LEASE" $mesh.lease "ACTIONMESH_RETENTION" $mesh.retention }}
            {{- with $value }}
            - {name: {{ $name }}, value: {{ quote . }}}
            {{- end }}
            {{- end }}
            {{- if and (not $values.nats.url) (gt (int $values.broker.replicas) 1) }}
            # Streams wait for three brokers, however late those start.
            - {name: ACTIONMESH_REPLICAS, value: "3"}
            {{- end }}
            {{- range $peer.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom:
            {{- range compact (list (include "actionmesh.natsSecret" $root) $peer.secret) }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- if dig "probes" true $peer }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          {{- with $peer.preStopSeconds }}
          # It takes connections until every proxy has heard that it is leaving.
          lifecycle:
            preStop:
              {{- if semverCompare ">=1.30.0-0" $root.Capabilities.KubeVersion.Version }}
              sleep: {seconds: {{ . }}}
              {{- else }}
              exec: {command: [/actionmesh, call, --embedded, sleep, duration={{ . }}s]}
              {{- end }}
          {{- end }}
          resources: {{ toJson $peer.resources }}
          {{- include "actionmesh.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $values.nats.filesSecret }}
            - {name: nats, mountPath: /etc/actionmesh/nats, readOnly: true}
            {{- end }}
            {{- range $peer.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with $values.nats.filesSecret }}
        - {name: nats, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $peer.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "actionmesh.metadata" $self | nindent 2 }}
    {{- if dig "probes" true $peer }}
    actionmesh/metrics: "true"
    {{- end }}
spec:
  type: {{ $peer.serviceType | default "ClusterIP" }}
  selector: {{- include "actionmesh.selector" $self | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
{{ include "actionmesh.budget" $self }}
{{- end }}
