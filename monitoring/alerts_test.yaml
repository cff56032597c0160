# `promtool test rules alerts_test.yaml` checks that each alert fires when it should, and that none fires
# for a healthy cluster.
rule_files: [alerts.yaml]
tests:
  - name: a healthy cluster with a paused group, beside another service that is down
    interval: 1m
    input_series:
      - { series: 'up{job="k", instance="a"}', values: 1x60 }
      - { series: 'up{job="other", instance="b"}', values: 0x60 }
      - { series: 'clattering_has_majority{job="k", instance="a"}', values: 1x60 }
      - { series: 'kafka_topic_partition_leader{job="k", instance="a", topic="t", partition="0"}', values: 0x60 }
      - { series: 'kafka_topic_partition_under_replicated_partition{job="k", instance="a", topic="t", partition="0"}', values: 0x60 }
      - { series: 'clattering_disk_free_bytes{job="k", instance="a"}', values: 100000000000-1000x60 }
      - { series: 'clattering_consumergroup_lag_seconds{job="k", consumergroup="g", topic="t", partition="0"}', values: 900x60 }
      - { series: 'clattering_consumergroup_paused{job="k", consumergroup="g", topic="t", partition="0"}', values: 1x60 }
      - { series: 'clattering_rebalance_duration_seconds_count{job="k", cause="member-joined"}', values: 0+5x60 }
    alert_rule_test:
      - { alertname: ClatteringNodeDown, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringNoMajority, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringPartitionOffline, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringPartitionDamaged, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringUnderReplicated, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringDiskFilling, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringGroupBehind, eval_time: 50m, exp_alerts: [] }
      - { alertname: ClatteringFrequentRebalances, eval_time: 50m, exp_alerts: [] }
  - name: everything is wrong
    interval: 1m
    input_series:
      - { series: 'up{job="k", instance="b"}', values: 1 0x60 }
      - { series: 'clattering_has_majority{job="k", instance="b"}', values: 1 stale }
      - { series: 'clattering_has_majority{job="k", instance="a"}', values: 0x60 }
      - { series: 'kafka_topic_partition_leader{job="k", instance="a", topic="t", partition="0"}', values: -1x60 }
      - { series: 'clattering_partition_damaged{job="k", instance="a", topic="t", partition="0"}', values: 1x60 }
      - { series: 'kafka_topic_partition_under_replicated_partition{job="k", instance="a", topic="t", partition="0"}', values: 1x60 }
      - { series: 'clattering_disk_free_bytes{job="k", instance="a"}', values: 100000000000-1000000000x60 }
      - { series: 'clattering_consumergroup_lag_seconds{job="k", consumergroup="g", topic="t", partition="0"}', values: 900x60 }
      - { series: 'clattering_rebalance_duration_seconds_count{job="k", cause="session-timeout"}', values: 0+1x60 }
    alert_rule_test:
      - alertname: ClatteringNodeDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, instance: b, severity: critical }
            exp_annotations: { summary: "b does not answer." }
      - alertname: ClatteringNoMajority
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, instance: a, severity: critical }
            exp_annotations: { summary: "a cannot reach a majority of its cluster, and serves nothing." }
      - alertname: ClatteringPartitionOffline
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, topic: t, severity: critical }
            exp_annotations: { summary: "1 partitions of t have no leader." }
      - alertname: ClatteringPartitionDamaged
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, instance: a, topic: t, partition: "0", severity: critical }
            exp_annotations: { summary: "t-0 is damaged on a." }
      - alertname: ClatteringUnderReplicated
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, severity: warning }
            exp_annotations: { summary: "1 partitions have a replica that is out of sync." }
      - alertname: ClatteringDiskFilling
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, instance: a, severity: warning }
            exp_annotations: { summary: "The volume of a has less than 2 GiB free, or will be full in four hours." }
      - alertname: ClatteringGroupBehind
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, consumergroup: g, severity: warning }
            exp_annotations: { summary: "g is over ten minutes behind. Run `clattering groups doctor` on it." }
      - alertname: ClatteringFrequentRebalances
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: k, severity: warning }
            exp_annotations: { summary: "Members keep timing out. `clattering groups why` says which." }
