# shellcheck shell=bash
# What all of the image's stand-ins for Kafka's tools share.

# Kafka's tools exit with 1 after any failure, wrong arguments included.
die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# read_options SWITCHES OPTIONS ARGUMENT...: SWITCHES and OPTIONS list the names that take no value
# and those that take one. This sets option[NAME], with a line for each value of a repeated option,
# and puts the other arguments into `operands`. Like Kafka's tools, it accepts one or two hyphens,
# and a value after `=` or in the next argument.
declare -A option=()
operands=()
read_options() {
  local switches=" $1 " options=" $2 " name value known
  shift 2
  while (($#)); do
    name=${1%%=*} name=${name#-} name=${name#-}
    if [[ $1 != -* ]]; then
      operands+=("$1")
    elif [[ $switches == *" $name "* ]]; then
      option[$name]=yes
    elif [[ $options == *" $name "* ]]; then
      if [[ $1 == *=* ]]; then
        value=${1#*=}
      else
        (($# > 1)) || die "$1 needs a value"
        shift
        value=$1
      fi
      option[$name]=${option[$name]+${option[$name]}$'\n'}$value
    elif [[ $name == version ]]; then
      exec clattering --version
    elif [[ $name == zookeeper ]]; then
      die "zookeeper is not a recognized option, as in Kafka 4. Name the broker with --bootstrap-server HOST:PORT."
    else
      read -ra known <<<"$switches$options"
      die "Clattering's image does not support ${1%%=*}. It supports: ${known[*]/#/--}"
    fi
    shift
  done
}

has() { [[ -n ${option[$1]+set} ]]; }
