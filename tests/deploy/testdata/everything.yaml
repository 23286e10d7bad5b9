# Every value that the other cases leave at its default, but for gateway.domain and the storage class.
imagePullSecrets: [registry]
serviceAccount:
  annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/silt" }
tls: { secret: certificate }
sasl: { secret: admin }
acls: true
web: { enabled: true, hosts: [console.example.com] }
gateway:
  autoscaling: { mode: keda, maxReplicas: 12, target: 0.5, prometheus: "http://prometheus.monitoring.svc:9090" }
  spool: { size: 8Gi }
  drainSeconds: 30
  args: [--group-initial-delay=0s]
  env: [{ name: SILT_DEFAULT_PARTITIONS, value: "16" }]
  resources: { requests: { cpu: 1 } }
  nodeSelector: { topology.kubernetes.io/zone: b }
  tolerations: [{ key: dedicated, operator: Exists }]
  podAnnotations: { team: logs }
compactor:
  args: [--compact-interval=10s]
  env: [{ name: SILT_LOG_LEVEL, value: warn }]
  nodeSelector: { topology.kubernetes.io/zone: a }
  tolerations: [{ key: dedicated, operator: Exists }]
  podAnnotations: { team: logs }
tables:
  replicas: 1
  args: [--snapshot-retention=1d]
  env: [{ name: SILT_DELETE_GRACE, value: 1h }]
  nodeSelector: { topology.kubernetes.io/zone: a }
  tolerations: [{ key: dedicated, operator: Exists }]
  podAnnotations: { team: logs }
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  publicLag: true
  publicClients: true
  labels: { release: prometheus }
