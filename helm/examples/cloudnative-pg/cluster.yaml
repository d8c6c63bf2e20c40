# PostgreSQL for values.yaml beside this file. Apply it first, with CloudNativePG 1.25 or later.
# It needs the secret `audit-db-server`, of type kubernetes.io/basic-auth; docs/kubernetes.md makes it.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: audit-db
spec:
  instances: 3
  storage: { size: 500Gi }
  postgresql:
    # A commit waits for one standby, so that a failover loses nothing that was acknowledged.
    synchronous: { method: any, number: 1, dataDurability: required }
    parameters: { shared_buffers: 2GB, max_wal_size: 8GB, max_connections: "400" }
  bootstrap:
    initdb:
      database: countersign
      owner: countersign
      # So that the owner need not be allowed to make roles.
      postInitApplicationSQL:
        - CREATE ROLE countersign_service NOLOGIN
        - GRANT countersign_service TO countersign
  managed:
    roles:
      - name: countersign_server
        login: true
        inherit: false
        inRoles: [countersign_service]
        passwordSecret: { name: audit-db-server }
