# From the root of the checkout:
#   docker build -f docker/Dockerfile -t clattering .
#   docker run -p 127.0.0.1:9092:9092 clattering
ARG BUILD_IMAGE=rust:1-bookworm
# It needs bash, which Testcontainers' start scripts name, and a C library as new as BUILD_IMAGE's.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --bin clattering

FROM ${BASE_IMAGE}
# The second is the usual KAFKA_LOG_DIRS. Testcontainers for Rust writes its script into the third.
# Group 0 is for platforms that pick a user id of their own.
RUN install -d -o 1000 -g 0 -m 775 /var/lib/clattering /var/lib/kafka/data /opt/kafka
COPY docker/server.properties /etc/clattering/server.properties
COPY docker/entrypoint /usr/local/bin/entrypoint
COPY docker/kafka-run /etc/kafka/docker/run
# A checkout's file modes depend on its system and umask.
RUN chmod 644 /etc/clattering/server.properties && chmod 755 /usr/local/bin/entrypoint /etc/kafka/docker/run
COPY --from=build /src/target/dist/clattering /usr/local/bin/clattering

ENV CLATTERING_CONFIG=/etc/clattering/server.properties \
    CLATTERING_KAFKA_ENV=true \
    CLATTERING_HTTP=0.0.0.0:9644
USER 1000:1000
WORKDIR /var/lib/clattering
VOLUME /var/lib/clattering
EXPOSE 9092 19092 9644
HEALTHCHECK --interval=2s --timeout=5s --start-period=5m --retries=5 CMD ["clattering", "health"]
ENTRYPOINT ["/usr/local/bin/entrypoint"]
