# For `promtool test rules`. In each case all is well for ten minutes, and then it is not.
rule_files: [../helm/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'countersign_ingest_lag_seconds_bucket{tenant="t",le="5"}', values: 0+60x10 600+0x30 }
      - { series: 'countersign_ingest_lag_seconds_bucket{tenant="t",le="10"}', values: 0+60x41 }
      - { series: 'countersign_ingest_lag_seconds_bucket{tenant="t",le="+Inf"}', values: 0+60x41 }
    alert_rule_test:
      - { alertname: CountersignIngestLag, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignIngestLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "Batches of tenant t wait over 5 s for their commit." }
  - interval: 1m
    input_series:
      - { series: 'countersign_ingest_waiting{tenant="t"}', values: 3+0x30 }
      - { series: 'countersign_ingest_records_total{tenant="t"}', values: 0+60x10 600+0x20 }
    alert_rule_test:
      - { alertname: CountersignIngestStalled, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignIngestStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { tenant: t, severity: critical }
            exp_annotations: { summary: "Batches of tenant t arrive, and none is committed." }
  - interval: 1m
    input_series:
      - { series: 'countersign_ingest_failures_total{tenant="t"}', values: 0+0x10 1+5x20 }
      - { series: 'countersign_ingest_records_total{tenant="t"}', values: 7+0x30 }
    alert_rule_test:
      - { alertname: CountersignIngestStalled, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignIngestStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { tenant: t, severity: critical }
            exp_annotations: { summary: "Batches of tenant t arrive, and none is committed." }
  - interval: 1m
    input_series:
      - { series: 'countersign_checkpoint_age_seconds{tenant="t"}', values: 0.4+0x10 30+60x10 }
    alert_rule_test:
      - { alertname: CountersignCheckpointAge, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignCheckpointAge
        eval_time: 15m
        exp_alerts:
          - exp_labels: { tenant: t, severity: critical }
            exp_annotations: { summary: "Tenant t has records that no checkpoint covers." }
  - interval: 1m
    input_series:
      - { series: 'countersign_log_halted{tenant="t"}', values: 0+0x10 1+0x5 }
    alert_rule_test:
      - { alertname: CountersignLogHalted, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignLogHalted
        eval_time: 12m
        exp_alerts:
          - exp_labels: { tenant: t, severity: critical }
            exp_annotations: { summary: "The log of tenant t takes and signs nothing." }
  - interval: 1m
    input_series:
      - { series: 'countersign_findings_open{tenant="t"}', values: 0+0x10 2+0x5 }
    alert_rule_test:
      - { alertname: CountersignOpenFindings, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignOpenFindings
        eval_time: 12m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "Tenant t has integrity findings." }
  - interval: 1m
    input_series:
      - { series: 'countersign_retention_overdue{tenant="t"}', values: 0+0x10 500+0x70 }
    alert_rule_test:
      - { alertname: CountersignRetentionOverdue, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignRetentionOverdue
        eval_time: 75m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "Tenant t keeps records that its policy should have deleted." }
  - interval: 1m
    input_series:
      - { series: 'countersign_standing_stale{tenant="t"}', values: 0+0x10 }
    alert_rule_test:
      - { alertname: CountersignBlind, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignBlind
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No replica reports from the database, so the other alerts cannot fire." }
  - interval: 1m
    input_series:
      - { series: 'countersign_verification_failures_total{tenant="t"}', values: 0+0x10 1+0x5 }
      - { series: 'countersign_verification_lag_seconds{tenant="u"}', values: 30+0x10 4000+60x5 }
    alert_rule_test:
      - { alertname: CountersignVerificationFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignVerificationFailing
        eval_time: 13m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "Verifications of tenant t do not finish, so tampering could go unnoticed." }
          - exp_labels: { tenant: u, severity: warning }
            exp_annotations: { summary: "Verifications of tenant u do not finish, so tampering could go unnoticed." }
  - interval: 1m
    input_series:
      - { series: 'countersign_delivery_failing{tenant="t"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: CountersignDeliveryFailing, eval_time: 15m, exp_alerts: [] }
      - alertname: CountersignDeliveryFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "A collector or webhook of tenant t does not take what it is sent." }
  - interval: 1m
    input_series:
      - { series: 'countersign_job_restarts_total{job_name="retention"}', values: 0+0x10 1+0x5 }
    alert_rule_test:
      - { alertname: CountersignJobRestarted, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignJobRestarted
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job_name: retention, severity: warning }
            exp_annotations: { summary: "The background job retention panicked, and was started again." }
  - interval: 1m
    input_series:
      - { series: 'countersign_alerts_lag_seconds{tenant="t"}', values: 0+60x20 }
    alert_rule_test:
      - { alertname: CountersignAlertsLate, eval_time: 9m, exp_alerts: [] }
      - alertname: CountersignAlertsLate
        eval_time: 13m
        exp_alerts:
          - exp_labels: { tenant: t, severity: warning }
            exp_annotations: { summary: "New records of tenant t are not checked against its rules." }
