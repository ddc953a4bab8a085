{{- if not .Values.nats.url }}
{{- $self := list . "broker" }}
{{- $name := print (include "actionmesh.name" .) "-broker" }}
{{- $broker := .Values.broker }}
{{- $links := $broker.links }}
{{- $config := include "actionmesh.brokerConfig" . }}
{{- if and (or $links.gateways $links.acceptLeaves $links.hubSecret) (not $links.tlsSecret) }}
{{- fail "links between sites need broker.links.tlsSecret" }}
{{- end }}
{{- if and (or $links.acceptLeaves $links.hubSecret) (not $broker.domain) }}
{{- fail "a hub and its leaves each need a broker.domain of their own" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "actionmesh.metadata" $self | nindent 2 }}
data:
  nats.conf: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "actionmesh.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $broker.replicas }}
  # None is ready until they have elected a leader.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "actionmesh.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "actionmesh.selector" $self | nindent 8 }}
      annotations:
        actionmesh/config: {{ sha256sum $config | quote }}
    spec:
      {{- include "actionmesh.pod" $self | nindent 6 }}
      # Longer than the lame_duck_duration of its configuration.
      terminationGracePeriodSeconds: 60
      containers:
        - name: broker
          image: {{ quote .Values.image }}
          args: [broker, --config, /etc/actionmesh/config/nats.conf, --lame-duck, --require-user]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range list "NATS_USER" "NATS_PASSWORD" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ include "actionmesh.natsSecret" $ | quote }}, key: {{ . }}}}
            {{- end }}
            # The broker reads each variable as a value of its file, hence the quotes.
            - {name: BROKER_NAME, value: '"{{ $broker.cluster | default .Release.Name }}-$(POD_NAME)"'}
            {{- with $links.hubSecret }}
            - name: HUB_URL
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            - {name: BROKER_HUB, value: '"$(HUB_URL)"'}
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          # A restarted broker catches up on its streams before the next one goes.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 450
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          resources: {{ toJson $broker.resources }}
          {{- include "actionmesh.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/actionmesh/config, readOnly: true}
            {{- if $links.tlsSecret }}
            - {name: links, mountPath: /etc/actionmesh/links, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- with $links.tlsSecret }}
        - {name: links, secret: {secretName: {{ quote . }}}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $broker.volume.size }}}}
        {{- with $broker.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
---
{{ include "actionmesh.budget" $self }}
{{- end }}
