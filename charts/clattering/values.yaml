# The number of nodes, whose ids count from 0. Drain a node before you lower this.
replicaCount: 3

# No image is published. Build docker/Dockerfile, and push it to a registry of your own.
image:
  repository: clattering
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Broker settings by Kafka's names, such as `num.partitions: 6`. They override the chart's own.
# ${env:POD_NAME} in a value stands for the pod's name.
settings: {}

# The name of a Secret whose key `secret` holds cluster.secret. During a rotation, its key
# `previous-secret` holds cluster.previous.secret. Without a name, the chart generates a Secret.
existingSecret: ""

rack:
  # Each node takes its rack from this label of its pod. A node without the label has no rack.
  podLabel: topology.kubernetes.io/zone
  # One rack for all nodes, in place of the label.
  name: ""

ports:
  kafka: 9092
  peers: 9593
  http: 9644
  schemaRegistry: 8081

# Further host names under which HTTP answers, such as that of an Ingress.
httpAllowedHosts: []
clusterDomain: cluster.local

persistence:
  size: 20Gi
  # The default is the Kubernetes cluster's default class.
  storageClass: ""

resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 2Gi

# With `required`, no two nodes share a machine. `preferred` lets a single machine run all of them.
antiAffinity: required
nodeSelector: {}
tolerations: []
priorityClassName: ""

# A restarted node waits 10 s for its clients before it leads again, so the next node must not stop sooner.
minReadySeconds: 15
terminationGracePeriodSeconds: 60

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
# These carry users and certificates into the pods, for example.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
