# docs/install.md describes each value.

image:
  # Required. No image is published, so build one and push it to a registry of your own.
  repository: ""
  tag: "" # The chart's appVersion if empty.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

commonLabels: {}

logging:
  level: info
  format: text

# The namespaces in which the webhook and the guard act. Empty is all of them.
namespaceSelector: {}

# Lets agents in these namespaces read their layers. An entry is a name, or:
#   - name: shop
#     serviceAccounts: [web]  # default: every one in the namespace
#     secrets: [web-policy]   # all (the default), none, or names
#     evict: true             # default: false
#     events: false           # default: true
workloads:
  namespaces: []
  clusterRole: null # One that a namespace's admin can bind instead. By default, only if the publisher has a ClusterRole.

publisher:
  enabled: true
  instance: "" # The release's full name if empty.
  sourceNamespaces: [] # The release's namespace if empty.
  targetNamespaces: [] # Naming any selects Roles-only mode.
  replicaLabels: {}
  grace: 30s
  rules: {}
  rollouts: false # Lets it list pods and reach their agents, for laminate.dev/rollout.
  extraRoleRules: []
  extraVolumes: []
  extraVolumeMounts: []

  replicas: 2
  podDisruptionBudget: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  extraArgs: []
  podAnnotations: {}
  scheduling: {}

webhook:
  enabled: false
  validate: true
  warnConflicts: false
  agent:
    resources: {}
    pullSecrets: []
  certificate:
    duration: 2160h
    renewBefore: 720h
    issuerRef: {} # Naming a cert-manager issuer hands the certificate over to it.

  replicas: 2
  podDisruptionBudget: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  extraArgs: []
  podAnnotations: {}
  scheduling: {}

guard:
  enabled: false
  trustedNamespaces: null # If null, the release's namespace and the sources that may publish a policy.
  namePrefix: laminate-
  exemptUsers: []
  exemptGroups: []

metrics:
  annotations: false
  podMonitor:
    enabled: false
    labels: {}

alerts:
  enabled: false
  labels: {}

dashboard:
  enabled: false
  labels: {}
