# promtool test rules alerts_test.yml
# Each alert fires for the bad subject, not too early, and never for the good one.
rule_files: [alerts.yml]
tests:
  - name: RocketMQPutLatencyHigh
    interval: 1m
    input_series:
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="bad", le="0.5"}', values: 0+50x20}
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="bad", le="1"}', values: 0+100x20}
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="good", le="0.5"}', values: 0+100x20}
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="good", le="1"}', values: 0+100x20}
      - {series: 'rocketmq_put_latency_seconds_bucket{cluster="c", node_id="good", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: RocketMQPutLatencyHigh, eval_time: 5m}
      - alertname: RocketMQPutLatencyHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, node_id: bad, severity: critical}
            exp_annotations: {summary: "Over 1% of sends to bad take more than 500 ms."}
  - name: RocketMQStoreWaitHigh
    interval: 1m
    input_series:
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="bad", le="0.1"}', values: 0+50x20}
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="bad", le="0.25"}', values: 0+100x20}
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="good", le="0.1"}', values: 0+100x20}
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="good", le="0.25"}', values: 0+100x20}
      - {series: 'rocketmq_store_wait_seconds_bucket{cluster="c", node_id="good", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: RocketMQStoreWaitHigh, eval_time: 5m}
      - alertname: RocketMQStoreWaitHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, node_id: bad, severity: warning}
            exp_annotations: {summary: "Over 1% of sends to bad wait more than 100 ms for the store."}
  - name: RocketMQConsumerLagHigh
    interval: 1m
    input_series:
      - {series: 'rocketmq_consumer_lag_messages{cluster="c", consumer_group="bad", topic="t", is_system="false"}', values: 1001+0x20}
      - {series: 'rocketmq_consumer_lag_messages{cluster="c", consumer_group="good", topic="t", is_system="false"}', values: 1000+0x20}
    alert_rule_test:
      - {alertname: RocketMQConsumerLagHigh, eval_time: 4m}
      - alertname: RocketMQConsumerLagHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, consumer_group: bad, topic: t, severity: warning}
            exp_annotations: {summary: "bad is more than 1,000 messages behind on t."}
  - name: RocketMQDiskFilling
    interval: 1m
    input_series:
      - {series: 'rocketmq_disk_free_bytes{cluster="c", node_id="bad", instance="i"}', values: 24+0x20}
      - {series: 'rocketmq_disk_capacity_bytes{cluster="c", node_id="bad", instance="i"}', values: 100+0x20}
      - {series: 'rocketmq_disk_free_bytes{cluster="c", node_id="good", instance="i"}', values: 26+0x20}
      - {series: 'rocketmq_disk_capacity_bytes{cluster="c", node_id="good", instance="i"}', values: 100+0x20}
    alert_rule_test:
      - {alertname: RocketMQDiskFilling, eval_time: 4m}
      - alertname: RocketMQDiskFilling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, node_id: bad, instance: i, severity: warning}
            exp_annotations: {summary: "The disk of bad is over 75% full."}
  - name: RocketMQStoreRefusing
    interval: 1m
    input_series:
      - {series: 'rocketmq_storage_refusing{cluster="c", node_id="bad", instance="i"}', values: 1+0x20}
      - {series: 'rocketmq_storage_refusing{cluster="c", node_id="good", instance="i"}', values: 0+0x20}
    alert_rule_test:
      - {alertname: RocketMQStoreRefusing, eval_time: 0m}
      - alertname: RocketMQStoreRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, node_id: bad, instance: i, severity: critical}
            exp_annotations: {summary: "bad refuses sends; its /healthz says why."}
  - name: RocketMQDeadLetters
    interval: 1m
    input_series:
      - {series: 'rocketmq_send_to_dlq_messages_total{cluster="c", consumer_group="bad", topic="t", is_system="false"}', values: 0+0x5 1+0x14}
      - {series: 'rocketmq_send_to_dlq_messages_total{cluster="c", consumer_group="good", topic="t", is_system="false"}', values: 3+0x20}
    alert_rule_test:
      - {alertname: RocketMQDeadLetters, eval_time: 4m}
      - alertname: RocketMQDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cluster: c, consumer_group: bad, severity: warning}
            exp_annotations: {summary: "bad has dead letters to redrive or discard."}
  - name: RocketMQDeadLetters with the exporter
    interval: 1m
    input_series:
      - {series: 'rocketmq_send_to_dlq_messages_total{cluster="c", consumer_group="bad", topic="t"}', values: 0+1x20}
      - {series: 'rocketmq_group_dead_letters{consumer_group="bad", state="open"}', values: 2+0x10 0+0x9}
      - {series: 'rocketmq_group_dead_letters{consumer_group="bad", state="redriven"}', values: 0+0x10 2+0x9}
    alert_rule_test:
      - {alertname: RocketMQDeadLetters, eval_time: 12m}
      - alertname: RocketMQDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {consumer_group: bad, severity: warning}
            exp_annotations: {summary: "bad has dead letters to redrive or discard."}
  - name: RocketMQMessagesWaiting
    interval: 1m
    input_series:
      - {series: 'rocketmq_group_oldest_waiting_seconds{instance="i", consumer_group="bad"}', values: 0+60x20}
      - {series: 'rocketmq_group_oldest_waiting_seconds{instance="i", consumer_group="good"}', values: 5+0x20}
    alert_rule_test:
      - {alertname: RocketMQMessagesWaiting, eval_time: 12m}
      - alertname: RocketMQMessagesWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: i, consumer_group: bad, severity: warning}
            exp_annotations: {summary: "A message has waited over 10 minutes for bad."}
  - name: RocketMQExporterIncomplete
    interval: 1m
    input_series:
      - {series: 'rocketmq_exporter_complete{instance="bad"}', values: 0+0x20}
      - {series: 'rocketmq_exporter_complete{instance="good"}', values: 1+0x20}
    alert_rule_test:
      - {alertname: RocketMQExporterIncomplete, eval_time: 1m}
      - alertname: RocketMQExporterIncomplete
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "bad cannot read the whole cluster, so its figures may be too low; its log says why."}
