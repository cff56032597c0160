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
COPY docker /usr/src/clattering-image
RUN bash /usr/src/clattering-image/install
COPY --from=build /src/target/dist/clattering /usr/local/bin/clattering

ENV CLATTERING_CONFIG=/etc/clattering/server.properties \
    CLATTERING_KAFKA_ENV=true \
    CLATTERING_HTTP=0.0.0.0:9644 \
    CLATTERING_SCHEMA_REGISTRY=0.0.0.0:8081
USER 1000:1000
WORKDIR /var/lib/clattering
VOLUME /var/lib/clattering
EXPOSE 9092 19092 9644 8081
HEALTHCHECK --interval=2s --timeout=5s --start-period=5m --retries=5 CMD ["clattering", "health"]
ENTRYPOINT ["/usr/local/bin/entrypoint"]
