# The image built from the project's Dockerfile, in a registry of yours.
image: actionmesh:latest
imagePullSecrets: []

# Settings of every peer. Empty ones keep the binary's defaults.
mesh:
  namespace: ""
  home: ""
  # The JetStream domains of the mailboxes and of durable calls, if not the broker's own.
  domain: ""
  jobDomain: ""
  lease: ""
  retention: ""

nats:
  # The URLs of an outside NATS. If set, the chart runs no brokers.
  url: ""
  # A Secret whose keys become variables of every peer, such as NATS_USER and
  # NATS_PASSWORD. The chart's own brokers require those two, and by default the
  # chart generates them.
  secret: ""
  # A Secret that is mounted at /etc/actionmesh/nats, for the files that
  # NATS_CREDS, NATS_NKEY, NATS_CERT, NATS_KEY and NATS_CA name.
  filesSecret: ""

broker:
  replicas: 3
  # The name of the cluster, which is the default home. By default, the release's.
  cluster: ""
  # Its JetStream domain. A hub and each of its leaves need different ones.
  domain: ""
  # Mailboxes are in memory, and durable calls on the volume.
  memoryStore: 1Gi
  volume:
    size: 10Gi
    storageClassName: ""
  links:
    # A Secret with tls.crt, tls.key and ca.crt. Every link uses mutual TLS.
    tlsSecret: ""
    # The other clusters of a super-cluster, as {name, url}.
    gateways: []
    # Whether leaves may connect, with this release's user and password.
    acceptLeaves: false
    # Makes this a leaf: a Secret whose key "url" is tls://USER:PASSWORD@HUB:7422,
    # with the password percent-encoded.
    hubSecret: ""
    serviceType: ClusterIP
  # Added to the brokers' configuration file.
  extraConfig: ""
  resources:
    # The broker stays under 512Mi (--memory-bytes), apart from the streams that it keeps in memory.
    requests: {cpu: 250m, memory: 1Gi}

# Each pool is a Deployment, whose settings override workerDefaults.
pools:
  samples:
    args: [worker, --samples]
  # With the image of deploy/python, whose values.yaml adds this pool:
  # python:
  #   image: actionmesh-python:latest
  #   args: [worker, --tools, /app]

workerDefaults:
  # By default, the image above.
  image: ""
  command: []
  # A pool whose first argument is "worker" also gets --http, --slots and
  # --drain-timeout. Any other program finds the broker in the NATS_ variables,
  # drains on SIGTERM, and serves /healthz, /readyz and /metrics on port 8080
  # unless probes is false.
  args: []
  probes: true
  replicas: 2
  slots: 16
  drainSeconds: 25
  # Where each pod takes the links that carry much, past the broker, such as 0.0.0.0:7422.
  direct: ""
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  resources:
    # The worker stays under 512Mi (--memory-bytes). Add what its tools need.
    requests: {cpu: 100m, memory: 512Mi}
  # Scaling on the demand for these actions, by KEDA. It needs monitoring.prometheusURL,
  # and monitoring.serviceMonitor or monitoring.scraped.
  autoscaling:
    actions: []
    minReplicas: 0
    maxReplicas: 10

discovery:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}

gateway:
  enabled: true
  replicas: 2
  # A Secret whose keys become the gateway's variables, such as
  # ACTIONMESH_API_KEYS. By default the chart generates one key.
  secret: ""
  extraArgs: []
  # How long a pod that is leaving still takes connections.
  preStopSeconds: 5
  serviceType: ClusterIP
  resources:
    # The gateway stays under 512Mi (--memory-bytes).
    requests: {cpu: 100m, memory: 512Mi}

monitoring:
  # A ServiceMonitor and alert rules, for the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false
  prometheusURL: ""
  # Says that your Prometheus scrapes the discovery Service without the ServiceMonitor,
  # and gives its series the labels namespace and service.
  scraped: false
