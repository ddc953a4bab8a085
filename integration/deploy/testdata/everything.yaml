# Values that turn on every option of the chart.
imagePullSecrets: [{name: pull}]
mesh: {namespace: prod, jobDomain: hub, lease: 5s, retention: 48h}
nats: {secret: my-nats, filesSecret: my-files}
broker:
  domain: hub
  volume: {storageClassName: fast}
  links:
    tlsSecret: links
    acceptLeaves: true
    hubSecret: upstream
    gateways: [{name: west, url: "tls://west.example:7222"}]
    serviceType: LoadBalancer
pools:
  samples: null
  tools:
    args: [worker, --tools, /tools]
    replicas: 0
    volumes: [{name: tools, configMap: {name: tools}}]
    volumeMounts: [{name: tools, mountPath: /tools}]
  model:
    image: model:1
    command: [/tokens]
    probes: false
    drainSeconds: 600
    env: [{name: MODEL, value: small}]
    nodeSelector: {accelerator: gpu}
    tolerations: [{key: gpu, operator: Exists}]
    autoscaling: {actions: [generate, embed], maxReplicas: 40}
gateway: {secret: my-keys, serviceType: LoadBalancer}
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
  prometheusURL: http://prometheus.monitoring:9090
