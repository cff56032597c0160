# shellcheck shell=bash
# Sourced first by the scripts that build, test and measure the Java and Go packages.

# shellcheck source=scripts/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/install.sh
source "$root/scripts/lib/install.sh"

# shellcheck disable=SC2034 # The sourcing scripts use it.
version=$(sed -n 's/^version = "\([^"]*\)".*/\1/p' "$root/Cargo.toml")

need_maven() {
  have_jdk && have mvn && return
  install_packages "default-jdk-headless maven" "openjdk maven"
  have_jdk || die "the Java package needs a JDK of version 17 or later, first on the PATH"
}

# Debian's Go is too old to fetch the newer toolchain that the tests' go.mod asks for.
need_go() {
  export PATH=$PATH:$cache/go/bin
  have go && return
  have micromamba || die "go is missing: install Go 1.21 or later, then try again"
  micromamba create --yes --quiet --prefix "$cache/go" --channel conda-forge go-nocgo
}

# Maven gets a repository of its own, so that a test never replaces the jar that a developer uses.
maven() {
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djansi.noreset=true ${MAVEN_OPTS-}" \
    mvn --batch-mode --no-transfer-progress --strict-checksums -Dmaven.repo.local="$cache/maven" "$@" </dev/null
}

# Sets `work` to a new folder outside the checkout, which is removed at exit.
make_work_dir() {
  work=$(make_temp_dir "$1")
  trap 'rm -rf "$work"' EXIT
  exit_on_signals
}

# Sets `binary`, `platform` and `out` from the arguments of a `build` script.
read_build_arguments() {
  [[ $# -eq 3 ]] || die "usage: build BINARY PLATFORM OUT_DIR"
  [[ -f $1 ]] || die "there is no file $1"
  case $2 in
  linux-x64 | linux-arm64 | darwin-x64 | darwin-arm64 | win32-x64) ;;
  *) die "the platform is linux-x64, linux-arm64, darwin-x64, darwin-arm64 or win32-x64, not $2" ;;
  esac
  mkdir -p "$3"
  # shellcheck disable=SC2034
  binary=$1 platform=$2 out=$3
}

# Sets `dist` to the absolute path of the one argument, and `platform` to this machine's.
read_dist_argument() {
  [[ $# -eq 1 && -d $1 ]] || die "usage: ${0##*/} DIST_DIR"
  dist=$(CDPATH='' cd -- "$1" && pwd)
  case $(uname -sm) in
  Linux\ x86_64) platform=linux-x64 ;;
  Linux\ aarch64) platform=linux-arm64 ;;
  Darwin\ x86_64) platform=darwin-x64 ;;
  Darwin\ arm64) platform=darwin-arm64 ;;
  MINGW* | MSYS*) platform=win32-x64 ;;
  *) die "there are no packages for $(uname -sm)" ;;
  esac
}

sha256() {
  if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -c 1-64
}

# Prints the blocks of Markdown file $2 that are in language $1.
code_blocks() {
  sed -n "/^\`\`\`$1/,/^\`\`\`/{/^\`\`\`/!p;}" "$2" | grep '' || die "$2 has no block of $1"
}

# Leaves only the package's own binary to run. A system's folder stays on the PATH even with Rust in
# it, so commands that fail hide its tools.
hide_rust() {
  local tool
  mkdir "$work/no-rust"
  for tool in cargo rustc clattering; do
    printf '#!/bin/sh\necho "the package must not need %s" >&2\nexit 127\n' "$tool" >"$work/no-rust/$tool"
    chmod +x "$work/no-rust/$tool"
  done
  PATH=$work/no-rust:$(tr : '\n' <<<"$PATH" | grep -vE 'cargo|rustup' | paste -sd : -)
  unset CLATTERING_BIN
}

install_jar() {
  maven --quiet install:install-file \
    -Dfile="$dist/clattering-junit-$version-$platform.jar" -DpomFile="$dist/clattering-junit-$version.pom"
}

# Unpacks the Go module into the module in the working directory.
install_go_module() {
  tar -xzf - <"$dist/clattering-go-$version-$platform.tar.gz"
  go mod edit -require "clattering@v$version" -replace clattering=./clattering-go
}
