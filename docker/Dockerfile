# From the root of the checkout:
#   docker build -f docker/Dockerfile -t clattering .
#   docker run -p 9092:9092 clattering
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM ${BASE_IMAGE}
COPY --from=build /src/target/release/clattering /usr/local/bin/
RUN install -d -o 1000 -g 1000 /var/lib/clattering
USER 1000:1000
ENV CLATTERING_LISTEN=0.0.0.0:9092 \
    CLATTERING_ADVERTISE=localhost:9092 \
    CLATTERING_DATA_DIR=/var/lib/clattering
VOLUME /var/lib/clattering
EXPOSE 9092
ENTRYPOINT ["clattering"]
