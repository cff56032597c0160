# Builds every package for every platform, and tests them on Linux, macOS and Windows.
# The packages are left as the artifact `packages`. Nothing is published to a registry.
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15 }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - name: Choose the oldest Rust that is supported
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)"
      - run: scripts/package --archive ${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.platform }}
          path: dist

  packages:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          path: ${{ runner.temp }}/archives
          merge-multiple: true
      - name: Pack each binary
        run: |
          cd "$RUNNER_TEMP/archives"
          for platform in linux-x64 linux-arm64 darwin-x64 darwin-arm64 win32-x64; do
            tar -xzf clattering-*-"$platform".tar.gz
            binary=$(find clattering-*-"$platform" -name clattering -o -name clattering.exe)
            CLATTERING_BIN=${binary:?} "$GITHUB_WORKSPACE/scripts/package" "$platform"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  test:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - name: Keep the line ends of the scripts
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - uses: actions/setup-go@v5
        with: { go-version: stable, cache: false }
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - run: scripts/package --test
