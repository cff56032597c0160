# shellcheck shell=bash
# Sourced by this folder's scripts.

# shellcheck source=scripts/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/install.sh
source "$root/scripts/lib/install.sh"

here=$root/packages/python
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# python_in ENVIRONMENT: prints the path of a virtual environment's interpreter.
python_in() {
  if [[ -d $1/Scripts ]]; then echo "$1/Scripts/python"; else echo "$1/bin/python"; fi
}

# Sets $python to an interpreter that has the packages of requirements.txt, which it installs once.
need_python_tools() {
  local environment=$cache/python-package-tools base=python3
  [[ ${OS:-} != Windows_NT ]] || base=python
  if ! cmp -s "$here/requirements.txt" "$environment/requirements.txt"; then
    "$base" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python
    "$base" -m venv --clear "$environment"
    "$(python_in "$environment")" -m pip install --quiet -r "$here/requirements.txt"
    cp "$here/requirements.txt" "$environment/"
  fi
  # shellcheck disable=SC2034 # The sourcing scripts use it.
  python=$(python_in "$environment")
}
