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
      - alert: CountersignVerificationFailing
        expr: |
          sum by (tenant) (increase(countersign_verification_failures_total[1h])) > 0
          or max by (tenant) (countersign_verification_lag_seconds) > 3600
        labels: { severity: warning }
        annotations:
          summary: Verifications of tenant {{ $labels.tenant }} do not finish, so tampering could go unnoticed.
      - alert: CountersignDeliveryFailing
        expr: |
          max by (tenant) (countersign_delivery_failing) > 0
          or max by (tenant) (countersign_delivery_lag_seconds) > 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A collector or webhook of tenant {{ $labels.tenant }} does not take what it is sent.
      - alert: CountersignAlertsLate
        expr: max by (tenant) (countersign_alerts_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: New records of tenant {{ $labels.tenant }} are not checked against its rules.
      - alert: CountersignJobRestarted
        expr: sum by (job_name) (increase(countersign_job_restarts_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The background job {{ $labels.job_name }} panicked, and was started again.
      - alert: CountersignBlind
        expr: min by (tenant) (countersign_standing_stale) > 0 or absent(countersign_standing_stale)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica reports from the database, so the other alerts cannot fire.
