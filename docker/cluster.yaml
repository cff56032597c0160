# Three nodes. From the root of the checkout:
#   export CLUSTER_SECRET=$(openssl rand -hex 16)
#   docker compose -f docker/cluster.yaml up --build --detach
# Clients on the host use localhost:9092,localhost:9093,localhost:9094, and those in this network
# broker-1:19092. Stop a node, and watch the others take over at http://localhost:9644/#/nodes:
#   docker compose -f docker/cluster.yaml stop broker-2
name: clattering-cluster

x-shared: &shared
  CLATTERING_PEERS: 1@broker-1:9593,2@broker-2:9593,3@broker-3:9593
  KAFKA_CLUSTER_SECRET: ${CLUSTER_SECRET:?set it to a long random text, with which the nodes authenticate one another}
  CLATTERING_TOPIC: orders:3

services:
  broker-1:
    image: clattering
    # Never a registry's image of the same name.
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    hostname: broker-1
    environment:
      <<: *shared
      CLATTERING_NODE_ID: 1
      CLATTERING_ADVERTISE: localhost:9092
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9644:9644
      - 127.0.0.1:8081:8081
    volumes:
      - data-1:/var/lib/clattering

  broker-2:
    image: clattering
    pull_policy: never
    hostname: broker-2
    environment:
      <<: *shared
      CLATTERING_NODE_ID: 2
      CLATTERING_ADVERTISE: localhost:9093
    ports:
      - 127.0.0.1:9093:9092
      - 127.0.0.1:9645:9644
      - 127.0.0.1:8082:8081
    volumes:
      - data-2:/var/lib/clattering

  broker-3:
    image: clattering
    pull_policy: never
    hostname: broker-3
    environment:
      <<: *shared
      CLATTERING_NODE_ID: 3
      CLATTERING_ADVERTISE: localhost:9094
    ports:
      - 127.0.0.1:9094:9092
      - 127.0.0.1:9646:9644
      - 127.0.0.1:8083:8081
    volumes:
      - data-3:/var/lib/clattering

volumes:
  data-1:
  data-2:
  data-3:
