# Prometheus rules. docs/monitoring.md says what to do about each.
groups:
  - name: countersign
    rules:
      - alert: CountersignIngestLag
        expr: histogram_quantile(0.99, sum by (tenant, le) (rate(countersign_ingest_lag_seconds_bucket[5m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Batches of tenant {{ $labels.tenant }} wait over 5 s for their commit.
      - alert: CountersignIngestStalled
        expr: |
          (
            sum by (tenant) (min_over_time(countersign_ingest_waiting[5m])) > 0
            or sum by (tenant) (rate(countersign_ingest_failures_total[5m])) > 0
          )
          unless sum by (tenant) (rate(countersign_ingest_records_total[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Batches of tenant {{ $labels.tenant }} arrive, and none is committed.
      - alert: CountersignCheckpointAge
        expr: max by (tenant) (countersign_checkpoint_age_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Tenant {{ $labels.tenant }} has records that no checkpoint covers.
      - alert: CountersignLogHalted
        expr: max by (tenant) (countersign_log_halted) > 0
        labels: { severity: critical }
        annotations:
          summary: The log of tenant {{ $labels.tenant }} takes and signs nothing.
      - alert: CountersignOpenFindings
        expr: max by (tenant) (countersign_findings_open) > 0
        labels: { severity: warning }
        annotations:
          summary: Tenant {{ $labels.tenant }} has integrity findings.
      - alert: CountersignRetentionOverdue
        expr: max by (tenant) (countersign_retention_overdue) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Tenant {{ $labels.tenant }} keeps records that its policy should have deleted.
      - alert: CountersignBlind
        expr: min by (tenant) (countersign_standing_stale) > 0 or absent(countersign_standing_stale)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica reports from the database, so the other alerts cannot fire.
