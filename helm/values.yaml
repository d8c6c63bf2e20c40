# docs/kubernetes.md goes through these. Each `…Secret` names one that exists.

image:
  # Build it from the Dockerfile.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 12
  cpuPercent: 70
resources:
  requests: { cpu: 500m, memory: 1Gi }
  limits: { memory: 2Gi }
drainSeconds: 20

database:
  # Its key holds a postgres:// URL.
  urlSecret: { name: "", key: uri }
  # Likewise, for the role that owns the tables. `urlSecret`, if empty.
  ownerUrlSecret: { name: "", key: uri }
  # With it, the database's certificate and name are verified.
  caSecret: { name: "", key: ca.crt }
  # Turn off behind a PgBouncer that does not track them.
  preparedStatements: true
  citus: false

# One of these two, or both while moving to Vault.
rootKeySecret: { name: "", key: root.key }
vault:
  url: ""
  key: countersign
  mount: transit
  namespace: ""
  # If empty, the token is expected where Vault's injector puts it.
  tokenSecret: { name: "", key: token }
  caSecret: { name: "", key: ca.crt }

mirror:
  # s3://BUCKET/PREFIX
  url: ""
  # Its keys become variables, such as AWS_ACCESS_KEY_ID.
  envSecret: ""
  # In place of `url`: a ReadWriteMany claim.
  claim: ""

api:
  # As browsers reach it: https://HOST
  url: ""
  ingress: { enabled: false, className: "", tlsSecret: "", annotations: {} }

ingest:
  # As gateways reach it: HOST:PORT
  address: ""
  service: { type: LoadBalancer, port: 8443, annotations: {} }
  # In place of a LoadBalancer: the Gateway API listeners, in Passthrough mode, that a TLSRoute attaches to.
  tlsRouteParents: []

witnesses: []
# - { url: "https://witness.example.com", key: "witness.example.com/w1+ID+KEY" }
# Add monitoring_url for a witness that serves its cosigned checkpoints at another address.

# Collectors that get a tenant's events. The secret's key holds lines such as `Authorization: Bearer TOKEN`.
otlp: []
# - { name: siem, tenant: acme, url: "https://otel.example.com/v1/logs", headersSecret: { name: siem, key: headers } }

# More of server.toml, such as [retention]. With any, the file is kept in a Secret and not a ConfigMap.
extraConfig: ""
env: []
podAnnotations: {}
serviceAccountAnnotations: {}
nodeSelector: {}
tolerations: []

networkPolicy:
  enabled: true
  # Peers, as a NetworkPolicy lists them. None means anyone for the API, and the release's namespace for metrics.
  apiFrom: []
  metricsFrom: []
  # Rules for the database, the mirror, Vault and providers. With any, all else but DNS is refused.
  egress: []

# A PodMonitor and the alert rules, for the Prometheus Operator.
monitoring: { enabled: false, labels: {} }

witness:
  enabled: false
  # What verifiers know it as, such as witness.example.com/w1
  name: ""
  # A ConfigMap, and its keys that hold the tenants' trust files.
  trustConfigMap: ""
  trustFiles: []
  # From the witness's log, once it has run. Until then the servers do not use it.
  key: ""
  storageClass: ""
