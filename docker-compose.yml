# A whole mesh on one machine. docs/reference/deployment.md has the commands.
name: actionmesh

x-service: &service
  image: actionmesh
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 5s
  start_period: 60s

x-broker: &broker
  <<: *service
  command: [broker, --config, /etc/actionmesh/nats.conf]
  configs:
    - {source: nats, target: /etc/actionmesh/nats.conf}
  healthcheck:
    <<: *health
    test: [CMD, /actionmesh, probe, "http://127.0.0.1:8222/healthz"]

x-mesh: &mesh
  NATS_URL: nats://broker-1:4222,nats://broker-2:4222,nats://broker-3:4222

x-peer: &peer
  <<: *service
  environment: *mesh
  depends_on:
    broker-1: {condition: service_healthy}
    broker-2: {condition: service_healthy}
    broker-3: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, /actionmesh, probe, "http://127.0.0.1:8080/readyz"]

services:
  broker-1:
    <<: *broker
    # Only one service builds the image, since builds of one tag at once can fail.
    build: .
    environment: {BROKER_NAME: broker-1}
    volumes: ["broker-1:/data"]
    ports: ["127.0.0.1:4222:4222"]
  broker-2:
    <<: *broker
    environment: {BROKER_NAME: broker-2}
    volumes: ["broker-2:/data"]
    ports: ["127.0.0.1:4223:4222"]
  broker-3:
    <<: *broker
    environment: {BROKER_NAME: broker-3}
    volumes: ["broker-3:/data"]
    ports: ["127.0.0.1:4224:4222"]

  discovery:
    <<: *peer
    command: [discovery, --http, "0.0.0.0:8080"]

  worker:
    <<: *peer
    command: [worker, --samples, --http, "0.0.0.0:8080", --drain-timeout, 25s]
    stop_grace_period: 30s

  python:
    <<: *peer
    image: actionmesh-python
    build: {context: deploy/python, additional_contexts: {actionmesh: .}}
    command: [worker, --tools, /app, --http, "0.0.0.0:8080", --drain-timeout, 25s]
    stop_grace_period: 30s

  gateway:
    <<: *peer
    command: [gateway, --http, "0.0.0.0:8080"]
    environment:
      <<: *mesh
      ACTIONMESH_API_KEYS: ${ACTIONMESH_API_KEYS:?set it to the gateway's API keys}
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 30s

configs:
  nats: {file: deploy/nats/compose.conf}

volumes:
  broker-1:
  broker-2:
  broker-3:
