image:
  repository: registry.example.com/countersign

database:
  urlSecret: { name: audit-db-server }
  # CloudNativePG makes these two.
  ownerUrlSecret: { name: audit-db-app }
  caSecret: { name: audit-db-ca }

rootKeySecret: { name: audit-root-key }

mirror:
  url: s3://audit-mirror/countersign
  envSecret: audit-mirror

api:
  url: https://audit.example.com
  ingress: { enabled: true, tlsSecret: audit-tls }

ingest:
  address: ingest.example.com:8443

autoscaling: { enabled: true }
