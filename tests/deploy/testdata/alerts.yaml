# Cases for promtool test rules. Each names every alert that fires at a time, so one that should not fails it too.
rule_files: [../../../deploy/chart/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a busy cluster with passing faults is quiet
    interval: 1m
    input_series:
      - { series: 'silt_gateways{job="j",instance="i"}', values: 3x60 }
      - { series: 'silt_archive_age_seconds{job="j",instance="i"}', values: 2x10 60 125 185 2x46 }
      - { series: 'silt_archive_age_seconds{job="j",instance="cut off"}', values: 0+60x60 }
      - { series: 'silt_archive_begun{job="j",instance="i"}', values: 0x5 1x54 }
      - { series: 'silt_lease_held{job="j",instance="i"}', values: 1x10 0 1x49 }
      - { series: 'silt_load{job="j",instance="i"}', values: 0.7x20 1x5 0.7x34 }
      - { series: 'silt_request_errors_total{job="j",instance="i",api="Fetch",code="NOT_LEADER_OR_FOLLOWER"}', values: 0+100x60 }
      - { series: 'silt_request_errors_total{job="j",instance="i",api="Produce",code="KAFKA_STORAGE_ERROR"}', values: 0x10 50x49 }
      - { series: 'silt_spool_backlog_seconds{job="j",instance="i"}', values: 1x10 70 1x49 }
      - { series: 'silt_spool_bytes{job="j",instance="i"}', values: 40x60 }
      - { series: 'silt_spool_max_bytes{job="j",instance="i"}', values: 100x60 }
      - { series: 'silt_spool_failures_total{job="j",instance="i",kind="append"}', values: 0x10 3x49 }
      - { series: 'silt_spool_failures_total{job="j",instance="i",kind="damaged"}', values: 0x60 }
      - { series: 'silt_compactor_damaged_total{job="j",instance="i"}', values: 0x60 }
      - { series: 'silt_bucket_requests_total{job="j",instance="i",op="put",result="ok"}', values: 0+100x60 }
      - { series: 'silt_bucket_requests_total{job="j",instance="i",op="put",result="canceled"}', values: 0+10x60 }
      - { series: 'silt_bucket_requests_total{job="j",instance="i",op="put",result="error"}', values: 0+1x60 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="0.256"}', values: 0+999x60 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="1.024"}', values: 0+1000x60 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="+Inf"}', values: 0+1000x60 }
      - { series: 'silt_compactor_backlog_seconds{job="j",instance="i"}', values: 300x60 }
      - { series: 'silt_compactor_failures_total{job="j",instance="i",task="merge"}', values: 0x10 1x49 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: every process stops
    interval: 1m
    input_series:
      - { series: 'silt_gateways{job="j",instance="i"}', values: 3x5 stale }
      - { series: 'silt_compactor_backlog_seconds{job="j",instance="c"}', values: 0x5 stale }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="SiltNoGateway"}', value: 1 }

  - name: only another cluster has a compactor
    interval: 1m
    input_series:
      - { series: 'silt_gateways{job="j",instance="i"}', values: 3x20 }
      - { series: 'silt_gateways{job="k",instance="i"}', values: 3x20 }
      - { series: 'silt_compactor_backlog_seconds{job="k",instance="i"}', values: 0x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="SiltNoCompactor"}', value: 1 }

  - name: Postgres is down
    interval: 1m
    input_series:
      - { series: 'silt_lease_held{job="j",instance="i"}', values: 0x10 }
      - { series: 'silt_request_errors_total{job="j",instance="i",api="Produce",code="KAFKA_STORAGE_ERROR"}', values: 0+9x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="SiltLeaseLost"}', value: 1 }
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="SiltLeaseLost"}', value: 1 }
          - { labels: '{alertname="SiltRequestsFailing"}', value: 1 }

  - name: the bucket is down
    interval: 1m
    input_series:
      - { series: 'silt_spool_backlog_seconds{job="j",instance="i"}', values: 0+60x15 }
      - { series: 'silt_spool_bytes{job="j",instance="i"}', values: 0+6x15 }
      - { series: 'silt_spool_max_bytes{job="j",instance="i"}', values: 100x15 }
      - { series: 'silt_bucket_requests_total{job="j",instance="i",op="put",result="timeout"}', values: 0+9x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="SiltUploadsStalled"}', value: 1 }
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="SiltUploadsStalled"}', value: 1 }
          - { labels: '{alertname="SiltSpoolFilling"}', value: 1 }
          - { labels: '{alertname="SiltBucketErrors"}', value: 1 }

  - name: an object is damaged
    interval: 1m
    input_series:
      - { series: 'silt_compactor_damaged_total{job="j",instance="i"}', values: 0x3 1x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SiltDamage"}', value: 1 }
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: a spool is damaged and fails
    interval: 1m
    input_series:
      - { series: 'silt_spool_failures_total{job="j",instance="i",kind="damaged"}', values: 0x3 1x20 }
      - { series: 'silt_spool_failures_total{job="j",instance="i",kind="append"}', values: 0+1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SiltDamage"}', value: 1 }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SiltDamage"}', value: 1 }
          - { labels: '{alertname="SiltQuorumFailing"}', value: 1 }

  - name: the cluster is too small
    interval: 1m
    input_series:
      - { series: 'silt_load{job="j",instance="i"}', values: 0.95x20 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="0.512"}', values: 0+90x20 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="1.024"}', values: 0+100x20 }
      - { series: 'silt_commit_seconds_bucket{job="j",instance="i",le="+Inf"}', values: 0+100x20 }
      - { series: 'silt_compactor_backlog_seconds{job="j",instance="i"}', values: 2000+60x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SiltOverloaded"}', value: 1 }
          - { labels: '{alertname="SiltCommitsSlow"}', value: 1 }
          - { labels: '{alertname="SiltCompactorBehind"}', value: 1 }

  - name: a topic has no table, and another cluster's table fails and misses records
    interval: 1m
    input_series:
      - { series: 'silt_catalog_topics{job="j",instance="i"}', values: 1x20 }
      - { series: 'silt_catalog_topics{job="k",instance="i"}', values: 1x20 }
      - { series: 'silt_table_failures_total{job="k",instance="t"}', values: 0+2x20 }
      - { series: 'silt_table_expired_offsets{job="k",instance="t",table="orders"}', values: 5x14 9x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SiltNoTableWriter"}', value: 1 }
          - { labels: '{alertname="SiltTablesFailing"}', value: 1 }
          - { labels: '{alertname="SiltTableMissedRecords"}', value: 1 }

  - name: the archive stalls
    interval: 1m
    input_series:
      - { series: 'silt_archive_age_seconds{job="j",instance="i"}', values: 2+60x10 }
      - { series: 'silt_archive_begun{job="j",instance="i"}', values: 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="SiltArchiveStalled"}', value: 1 }

  - name: an upgrade leaves an old process running
    interval: 1m
    input_series:
      - { series: 'silt_archive_age_seconds{job="j",instance="i"}', values: 0+60x70 }
      - { series: 'silt_archive_begun{job="j",instance="i"}', values: 0x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 59m
        exp_samples: []
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - { labels: '{alertname="SiltArchiveNotBegun"}', value: 1 }

  - name: merges fail
    interval: 1m
    input_series:
      - { series: 'silt_compactor_failures_total{job="j",instance="i",task="merge"}', values: 0+1x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="SiltCompactorFailing"}', value: 1 }

  - name: a mirrored topic stops
    interval: 1m
    input_series:
      - { series: 'silt_mirror_stopped_topics{job="j",instance="i"}', values: 0x2 1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SiltMirrorStopped"}', value: 1 }

  - name: one mirror dies, and another is replaced and later stopped when all is promoted
    interval: 1m
    input_series:
      - { series: 'silt_mirror_partitions{job="j",instance="i"}', values: 4x10 stale }
      - { series: 'silt_mirror_partitions{job="done",instance="old"}', values: 4 stale }
      - { series: 'silt_mirror_partitions{job="done",instance="new"}', values: _ 4 0 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="SiltNoMirror"}', value: 1 }

  - name: a mirror keeps failing
    interval: 1m
    input_series:
      - { series: 'silt_mirror_failures_total{job="j",instance="i"}', values: 0+1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="SiltMirrorFailing"}', value: 1 }

  - name: a mirror catches up for a while, and then no longer
    interval: 1m
    input_series:
      - { series: 'silt_mirror_lag_offsets{job="j",instance="i",topic="t"}', values: 900x50 }
      - { series: 'silt_mirror_time_left_seconds{job="j",instance="i",topic="t"}', values: 60x20 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="SiltMirrorBehind"}', value: 1 }
