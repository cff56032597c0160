# shellcheck shell=bash
# Turns the connection options of Kafka's tools into the variables of the `clattering` command.

# shellcheck source=docker/lib/common.sh
source /usr/local/lib/clattering/common.sh

# Kafka's admin client waits this long for a broker, unless default.api.timeout.ms is set.
timeout_seconds=60

# use_servers LIST: Kafka's clients allow spaces, a protocol before an address, and an empty host.
use_servers() {
  [[ -n $1 ]] || die "--bootstrap-server must be specified"
  CLATTERING_BOOTSTRAP_SERVER=$(sed -E 's/\s//g; s|[[:alnum:]_.-]+://||g; s/(^|,):/\1localhost:/g' <<<"$1")
  export CLATTERING_BOOTSTRAP_SERVER
}

# read_properties FILE: sets property[NAME]. A backslash at the end of a line continues the line.
declare -A property=()
read_properties() {
  local line
  [[ -r $1 && ! -d $1 ]] || die "cannot read $1"
  while IFS= read -r line || [[ -n $line ]]; do
    if [[ $line =~ ^([^=:[:space:]]+)[[:space:]]*[=:]?[[:space:]]*(.*)$ ]]; then
      property[${BASH_REMATCH[1]}]=${BASH_REMATCH[2]}
    fi
  done < <(
    sed -E '1s/^\xEF\xBB\xBF//; s/^\s+|\s+$//g; /^[#!]/d' "$1" |
      sed -E ':join; /\\$/ { N; s/\\\n//; b join }; s/\\(.)/\1/g'
  )
}

# Prints the client's JAAS entry, from its properties or else from the file that KAFKA_OPTS names.
jaas_entry() {
  if [[ -n ${property[sasl.jaas.config]-} ]]; then
    printf '%s\n' "${property[sasl.jaas.config]}"
  elif [[ ${KAFKA_OPTS-} =~ -Djava\.security\.auth\.login\.config==?([^[:space:]]+) ]]; then
    sed -nE '\|^\s*//|d; /\bKafkaClient\b/,/\}\s*;/p' "${BASH_REMATCH[1]}"
  fi
}

# jaas_value ENTRY NAME
jaas_value() {
  local quoted="\"([^\"]*)\"|'([^']*)'" bare='([^[:space:];]+)'
  [[ $1 =~ [[:space:]]$2[[:space:]]*=[[:space:]]*($quoted|$bare) ]] ||
    die "SASL needs a $2 in sasl.jaas.config, or in the KafkaClient entry of the JAAS file in KAFKA_OPTS"
  printf '%s\n' "${BASH_REMATCH[2]}${BASH_REMATCH[3]}${BASH_REMATCH[4]}"
}

use_sasl() {
  local entry name password
  export CLATTERING_SASL_MECHANISM=${property[sasl.mechanism]-GSSAPI}
  [[ ${CLATTERING_SASL_MECHANISM^^} =~ ^(PLAIN|SCRAM-SHA-256|SCRAM-SHA-512)$ ]] ||
    die "sasl.mechanism is $CLATTERING_SASL_MECHANISM, but must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
  entry=$(jaas_entry)
  name=$(jaas_value "$entry" username)
  password=$(jaas_value "$entry" password)
  export CLATTERING_USER=$name:$password
}

# pass_on SETTING VARIABLE
pass_on() { [[ -z ${property[$1]-} ]] || export "$2=${property[$1]}"; }

use_tls() {
  local setting
  for setting in ssl.truststore.certificates ssl.keystore.key; do
    [[ -z ${property[$setting]-} ]] || die "$setting is not supported. Name a file in ${setting%.*}.location."
  done
  export CLATTERING_TLS=true
  pass_on ssl.truststore.location CLATTERING_TLS_CA
  pass_on ssl.truststore.password CLATTERING_TLS_CA_PASSWORD
  pass_on ssl.keystore.location CLATTERING_TLS_IDENTITY
  pass_on ssl.keystore.password CLATTERING_TLS_IDENTITY_PASSWORD
  pass_on ssl.key.password CLATTERING_TLS_KEY_PASSWORD
}

# use_client_config FILE: the file replaces any CLATTERING_* variables for TLS and the login.
use_client_config() {
  local protocol
  read_properties "$1"
  unset CLATTERING_USER CLATTERING_USER_FILE "${!CLATTERING_TLS@}"
  protocol=${property[security.protocol]-PLAINTEXT}
  case ${protocol^^} in
    PLAINTEXT) ;;
    SSL) use_tls ;;
    SASL_PLAINTEXT) use_sasl ;;
    SASL_SSL)
      use_sasl
      use_tls
      ;;
    *) die "security.protocol is $protocol, but must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL" ;;
  esac
  if [[ ${property[default.api.timeout.ms]-} =~ ^[0-9]+$ ]]; then
    timeout_seconds=$((10#${BASH_REMATCH[0]} / 1000))
  fi
}

is_plaintext() {
  [[ -z ${CLATTERING_USER-}${CLATTERING_USER_FILE-}${CLATTERING_TLS-}${CLATTERING_TLS_CA-}${CLATTERING_TLS_IDENTITY-} ]]
}

# Waits until a broker answers, and sets `all_topics` to its topics, as JSON. A refused login or
# certificate ends the wait at once.
wait_for_broker() {
  local deadline=$((SECONDS + timeout_seconds)) reason has_told=''
  until all_topics=$(clattering topics list --internal --json 2>&1); do
    reason=${all_topics#error: }
    [[ $reason == 'cannot talk to the broker'* && $reason != *[Cc]ertificate* ]] || die "$reason"
    ((SECONDS < deadline)) || die "$reason"
    [[ -n $has_told ]] || echo "${0##*/}: waiting up to $timeout_seconds s: $reason" >&2
    has_told=yes
    sleep 0.25
  done
}
