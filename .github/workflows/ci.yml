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
