# shellcheck shell=bash
# Sourced by this folder's scripts.

# shellcheck source=scripts/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/install.sh
source "$root/scripts/lib/install.sh"

here=$root/packages/node
tools=$cache/node-package-tools
# shellcheck disable=SC2034 # The sourcing scripts use it.
version=$(sed -n 's/^version = "\([^"]*\)".*/\1/p' "$root/Cargo.toml")
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false

# Installs the compiler, the linter and the client into $tools, once.
need_node_tools() {
  local wanted=(@biomejs/biome@2.6.11 @types/node@20.19.43 kafkajs@2.2.4 typescript@5.9.3)
  need_node
  [[ -f $tools/installed && $(<"$tools/installed") == "${wanted[*]}" ]] && return
  mkdir -p "$tools"
  (cd "$tools" && npm install --loglevel=error --prefix . --save-exact "${wanted[@]}")
  echo "${wanted[*]}" >"$tools/installed"
}

# compile ARGUMENTS...: runs the TypeScript compiler on the package's source.
compile() {
  node "$tools/node_modules/typescript/bin/tsc" --project "$here" \
    --typeRoots "$tools/node_modules/@types" "$@"
}
