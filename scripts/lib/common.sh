# shellcheck shell=bash
# Sourced first by every script. The scripts keep to bash 3.2, which macOS ships.

# shellcheck disable=SC2034 # The sourcing scripts use these two.
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-$HOME/.cache}/clattering

note() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  note "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

make_temp_dir() { mktemp -d "${TMPDIR:-/tmp}/clattering-$1.XXXXXX"; }

# Bash runs the EXIT trap at a signal too, but only an exit gives the usual status.
exit_on_signals() {
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# stop PID: ends a background job of this shell, if it still runs, and waits for it.
stop() {
  kill "$1" 2>/dev/null || true
  wait "$1" 2>/dev/null || true
}
