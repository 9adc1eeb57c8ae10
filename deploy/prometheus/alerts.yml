# Alerts for the bundled broker, and for any cluster through rmq exporter. docs/observability.md describes the metrics.
groups:
  - name: rocketmq
    rules:
      - alert: RocketMQPutLatencyHigh
        expr: histogram_quantile(0.99, sum by (cluster, node_id, le) (rate(rocketmq_put_latency_seconds_bucket[2m]))) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of sends to {{ $labels.node_id }} take more than 500 ms."
      - alert: RocketMQStoreWaitHigh
        expr: histogram_quantile(0.99, sum by (cluster, node_id, le) (rate(rocketmq_store_wait_seconds_bucket[2m]))) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of sends to {{ $labels.node_id }} wait more than 100 ms for the store."
      - alert: RocketMQConsumerLagHigh
        expr: sum by (cluster, consumer_group, topic) (rocketmq_consumer_lag_messages{is_system="false"}) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} is more than 1,000 messages behind on {{ $labels.topic }}."
      - alert: RocketMQDiskFilling
        expr: max by (cluster, node_id, instance) (1 - rocketmq_disk_free_bytes / rocketmq_disk_capacity_bytes) > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.node_id }} is over 75% full."
      - alert: RocketMQStoreRefusing
        expr: max by (cluster, node_id, instance) (rocketmq_storage_refusing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} refuses sends; its /healthz says why."
      # Only the exporter knows which letters are open. For a group that it does not report, new letters count.
      - alert: RocketMQDeadLetters
        expr: (max by (consumer_group) (rocketmq_group_dead_letters{state="open"}) or sum by (cluster, consumer_group) (increase(rocketmq_send_to_dlq_messages_total[10m])) unless on (consumer_group) rocketmq_group_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has dead letters to redrive or discard."
      - alert: RocketMQMessagesWaiting
        expr: max by (instance, consumer_group) (rocketmq_group_oldest_waiting_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited over 10 minutes for {{ $labels.consumer_group }}."
      - alert: RocketMQExporterIncomplete
        expr: max by (instance) (1 - rocketmq_exporter_complete) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the whole cluster, so its figures may be too low; its log says why."
