# A broker, a producer and a group of consumers. From the root of the checkout:
#   docker compose -f docker/compose.yaml up --build
# Then, in a second terminal, change the group's size and watch it at http://localhost:9644/:
#   docker compose -f docker/compose.yaml up --detach --no-recreate --scale consumer=4
name: clattering

# These use the broker's image, which is built before they start.
x-client: &client
  image: clattering
  pull_policy: never
  healthcheck:
    disable: true
  environment:
    CLATTERING_BOOTSTRAP_SERVER: broker:19092
    CLATTERING_HTTP: broker:9644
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
      - 127.0.0.1:8081:8081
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
        clattering produce orders --key-separator :

  consumer:
    <<: *client
    command: consume orders --group packers --from-beginning --key-separator =
    deploy:
      replicas: 2

volumes:
  data:
