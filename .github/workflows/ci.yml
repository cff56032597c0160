name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # Ubuntu has Chromium only as a snap.
    container: rust:1.95-trixie
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  binary:
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries run with an older C library too.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-14, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Build with the oldest Rust that is supported
        run: |
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)"
          cargo build --profile dist --locked
          target/dist/clattering --version
      # An artifact keeps no file modes.
      - run: tar -czf clattering.tar.gz LICENSE packaging/clattering.service -C target/dist clattering
      - uses: actions/upload-artifact@v4
        with:
          name: clattering-${{ matrix.target }}
          path: clattering.tar.gz

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: docker build -f docker/Dockerfile -t clattering .
      - run: docker run --rm clattering --version
      - run: docker save clattering | gzip >image.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: clattering-image
          path: image.tar.gz
