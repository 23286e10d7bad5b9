# Prometheus's alert rules for Silt. docs/operate/operations.md says what to do about each.
# Scrape one cluster's gateways, compactors and mirrors under one job, which is how the rules tell clusters apart.
groups:
  - name: silt
    rules:
      - alert: SiltNoGateway
        expr: count by (job) (last_over_time(silt_gateways[1d])) unless count by (job) (silt_gateways)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No gateway of {{ $labels.job }} answers." }

      - alert: SiltLeaseLost
        expr: silt_lease_held == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot renew its lease in Postgres." }

      - alert: SiltRequestsFailing
        expr: sum by (job, api) (rate(silt_request_errors_total{code=~"KAFKA_STORAGE_ERROR|REQUEST_TIMED_OUT|UNKNOWN_SERVER_ERROR"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.api }} requests to {{ $labels.job }} keep failing." }

      - alert: SiltUploadsStalled
        expr: silt_spool_backlog_seconds > 60
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} holds records that it cannot get into the bucket." }

      - alert: SiltArchiveStalled
        expr: min by (job) (silt_archive_age_seconds) > 120 and max by (job) (silt_archive_begun) == 1
        for: 3m
        labels: { severity: critical }
        annotations: { summary: "The archive of {{ $labels.job }} is minutes old, so only Postgres has the latest changes." }

      - alert: SiltDamage
        expr: >-
          sum by (job) (increase(silt_compactor_damaged_total[30m])) > 0
          or sum by (job) (increase(silt_spool_failures_total{kind="damaged"}[30m])) > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.job }} has found a missing or corrupt segment." }

      - alert: SiltSpoolFilling
        expr: silt_spool_bytes / silt_spool_max_bytes > 0.5
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "The spool of {{ $labels.instance }} is more than half full." }

      - alert: SiltQuorumFailing
        expr: rate(silt_spool_failures_total{kind="append"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps failing to write to a spool." }

      - alert: SiltBucketErrors
        expr: >-
          sum by (job, op) (rate(silt_bucket_requests_total{result=~"error|timeout"}[5m]))
          / sum by (job, op) (rate(silt_bucket_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of the {{ $labels.op }} requests from {{ $labels.job }} to its bucket fail." }

      - alert: SiltCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(silt_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Postgres takes over half a second for some commits of {{ $labels.job }}." }

      - alert: SiltOverloaded
        expr: avg_over_time(silt_load[5m]) > 0.85
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is short of CPU, buffer for writes or connections." }

      - alert: SiltNoTableWriter
        expr: max by (job) (silt_catalog_topics) > 0 unless count by (job) (silt_table_failures_total)
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Topics of {{ $labels.job }} have an iceberg.mode, and no silt-tables answers." }

      - alert: SiltTablesFailing
        expr: sum by (job) (increase(silt_table_failures_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A table of {{ $labels.job }} keeps failing to be written." }

      - alert: SiltTableMissedRecords
        expr: max by (job, table) (delta(silt_table_expired_offsets[30m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Records of {{ $labels.job }} have expired before they were written to their table." }

      - alert: SiltNoCompactor
        expr: count by (job) (silt_gateways) unless count by (job) (silt_compactor_backlog_seconds)
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "No compactor of {{ $labels.job }} answers, so nothing expires or is merged." }

      - alert: SiltCompactorBehind
        expr: max by (job) (silt_compactor_backlog_seconds) > 1800
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Records of {{ $labels.job }} have waited over half an hour for a merge." }

      - alert: SiltCompactorFailing
        expr: sum by (job, task) (increase(silt_compactor_failures_total[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "The compactor of {{ $labels.job }} keeps failing at {{ $labels.task }}." }

      - alert: SiltArchiveNotBegun
        expr: max by (job) (silt_archive_begun) == 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.job }} has no archive, because a process of the previous release is still running." }

      - alert: SiltMirrorStopped
        expr: max by (job) (silt_mirror_stopped_topics) > 0
        labels: { severity: critical }
        annotations: { summary: "A mirrored topic of {{ $labels.job }} no longer follows its source." }

      - alert: SiltNoMirror
        expr: last_over_time(sum by (job) (silt_mirror_partitions)[1d:15s]) > 0 unless count by (job) (silt_mirror_partitions)
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "No mirror of {{ $labels.job }} answers, though there were topics to copy." }

      - alert: SiltMirrorFailing
        expr: sum by (job) (increase(silt_mirror_failures_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A mirror of {{ $labels.job }} keeps failing at one of its tasks." }

      - alert: SiltMirrorBehind
        expr: max by (job, topic) (silt_mirror_lag_offsets) > 0 unless max by (job, topic) (silt_mirror_time_left_seconds)
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "The mirror of {{ $labels.job }} is behind its source, and does not gain on it." }
