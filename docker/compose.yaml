# A broker, a producer and a group of consumers. From the root of the checkout:
#   docker compose -f docker/compose.yaml up --build
# Then, in a second terminal, change the group's size and watch the broker tell why it rebalances:
#   docker compose -f docker/compose.yaml up --detach --no-recreate --scale consumer=4
name: clattering

x-client: &client
  image: apache/kafka:4.4.0
  init: true
  depends_on:
    broker:
      condition: service_healthy

services:
  broker:
    image: clattering
    # Never a registry's image of the same name.
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      CLATTERING_TOPIC: orders:6
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9644:9644
    volumes:
      - data:/var/lib/clattering

  # One order a second, keyed by one of twelve customers.
  producer:
    <<: *client
    command:
      - bash
      - -c
      - >-
        for ((n = 1; ; n++)); do echo "customer-$$((n % 12)):order $$n"; sleep 1; done |
        /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server broker:19092 --topic orders
        --reader-property parse.key=true --reader-property key.separator=:

  consumer:
    <<: *client
    command: >-
      /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server broker:19092 --topic orders
      --group packers --from-beginning
      --formatter-property print.partition=true --formatter-property print.key=true
    deploy:
      replicas: 2

volumes:
  data:
