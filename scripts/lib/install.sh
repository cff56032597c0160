# shellcheck shell=bash
# Installs what the tests and the demo need. Each need_* does nothing when its tools are there.

# install_packages "DEBIAN PACKAGES" "HOMEBREW FORMULAE"
install_packages() {
  local command
  if have apt-get; then
    command="apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $1"
    note "installing $1"
    if [[ $EUID -eq 0 ]]; then
      sh -c "$command"
    elif ! { have sudo && sudo sh -c "$command"; }; then
      die "run this as root, then try again: $command"
    fi
  elif have brew; then
    die "run this, then try again: brew install $2"
  else
    die "install your system's equivalents of these Debian packages, then try again: $1"
  fi
}

need_cargo() {
  have cargo || die "cargo is missing: install Rust with rustup, then try again"
  have cc || install_packages build-essential gcc
}

# The rdkafka crate compiles librdkafka.
need_librdkafka_build_tools() {
  have c++ && have make && have pkg-config && pkg-config --exists openssl zlib && return
  install_packages "build-essential pkg-config libssl-dev zlib1g-dev" "pkgconf openssl"
}

# Kafka's broker and tools need Java 17.
have_jdk() {
  local version
  version=$(javac -version 2>/dev/null) || return
  [[ $version =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

need_kafka_tools() {
  if ! { have_jdk && have mvn; }; then
    install_packages "default-jdk-headless maven" "openjdk maven"
    have_jdk || die "Kafka's tools need a JDK of version 17 or later, first on the PATH"
  fi
  "${root:?}/scripts/kafka" classpath >/dev/null
}

need_chromium() {
  have chromium || install_packages chromium "--cask chromium"
}

need_node() {
  have npm || install_packages "nodejs npm" node
}

# Debian's package would also start a server, so it is only unpacked.
need_promtool() {
  local prefix=${cache:?}/prometheus
  export PATH=$PATH:$prefix/usr/bin
  have promtool && return
  have apt-get || install_packages prometheus prometheus
  apt-cache show prometheus >/dev/null 2>&1 || install_packages dpkg dpkg
  mkdir -p "$prefix"
  (cd "$prefix" && apt-get download -q prometheus && dpkg --extract prometheus_*.deb . && rm prometheus_*.deb)
}

need_shellcheck() {
  have shellcheck || install_packages shellcheck shellcheck
}

need_actionlint() {
  local prefix=${cache:?}/actionlint
  export PATH=$PATH:$prefix/bin
  have actionlint && return
  if have micromamba; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge actionlint
  else
    have go || install_packages golang-go go
    GOBIN=$prefix/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
  fi
}

# kubernetes-validate brings the schemas of Kubernetes with it, so it needs no network.
need_chart_tools() {
  local prefix=${cache:?}/helm requirements=${root:?}/tests/chart/requirements.txt
  export PATH=$PATH:$prefix/bin
  if have helm; then
    :
  elif have micromamba; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge kubernetes-helm
  else
    have go || install_packages golang-go helm
    GOBIN=$prefix/bin go install helm.sh/helm/v4/cmd/helm@v4.3.2
  fi
  chart_bin=$cache/chart/bin
  cmp -s "$requirements" "$cache/chart/requirements.txt" && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python
  python3 -m venv --clear "$cache/chart"
  "$chart_bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$cache/chart/"
}

have_rust_linters() { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1

# Clippy only works with its own compiler, so a toolchain that lacks it is replaced whole.
need_rust_linters() {
  have_rust_linters && return
  have rustup && rustup component add clippy rustfmt && return
  have micromamba || die "install Rust with rustup, then run: rustup component add clippy rustfmt"
  local prefix=${cache:?}/rust
  [[ -x $prefix/bin/cargo-clippy ]] ||
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge rust
  export PATH=$prefix/bin:$PATH
}

need_strace() {
  have strace || install_packages strace strace
}

# need_rust_targets TARGET...
need_rust_targets() {
  local target
  for target in "$@"; do
    [[ -d $(rustc --print target-libdir --target "$target") ]] && continue
    have rustup || die "install Rust with rustup, then run: rustup target add $target"
    rustup target add "$target"
  done
}

need_musl() {
  have musl-gcc || install_packages musl-tools ""
}

need_mingw() {
  have x86_64-w64-mingw32-gcc || install_packages gcc-mingw-w64-x86-64-win32 mingw-w64
}

need_wine() {
  have wine || install_packages "wine wine64" "--cask wine-stable"
}

# Zig compiles the dependencies' C for macOS and Windows, without those systems' SDKs.
need_zig() {
  local zig=0.17.1 zigbuild=0.24.1
  zig_bin=${cache:?}/zig-$zig-$zigbuild/bin
  [[ -x $zig_bin/cargo-zigbuild && -x $zig_bin/python-zig ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python
  python3 -m venv --clear "${zig_bin%/bin}"
  "$zig_bin/python" -m pip install --quiet --disable-pip-version-check \
    "ziglang==$zig" "cargo-zigbuild==$zigbuild"
}

# need_broker PROFILE: exports CLATTERING_BIN, and builds this checkout's binary unless it is set.
need_broker() {
  [[ -n ${CLATTERING_BIN-} ]] && return
  need_cargo
  cargo build --manifest-path "${root:?}/Cargo.toml" --locked --quiet --profile "$1"
  export CLATTERING_BIN=${CARGO_TARGET_DIR:-$root/target}/${1/#dev/debug}/clattering
}
