# shellcheck shell=bash
# Reads the cluster's id and its brokers from a Metadata response, because the `clattering` command
# prints neither. This works only on a listener without TLS or SASL.

# The request has 14 bytes: API key 3, version 2, correlation id 1, a null client id and no topics.
metadata_request='\0\0\0\x0e\0\x03\0\x02\0\0\0\x01\xff\xff\0\0\0\0'

# Prints the bytes of the response from HOST:PORT as decimal numbers.
ask_metadata() (
  local host=${1%:*} size
  exec 3<>"/dev/tcp/${host//[][]/}/${1##*:}" || exit
  printf '%b' "$metadata_request" >&3
  size=$(timeout 10 head -c 4 <&3 | od -An -tu4 --endian=big)
  [[ -n $size ]] && timeout 10 head -c "$((size))" <&3 | od -An -v -tu1
)

# These two take a field off the front of `bytes`, and put it into `field`.
take_integer() {
  local byte
  field=0
  for byte in "${bytes[@]:0:$1}"; do
    field=$((field * 256 + byte))
  done
  bytes=("${bytes[@]:$1}")
}

take_string() {
  local length
  take_integer 2
  length=$field field=null
  ((length != 0xffff)) || return 0
  field=''
  ((length == 0)) || printf -v field '%b' "$(printf '\\x%02x' "${bytes[@]:0:length}")"
  bytes=("${bytes[@]:length}")
}

# Sets `cluster_id`, and sets `brokers` to a line for each broker, as Kafka's tools describe one.
# shellcheck disable=SC2034 # The tools read the results.
read_metadata() {
  local servers server response='' bytes field count id host port
  IFS=, read -ra servers <<<"$CLATTERING_BOOTSTRAP_SERVER"
  for server in "${servers[@]}"; do
    response=$(ask_metadata "$server" 2>/dev/null) && break
  done
  [[ -n $response ]] || die "no broker at $CLATTERING_BOOTSTRAP_SERVER answered a Metadata request"
  read -ra bytes <<<"${response//$'\n'/ }"
  take_integer 4 # This is the correlation id.
  take_integer 4
  brokers=()
  for ((count = field; count > 0; count--)); do
    take_integer 4 && id=$field
    take_string && host=$field
    take_integer 4 && port=$field
    take_string
    brokers+=("$host:$port (id: $id rack: $field isFenced: false)")
  done
  take_string
  cluster_id=$field
}
