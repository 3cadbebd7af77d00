# small:       one pod with every service, and a volume.
# distributed: a Deployment for each service, and a three-node NATS unless nats.url names your own.
# agent:       the watcher and the workers for a further cluster, on the bus at nats.url.
shape: small

# This cluster's name on the bus. Each agent needs one of its own, which is in nats.agents of the central release.
cluster: local
# The Lease, as NAMESPACE/NAME, by which Sexton notices an old store, and a second Sexton on this cluster. The namespace must exist.
lease: kube-system/sexton

image:
  repository: sexton
  # By default the chart's appVersion. Quote one that looks like a number.
  tag: ""
  # If set, it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Record what would be done, and write nothing to any cluster.
dryRun: false
# How long history, the ledger and the copies for `sexton undo` are kept.
retention: 7d
# How long a tag is kept after its last push, if no workload uses it. Empty means the retention.
tagRetention: ""
logLevel: info
# Obey the annotations of these tools: keel, reloader, kube-janitor.
compat: []
# Pin at admission, so that Helm, Argo CD and Flux see no drift. The cluster must serve MutatingAdmissionPolicy.
# The restarter may then create pods, which it does only in dry runs that check the policy.
admissionPins: false
# Let Secrets trigger reloads. The watcher may then read every Secret in the cluster.
watchSecrets: false
# A Secret whose key `key` holds the key of their hashes. By default one is generated, as for existingSecret.
hashKeySecret: ""
# For every container: further flags as SEXTON_* variables, OTEL_* variables, a proxy.
env: []

# A Secret whose key `token` holds the API token that allows everything. By default one is generated, which takes
# `helm install`. Where the chart is only rendered, as by Argo CD, that would give a new one each time.
existingSecret: ""

crds:
  # Install and upgrade them with the release. `helm uninstall` leaves them, and so your rules.
  install: true

# What Sexton may do in this cluster. A resource is its plural and its group: configmaps, deployments.apps.
# `sexton doctor` says what your rules lack.
grants:
  # Set to false to write all RBAC yourself.
  create: true
  # If set, workers get their rights in these namespaces only, which must exist. The watcher reads all of them in any case,
  # apart from pull secrets.
  namespaces: []
  # Create the kinds below that a worker may delete, Secrets aside, for `sexton undo`.
  undo: true
  # Patch the workloads that files/kinds.yaml lists as rollable, and evict and delete pods.
  refresh: true
  # Read every ConfigMap, for reloads. The watcher does so only once something has opted in.
  reload: true
  adoption:
    owners: []
    children: []
  finalizer:
    owners: []
    inventory: []
  anchor:
    # Watch and delete ConfigMaps, in a cluster that has anchors.
    anchors: false
    # Read these, in a cluster that has their owners.
    owners: []
  reap:
    kinds: []
    # Where the current id is read from, in any namespace: configmaps, leases.coordination.k8s.io.
    currentId: []
  expiry:
    kinds: []
  cleanup:
    # With `secrets` here, the credentials of the watcher and the deleter can read Secrets.
    kinds: []
    # Each of these three is for the rules that have the field of that name.
    # Read what may refer to or mention those kinds, as files/kinds.yaml lists it. The deleter lists the cluster-scoped
    # ones, and for ServiceAccounts the RoleBindings, whatever grants.namespaces says.
    unused: false
    # Read the workloads of a Namespace.
    idle: false
    # List those kinds, to find the newest. Only Secrets and Namespaces need this.
    keep: false
    # The custom resources that the deleter may list, to search them for the name of an unused object. A delete is held
    # while a kind in its rule's `search` is missing here. `sexton doctor` names those kinds.
    search:
      # Every kind of these API groups, such as cert-manager.io. There are no globs, since RBAC has none.
      groups: []
      # Single kinds, such as certificates.cert-manager.io.
      kinds: []
      # Cluster-scoped kinds, such as clusterissuers.cert-manager.io. With grants.namespaces, the two above do not reach them.
      clusterKinds: []
  # Custom kinds that own pods, workloads or what rules delete. Workers read them, so that protecting one keeps its children.
  # Kubernetes' own workloads, Jobs, CronJobs and Services need not be named.
  parents: []
  # A worker that has kinds to delete may list these and its own kinds, to find protected objects that would go with a
  # Namespace or an owner. It asks for metadata, but RBAC cannot limit it to that: with `secrets` here, its credentials
  # can read every Secret.
  contents:
    - persistentvolumeclaims
    - configmaps
    - services
    - serviceaccounts
    - pods
    - deployments.apps
    - statefulsets.apps
    - daemonsets.apps
    - replicasets.apps
    - jobs.batch
    - cronjobs.batch
    - ingresses.networking.k8s.io

