apiVersion: v2
name: clattering
description: A cluster of brokers that speak Kafka's wire protocol
type: application
version: 0.1.0
appVersion: 0.1.0
# A node takes its id from the label apps.kubernetes.io/pod-index, which pods have since 1.28.
kubeVersion: ">=1.28.0-0"
keywords:
  - kafka
  - streaming
