# Required. An image built from deploy/Dockerfile, with its tag or digest.
image: ""
# Names of Secrets.
imagePullSecrets: []

postgres:
  # Required. A Secret with the key url. Its keys are also files in /etc/silt/postgres, for sslrootcert and the like.
  # Pods follow a new password in it without a restart. For a server without TLS, add sslmode=disable to the URL.
  secret: ""

bucket:
  # Required. s3://BUCKET/PREFIX?region=REGION or minio://HOST:PORT/BUCKET/PREFIX
  url: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it out if the service account has a role.
  secret: ""

serviceAccount:
  annotations: {}

tls:
  # A Secret with tls.crt and tls.key, which turns TLS on.
  secret: ""
  # Clients need a certificate from the authority in that Secret's ca.crt. It needs superusers, and cannot go with sasl.
  # The console then needs a superuser's password: give SILT_ADMIN_PASSWORD in gateway.env.
  clientCertificates: false

sasl:
  # A Secret with the key password, for the superuser admin. It turns logins on. A cluster applies each password once.
  secret: ""

# ACLs always bind whoever logs in or shows a certificate. This makes them bind anonymous clients too, on any listener that you add.
# Setting it back to false does not undo that; see docs/operate/security.md.
acls: false
# Principals besides User:admin that ACLs do not bind.
superusers: []

web:
  # Serve the console, the schema registry and the Iceberg catalog to other pods or an Ingress, on port 8090 and with TLS if there is a tls.secret.
  # kubectl port-forward does not need it.
  enabled: false
  # Names that they answer to, besides localhost, IP addresses and the Service's names, from RELEASE to
  # RELEASE.NAMESPACE.svc.cluster.local.
  hosts: []

log:
  # text, or json for an object on each line. Left empty, it is text.
  format: ""
  # debug, info, warn or error. Left empty, it is info.
  level: ""

gateway:
  # How many gateways run. With autoscaling, this is the minimum.
  replicas: 3
  autoscaling:
    # hpa scales on CPU, and keda on silt_load. none keeps to replicas.
    mode: hpa
    maxReplicas: 9
    # The average that scaling aims for. For hpa it is a share of the CPU request, and for keda it is silt_load.
    target: 0.6
    # For keda, the URL of the Prometheus that the ServiceMonitor feeds.
    prometheus: ""
  # Spread the gateways over zones, and tell each its own. Turn it off if nodes lack topology.kubernetes.io/zone.
  # Before Kubernetes 1.35 this installs a ClusterRole, with which an init container reads its node's zone.
  zones: true
  # Give each gateway a volume for its spool. No two gateways can then share a node. Without spools, writes wait for the bucket.
  # Kubernetes does not let these three change in a StatefulSet; see docs/operate/operations.md.
  spool:
    enabled: true
    # The size must be in Gi or Ti, which can be written GiB and TiB. Silt uses four fifths of it.
    size: 10Gi
    storageClass: ""
  # How long a gateway may take to stop. Its pod gets 10 seconds more.
  drainSeconds: 60
  # Clients are told POD.DOMAIN:9092. The default is the headless Service's name, which resolves inside the cluster.
  domain: ""
  # More flags, such as --default-partitions=16.
  args: []
  env: []
  resources:
    requests: { cpu: 2, memory: 2Gi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# silt-tables writes each topic that has an iceberg.mode as an Iceberg table; see docs/use/tables.md.
tables:
  # Set it to 1 to have tables written. Several share the tables.
  replicas: 0
  args: []
  env: []
  resources:
    requests: { cpu: 100m, memory: 1Gi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

compactor:
  replicas: 1
  undeleteWindow: 6h # How long a deleted topic is kept, so that it can be undeleted, such as 7d. 0 turns that off.
  args: []
  env: []
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# silt mirror copies topics from another cluster at the same offsets; see docs/use/migrating.md.
mirror:
  # The source's brokers, each as HOST:PORT. They turn the mirror on.
  from: []
  # Regular expressions for whole names. topics is required, and .* takes all. Left empty, groups takes all.
  topics: ""
  excludeTopics: ""
  groups: ""
  copyACLs: false
  tls:
    # Use TLS, and trust the public authorities.
    enabled: false
    # A Secret whose ca.crt is trusted in their place. It turns TLS on.
    secret: ""
    # Show the source the tls.crt and tls.key of that Secret.
    clientCertificate: false
  sasl:
    # A Secret with the keys username and password, for the source.
    secret: ""
    # SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN. Left empty, it is the first.
    mechanism: ""
  # Several mirrors share the partitions.
  replicas: 1
  args: []
  env: []
  resources:
    requests: { cpu: 1, memory: 1Gi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

monitoring:
  # These two need the Prometheus Operator. The alerts cover every Silt that a Prometheus scrapes, so one release is enough.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # Labels for all three, such as the one by which your Prometheus selects them.
  labels: {}
  # Name groups and topics in the metrics, which any pod can read, even if the cluster has logins or ACLs.
  publicLag: false
  # The same for principals and client ids.
  publicClients: false