registries:
  # Ask registries about the tags of opted-in workloads.
  lookups: true
  # Registries without TLS, as HOST[:PORT].
  plainHTTP: []
  # Look tags up with the pull secrets of each workload and its ServiceAccount. The watcher may then get any Secret
  # whose name it knows, in grants.namespaces.
  usePullSecrets: false
  # Log in to these clouds' registries with workload identity: ecr, gar, acr. With acr, the pods get Azure's label.
  cloud: []
  # For the ServiceAccounts and the pods that log in: the planner and the restarter, or the one pod of the small shape.
  # Such as eks.amazonaws.com/role-arn, iam.gke.io/gcp-service-account or azure.workload.identity/client-id.
  serviceAccountAnnotations: {}
  podLabels: {}
  # A Secret of type kubernetes.io/dockerconfigjson, with Sexton's own logins.
  credentialsSecret: ""
  # The credential helpers that it names. They must be static programs, since the image has no shell and no libraries.
  helpers:
    # Any source of a volume, such as {image: {reference: IMAGE}} or {persistentVolumeClaim: {claimName: NAME}}.
    volume: {}
    # Their folder in it, which is put on the PATH.
    path: ""
  # A ConfigMap of further CA certificates. They take the place of the built-in ones.
  caConfigMap: ""

gateway:
  replicas: 2
  # A Secret whose key `tokens.yaml` holds named tokens with scopes, and OpenID Connect issuers. Any further key, such as an
  # issuer's caFile, is at /etc/sexton/tokens/KEY.
  tokensSecret: ""
  # Give the gateway's pods their ServiceAccount's token, to read the keys of this cluster as an issuer. It has no role.
  serviceAccountToken: false
  # A Secret of type kubernetes.io/tls, to serve HTTPS.
  tlsSecret: ""
  # Where the console links a trace to, such as https://jaeger.example.com/trace/{traceId}.
  traceURL: ""
  service:
    type: ClusterIP
    annotations: {}
  ingress:
    # If set, an Ingress leads /v1/, the routes that take pushes, to the gateway.
    host: ""
    # Lead the console and the whole API there, as `sexton notify --wait` and signing in need it.
    wholeAPI: false
    className: ""
    tlsSecret: ""
    annotations: {}
  # For `sexton plan` and `backtest` it builds a view of one cluster, as the planner does.
  resources: {requests: {cpu: 20m, memory: 64Mi}, limits: {memory: 1Gi}}

# It tells people what happened. See docs/notifications.md.
notifier:
  # A Secret whose key `channels.yaml` holds the channels. Without one there is no notifier. A change needs no restart.
  channelsSecret: ""
  # Where people reach the console, for the links in messages. By default it is the Ingress, if that has the whole API.
  consoleURL: ""
  # A ConfigMap of CA certificates for the channels' servers. They take the place of the built-in ones.
  caConfigMap: ""
  replicas: 1
  resources: {requests: {cpu: 20m, memory: 64Mi}, limits: {memory: 256Mi}}

# One planner and one watcher are active. The others stand by.
planner:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 1Gi}}
watcher:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}

# For each worker. Any of this can be set for one of them below.
workers:
  # 0 leaves it out.
  replicas: 1
  # How many commands a replica attempts at a time. 0 is 64, and 128 for the restarter.
  concurrency: 0
  resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
  autoscaling:
    # none, cpu, or keda to go by the queue. The least is `replicas`.
    mode: none
    maxReplicas: 8
    # For cpu: percent of the request.
    targetCPU: 200
    # For keda: commands that no replica has taken yet, per replica.
    targetBacklog: 200
deleter: {}
restarter: {}
adopter: {}
finalizer: {}

# The one pod of the small shape.
small:
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

# The volume of the small shape, and that of each NATS server. They outlast `helm uninstall`.
storage:
  size: 8Gi
  className: ""
  # The room for the streams on each server, such as 4Gi. History, the ledger and the copies get half of it, and the rest
  # stays for pushes and pauses. By default it is what the volume, or your own NATS, has.
  budget: ""

nats:
  # Your own NATS, or for an agent the central one. Several URLs are separated by commas.
  url: ""
  # A Secret with a password under each of the keys gateway, planner, notifier and SERVICE.CLUSTER, and under peer for the
  # bundled servers. By default one is generated; see existingSecret above. It is required with a URL.
  existingSecret: ""
  # A Secret whose key `ca.crt` holds the CA of the servers' certificate, if that is a private one.
  caSecret: ""
  # The rest is for the bundled servers. These further clusters get passwords.
  agents: []
  # A Secret of type kubernetes.io/tls, for the name of the Service and the name that agents use. Clients must then use TLS.
  tlsSecret: ""
  service:
    type: ClusterIP
    annotations: {}
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}

# These limit who can connect to Sexton's pods. Each list holds NetworkPolicy peers, and an empty one admits nobody.
networkPolicy:
  enabled: true
  # To the gateway, which asks for a token. Its /metrics is on the same port.
  apiFrom: [{ipBlock: {cidr: 0.0.0.0/0}}, {ipBlock: {cidr: "::/0"}}, {namespaceSelector: {}}]
  # To the other services' /metrics, for Prometheus and KEDA.
  metricsFrom: [{namespaceSelector: {}}]
  # To the bus, besides this release's pods: the addresses of agents.
  natsFrom: []

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator, with these labels.
  prometheusOperator: false
  labels: {}
  # The dashboard as a ConfigMap, for Grafana's sidecar.
  dashboard: false

# For every pod.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Set to null where the platform chooses the ids, as OpenShift does.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
# Replicas are spread over these where that is possible.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
