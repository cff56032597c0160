# Prometheus alert rules for Clattering. They expect one scrape job for each cluster, with every node
# as a target. docs/observing.md describes them.
groups:
  - name: clattering
    rules:
      - alert: ClatteringNodeDown
        # A node that has answered a scrape in the last day counts as one of Clattering's.
        expr: up == 0 and on (job, instance) last_over_time(clattering_has_majority[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: ClatteringNoMajority
        expr: clattering_has_majority == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach a majority of its cluster, and serves nothing."
      - alert: ClatteringPartitionOffline
        expr: count by (job, topic) (max by (job, topic, partition) (kafka_topic_partition_leader) < 0)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} have no leader."
      - alert: ClatteringPartitionDamaged
        expr: clattering_partition_damaged == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} is damaged on {{ $labels.instance }}."
      - alert: ClatteringUnderReplicated
        expr: sum by (job) (max by (job, topic, partition) (kafka_topic_partition_under_replicated_partition)) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions have a replica that is out of sync."
      - alert: ClatteringDiskFilling
        expr: predict_linear(clattering_disk_free_bytes[1h], 4 * 3600) < 0 or clattering_disk_free_bytes < 2 ^ 31
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The volume of {{ $labels.instance }} has less than 2 GiB free, or will be full in four hours."
      - alert: ClatteringGroupBehind
        expr: >-
          max by (job, consumergroup) (
            clattering_consumergroup_lag_seconds
            unless on (job, consumergroup, topic, partition) clattering_consumergroup_paused
          ) > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumergroup }} is over ten minutes behind. Run `clattering groups doctor` on it."
      - alert: ClatteringFrequentRebalances
        expr: sum by (job) (increase(clattering_rebalance_duration_seconds_count{cause=~".*timeout"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "Members keep timing out. `clattering groups why` says which."
