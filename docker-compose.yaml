# Every service in a container of its own, against the cluster of your kubeconfig:
#
#   make image
#   export KUBECONFIG_DATA="$(kubectl config view --minify --flatten)"
#   export CHANNELS_DATA="$(cat channels.yaml)"    # if anyone is to be notified
#   docker compose up -d --scale deleter=4
#
# The containers share the host's network, since the API server of kind and of the sandbox is on its loopback. They
# listen on loopback only. See docs/compose.md.
name: sexton

x-sexton: &sexton
  image: ${SEXTON_IMAGE:-sexton:0.1.0}
  network_mode: host
  restart: unless-stopped
  stop_grace_period: 45s
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  environment:
    # The gateway has the usual address. Each of the others takes the first free port of these.
    SEXTON_LISTEN: 127.0.0.1:7400-7415
    SEXTON_TOKEN:
    SEXTON_NATS_TOKEN:
    SEXTON_COMPAT:
    SEXTON_WATCH_SECRETS:
    SEXTON_HASH_KEY:
    SEXTON_DRY_RUN:
    SEXTON_STORAGE:
    SEXTON_TRACE_URL: http://127.0.0.1:16686/trace/{traceId}
    OTEL_EXPORTER_OTLP_ENDPOINT:

# The contents, and not the file: that is for your user alone, and may name further files.
x-with-cluster: &with-cluster
  <<: *sexton
  secrets: [{source: kubeconfig, target: /home/sexton/.kube/config}]

services:
  nats:
    <<: *sexton
    command: serve nats
    volumes: [bus:/home/sexton]
  gateway: {<<: *sexton, command: "serve gateway --listen 127.0.0.1:7398"}
  planner: {<<: *sexton, command: serve planner}
  notifier:
    <<: *sexton
    command: serve notifier --channels-file /home/sexton/channels.yaml --console-url http://127.0.0.1:7398
    configs: [{source: channels, target: /home/sexton/channels.yaml}]
  watcher: {<<: *with-cluster, command: serve watcher}
  deleter: {<<: *with-cluster, command: serve deleter}
  restarter: {<<: *with-cluster, command: serve restarter}
  adopter: {<<: *with-cluster, command: serve adopter}
  finalizer: {<<: *with-cluster, command: serve finalizer}

  # OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 docker compose --profile observe up -d
  jaeger:
    profiles: [observe]
    image: jaegertracing/all-in-one:1.62.0
    ports: ["127.0.0.1:16686:16686", "127.0.0.1:4318:4318"]
  prometheus:
    profiles: [observe]
    image: prom/prometheus:v2.55.1
    network_mode: host
    command: --config.file=/etc/sexton/prometheus.yaml --web.listen-address=127.0.0.1:9090
    volumes: [./deploy:/etc/sexton:ro]

configs:
  channels: {content: "${CHANNELS_DATA:-channels: []}"}

secrets:
  kubeconfig: {environment: KUBECONFIG_DATA}

volumes:
  bus:
