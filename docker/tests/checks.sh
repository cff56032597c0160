# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/image and engine.sh set the variables.
# What scripts/image checks. Each check leaves one container behind, which `check` removes.

# expect WHAT EXPECTED ACTUAL
expect() { [[ $3 == "$2" ]] || fail "$1 should be \"$2\", but is \"$3\""; }

# has_printed stdout|stderr PATTERN
has_printed() { grep -qsE -- "$2" "$work/$1"; }

start_broker() {
  start_container "$@"
  wait_until "the ready line" has_printed stdout '^ready '
}

# client host|peer ADDRESS ARGUMENT...
client() { "on_$1" timeout "$patience_seconds" kcat -q -b "$2" "${@:3}"; }

# expect_service host|peer ADDRESS [ADVERTISED [KCAT_OPTION...]]: a producer and a group work from there.
expect_service() {
  local topic=topic-$RANDOM$RANDOM
  expect "the address advertised at $2" "${3:-$2}" "$(client "$1" "$2" "${@:4}" -L -J | jq -r '.brokers[].name')"
  echo "through $2" | client "$1" "$2" "${@:4}" -P -t "$topic" || fail "cannot produce through $2"
  expect "the record read through $2" "through $2" \
    "$(client "$1" "$2" "${@:4}" -G "$topic" -X auto.offset.reset=earliest -c 1 "$topic")"
}

# Makes a key and a certificate for `localhost`, as $work/key.pem, cert.pem and server.pfx.
need_certificate() {
  [[ ! -f $work/server.pfx ]] || return 0
  openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=DNS:localhost \
    -addext basicConstraints=CA:FALSE -keyout "$work/key.pem" -out "$work/cert.pem" 2>/dev/null
  openssl pkcs12 -export -inkey "$work/key.pem" -in "$work/cert.pem" -passout pass:storepass -out "$work/server.pfx"
}

# when_written FILE COMMAND: prints a shell command that waits for the file first.
when_written() { echo "until [ -f $1 ]; do sleep 0.1; done; $2"; }

expect_exit() {
  wait_for_exit
  expect "the exit status" "$1" "$status"
}

expect_clean_stop() {
  kill -TERM "$(first_process)"
  expect_exit 0
  has_printed stderr ' stopped$' || fail "the broker did not log its stop"
}

needs_no_settings() {
  start_broker --publish 9092:9092 --publish 9644:9644
  expect "the exposed ports" "19092/tcp 8081/tcp 9092/tcp 9644/tcp" "$(image_config '.ExposedPorts | keys | join(" ")')"
  expect_service host localhost:9092
  expect_service peer kafka:19092 "$container_ip:19092"
  expect "/ready on the host" ready "$(on_host curl -sS --noproxy '*' http://localhost:9644/ready)"
  expect "/ready on the peer" ready "$(on_peer curl -sS --noproxy '*' http://kafka:9644/ready)"
  expect "the presets' warnings" "$(printf 'WARN 0.0.0.0:%s is open beyond this machine and asks for no login\n' 9092 19092)" \
    "$(grep -oE '(WARN|ERROR)[^;]*' "$work/stderr")"
}

serves_the_schema_registry() {
  start_broker --publish 8081:8081
  expect "the id given on the host" 1 "$(on_host curl -sS --noproxy '*' http://localhost:8081/subjects/birds/versions \
    -H 'Content-Type: application/vnd.schemaregistry.v1+json' -d '{"schema": "\"long\""}' | jq .id)"
  expect "the subjects on the peer" '["birds"]' "$(on_peer curl -sS --noproxy '*' http://kafka:8081/subjects)"
}

leaves_8081_to_a_listener() {
  start_broker --env KAFKA_LISTENERS=PLAINTEXT://:8081
  expect_service peer "$container_ip:8081"
  expect "the subjects on the HTTP port" '[]' "$(on_peer curl -sS --noproxy '*' http://kafka:9644/subjects)"
}

# Two brokers in one container share its network, as two containers on the host's network do.
shares_its_network_with_another_broker() {
  start_container -- bash -c 'clattering --ephemeral --set listeners=PLAINTEXT://:9093 \
    --set advertised.listeners=PLAINTEXT://localhost:9093 | { read -r && exec clattering; }'
  wait_until "the second broker" has_printed stdout '^ready '
  has_printed stderr 'port 8081 is in use' || fail "the second broker does not say that 8081 is in use"
  expect_service peer "$container_ip:19092"
}

is_not_root() {
  start_broker
  expect "the first process" "clattering 1000 1000" "$(ps -o comm=,uid=,gid= "$(first_process)" | xargs)"
}

runs_as_any_user_of_group_0() {
  start_broker --user 54321:0
  expect_service peer "$container_ip:19092"
}

is_healthy_only_with_a_broker() {
  start_container -- sleep 600
  wait_until "the container" has_started
  ! is_healthy || fail "the health check passes with no broker"
  grep -q 'cannot reach HTTP' "$work/health" || fail "the health check did not run: $(<"$work/health")"
  remove_container
  start_broker
  is_healthy || fail "the health check fails: $(<"$work/health")"
}

stops_at_sigterm_and_keeps_its_data() {
  start_broker --volume kept
  echo jackdaw | client peer kafka:19092 -P -t birds
  expect_clean_stop
  remove_container
  start_broker --volume kept
  expect "the record in a new container" jackdaw "$(client peer kafka:19092 -C -t birds -e)"
}

# takes_flags [WORD...]: the words come before the flags.
takes_flags() {
  start_broker --publish 29092:9092 -- "$@" --advertise localhost:29092 --topic birds:3 --ephemeral
  expect "the partitions" 3 "$(client peer kafka:19092 -L -J | jq '.topics[].partitions | length')"
  expect_service host localhost:29092
  expect_clean_stop
}

# ends_with STATUS stdout|stderr PATTERN ARGUMENT...
ends_with() {
  start_container -- "${@:4}"
  expect_exit "$1"
  has_printed "$2" "$3" || fail "nothing on $2 matches $3"
}

# keeps_data_where_told VARIABLE DIRECTORY
keeps_data_where_told() {
  start_broker --env "$1=$2"
  echo jackdaw | client peer kafka:19092 -P -t birds
  grep -rqF jackdaw "$rootfs$2" || fail "the record is not in $2"
}

keeps_data_in_the_other_images_volume() {
  start_broker --tmpfs "$1"
  echo jackdaw | client peer kafka:19092 -P -t birds
  grep -rqF jackdaw "$rootfs$1" || fail "the record is not in $1"
}

refuses_security_settings() {
  start_container --env KAFKA_LISTENERS=SASL_SSL://:9092 --entrypoint /etc/kafka/docker/run
  expect_exit 1
  has_printed stderr 'needs ssl.keystore.location' || fail "the refusal gives no reason"
  expect "standard output" "" "$(<"$work/stdout")"
}

# reads_mounted_properties DIRECTORY COMMAND
reads_mounted_properties() {
  local file=$1/config/server.properties
  start_container --entrypoint sh -- -c "$(when_written "$file" "$2")"
  echo listeners=PLAINTEXT://:9555 | copy_in "$file" 644
  wait_until "the ready line" has_printed stdout '^ready '
  expect_service peer "$container_ip:9555"
}

has_bitnamis_default_listener() {
  start_broker --env ALLOW_PLAINTEXT_LISTENER=yes --env KAFKA_CFG_ZOOKEEPER_CONNECT=zookeeper:2181
  expect_service peer kafka:9092 "$container_ip:9092"
}

stops_at_sigterm_under_kafkas_command() {
  start_broker -- "$1"
  expect_service peer "$container_ip:19092"
  expect_clean_stop
}

# Clients use a listener from the host if it is advertised on loopback, and else from the peer.
serves_environment() {
  local file=$root/tests/environments/$1 addresses address
  addresses=$(sed -nE 's/^KAFKA_(CFG_)?ADVERTISED_LISTENERS=//p' "$file" | tr , '\n' | sed 's|.*://||')
  [[ -n $addresses ]] || fail "$1 advertises nothing"
  start_broker --env-file "$file"
  for address in $addresses; do
    case $address in
      localhost:* | 127.0.0.1:*)
        publish "${address#*:}" "${address#*:}"
        expect_service host "$address"
        ;;
      *) expect_service peer "$address" ;;
    esac
  done
  is_healthy || fail "the health check fails: $(<"$work/health")"
}

check() {
  [[ $* =~ $only ]] || return 0
  echo "check: $*"
  "$@"
  remove_container
  passed=$((passed + 1))
}

run_checks() {
  local file passed=0
  check needs_no_settings
  check serves_the_schema_registry
  check leaves_8081_to_a_listener
  check shares_its_network_with_another_broker
  check is_not_root
  check runs_as_any_user_of_group_0
  check is_healthy_only_with_a_broker
  check stops_at_sigterm_and_keeps_its_data
  check takes_flags
  check takes_flags serve
  check takes_flags clattering
  check ends_with 0 stdout '^clattering [0-9]' --version
  check ends_with 1 stderr 'cannot reach HTTP' health
  check ends_with 2 stderr '^Usage: clattering' helth
  check ends_with 7 stdout '^a b$' sh -c 'echo "a b"; exit 7'
  check keeps_data_where_told KAFKA_LOG_DIR /var/lib/kafka/data
  for file in /var/lib/kafka{,/data,/logs} /tmp/{kraft-combined-logs,logs} /bitnami/kafka{,/data} /kafka/kafka-logs-1; do
    check keeps_data_where_told KAFKA_LOG_DIRS "$file"
  done
  for file in /var/lib/kafka/data /bitnami/kafka /bitnami /kafka; do
    check keeps_data_in_the_other_images_volume "$file"
  done
  check refuses_security_settings
  check reads_mounted_properties /mnt/shared /etc/kafka/docker/run
  for file in /bitnami/kafka /opt/bitnami/kafka /opt/kafka; do
    check reads_mounted_properties $file entrypoint
  done
  check has_bitnamis_default_listener
  for file in /etc/kafka/docker/run /etc/confluent/docker/run start-kafka.sh; do
    check stops_at_sigterm_under_kafkas_command $file
  done
  check_testcontainers
  check_tools
  for file in "$root"/tests/environments/*.env; do
    check serves_environment "${file##*/}"
  done
  ((passed > 0)) || die "no check matches $only"
  echo "all $passed checks passed"
}
